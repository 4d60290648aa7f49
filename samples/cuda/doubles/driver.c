/* A test double of the CUDA driver, libcuda.so.1. It runs no kernel. It keeps contexts as NVIDIA's
 * documents describe them, and leaves the mappings and threads that others have reported.
 *
 *   DOUBLE_LOG=FILE    gets the name of each call
 *   DOUBLE_HOLDS_LOCK  a thread that waits for a stream keeps the driver's lock meanwhile
 *   DOUBLE_BEFORE_530  a forked child keeps all mappings of the devices
 *
 * driver_memory.c has the memory that belongs to no context. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "driver_api.h"
#include "node.h"

enum { kMaxContexts = 64, kDeepestStack = 32, kHugePage = 2 << 20 };

struct CUctx_st {
  int is_live, device, retains;
  size_t bytes;
  void* mapping;
  pthread_t handler;
  CUcontext primary; /* of a green context */
};

struct CUgreenCtx_st {
  void* resources; /* So its two handles differ. */
  struct CUctx_st converted;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static enum { kFresh, kReady, kForked } state;
static int visible[kMaxGpus], visible_count, log_file = -1;
static struct CUctx_st contexts[kMaxContexts]; /* The first are the primary ones. */
static struct CUgreenCtx_st greens[kMaxContexts];
static _Atomic int unfinished;
static __thread CUcontext stack[kDeepestStack];
static __thread int depth;

static void note(const char* name) {
  if (log_file >= 0) dprintf(log_file, "%s\n", name);
}

#define BEGIN()   \
  note(__func__); \
  if (state != kReady) return CUDA_ERROR_NOT_INITIALIZED
#define CHECK_DEVICE(device) \
  if ((device) < 0 || (device) >= visible_count) return CUDA_ERROR_INVALID_DEVICE
#define CHECK_CONTEXT()                              \
  if (depth == 0) return CUDA_ERROR_INVALID_CONTEXT; \
  if (!stack[depth - 1]->is_live) return CUDA_ERROR_CONTEXT_IS_DESTROYED

/* Only the plain files that tests/with_gpu_files.sh makes are mapped, never a real device. */
static void* map_file(const char* name, int number, size_t size, int protection) {
  char path[64];
  struct stat status;
  snprintf(path, sizeof path, number < 0 ? "/dev/%s" : "/dev/%s%d", name, number);
  if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) return NULL;
  const int file = open(path, O_RDWR | O_CLOEXEC);
  void* mapping = mmap(NULL, size, protection, MAP_SHARED, file, 0);
  close(file);
  if (strcmp(name, "nvidiactl") != 0 && getenv("DOUBLE_BEFORE_530") == NULL)
    madvise(mapping, size, MADV_DONTFORK);
  return mapping;
}

static void* idle(void* unused) {
  for (;;) pause();
  return unused;
}

static pthread_t start_thread(const char* name) {
  pthread_t thread;
  pthread_create(&thread, NULL, idle, NULL);
  pthread_setname_np(thread, name);
  return thread;
}

static void tell_nvml(int device) {
  if (getenv("DOUBLE_STATE") == NULL) return;
  size_t bytes = 0;
  for (CUcontext each = contexts; each < contexts + kMaxContexts; ++each) {
    if (each->is_live && each->device == device) bytes += kContextBytes + each->bytes;
  }
  char path[4096];
  snprintf(path, sizeof path, "%s/%d.%d", getenv("DOUBLE_STATE"), getpid(), visible[device]);
  const int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  dprintf(file, "%zu\n", bytes);
  close(file);
}

static void bring_up(CUcontext context, int device) {
  *context = (struct CUctx_st){.is_live = 1, .device = device, .retains = context->retains};
  context->mapping =
      map_file("nvidia", minor_of(visible[device]), kHugePage, PROT_READ | PROT_WRITE);
  context->handler = start_thread("cuda-EvtHandlr");
  tell_nvml(device);
}

static void take_down(CUcontext context) {
  if (!context->is_live) return;
  context->is_live = 0;
  if (context->mapping != NULL) munmap(context->mapping, kHugePage);
  pthread_cancel(context->handler);
  pthread_join(context->handler, NULL);
  tell_nvml(context->device);
}

static int gpu_named(const char* entry) {
  for (int gpu = 0; gpu < gpu_count(); ++gpu) {
    char uuid[41];
    uuid_of(gpu, uuid);
    char* end = NULL;
    const int is_number = strtol(entry, &end, 10) == gpu && end != entry;
    if (is_number || (strlen(entry) > 5 && strncmp(entry, uuid, strlen(entry)) == 0)) return gpu;
  }
  return -1;
}

static void find_visible(void) {
  const char* variable = getenv("CUDA_VISIBLE_DEVICES");
  char list[512];
  snprintf(list, sizeof list, "%s", variable != NULL ? variable : "0,1,2,3,4,5,6,7");
  visible_count = 0;
  for (char* rest = list; rest != NULL && visible_count < kMaxGpus;) {
    const int gpu = gpu_named(strsep(&rest, ","));
    if (gpu < 0) break;
    visible[visible_count++] = gpu;
  }
}

static void in_child(void) { state = kForked; }

CUresult cuInit(unsigned flags) {
  pthread_mutex_lock(&lock);
  if (log_file < 0 && getenv("DOUBLE_LOG") != NULL)
    log_file = open(getenv("DOUBLE_LOG"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  note(__func__);
  if (state == kFresh) find_visible();
  if (state == kFresh && visible_count != 0 && flags == 0) {
    state = kReady;
    pthread_atfork(NULL, NULL, in_child);
    start_thread("cuda00001400006");
    map_file("nvidiactl", -1, kHugePage, PROT_READ | PROT_WRITE);
    map_file("nvidia-uvm", -1, kHugePage, PROT_READ | PROT_WRITE);
    for (int gpu = 0; gpu < gpu_count(); ++gpu) map_file("nvidia", gpu, 1 << 16, PROT_WRITE);
  }
  pthread_mutex_unlock(&lock);
  return state == kReady    ? CUDA_SUCCESS
         : state == kForked ? CUDA_ERROR_NOT_INITIALIZED
                            : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int* version) {
  note(__func__);
  *version = 12090;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  BEGIN();
  *count = visible_count;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  BEGIN();
  CHECK_DEVICE(device);
  for (int index = 0; index < 16; ++index)
    uuid->bytes[index] = (char)uuid_byte(visible[device], index);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char* text, int size, CUdevice device) {
  BEGIN();
  CHECK_DEVICE(device);
  snprintf(text, (size_t)size, "0000:%02X:00.0", bus_of(visible[device]));
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  BEGIN();
  CHECK_DEVICE(device);
  pthread_mutex_lock(&lock);
  *context = &contexts[device];
  ++contexts[device].retains;
  if (!contexts[device].is_live) bring_up(*context, device);
  pthread_mutex_unlock(&lock);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  BEGIN();
  CHECK_DEVICE(device);
  pthread_mutex_lock(&lock);
  const int was_retained = contexts[device].retains > 0;
  if (was_retained && --contexts[device].retains == 0) take_down(&contexts[device]);
  pthread_mutex_unlock(&lock);
  return was_retained ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
  BEGIN();
  CHECK_DEVICE(device);
  pthread_mutex_lock(&lock);
  take_down(&contexts[device]);
  pthread_mutex_unlock(&lock);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  BEGIN();
  CHECK_DEVICE(device);
  pthread_mutex_lock(&lock);
  *flags = 0;
  *active = contexts[device].is_live;
  pthread_mutex_unlock(&lock);
  return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v4(CUcontext* context, CUctxCreateParams* more, unsigned flags,
                        CUdevice device) {
  BEGIN();
  CHECK_DEVICE(device);
  pthread_mutex_lock(&lock);
  CUcontext made = contexts + kMaxGpus;
  while (made < contexts + kMaxContexts && made->is_live) ++made;
  const int fits =
      made < contexts + kMaxContexts && depth < kDeepestStack && more == NULL && flags == 0;
  if (fits) bring_up(*context = stack[depth++] = made, device);
  pthread_mutex_unlock(&lock);
  return fits ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuCtxDestroy_v2(CUcontext context) {
  BEGIN();
  if (context < contexts + kMaxGpus || !context->is_live) return CUDA_ERROR_INVALID_CONTEXT;
  pthread_mutex_lock(&lock);
  take_down(context);
  pthread_mutex_unlock(&lock);
  if (depth > 0 && stack[depth - 1] == context) --depth;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource* resource, CUdevResourceType type) {
  BEGIN();
  CHECK_DEVICE(device);
  memset(resource, 0, sizeof *resource);
  return type == CU_DEV_RESOURCE_TYPE_SM ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc* description, CUdevResource* resources,
                                   unsigned count) {
  BEGIN();
  *description = (CUdevResourceDesc)resources;
  return count == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGreenCtxCreate(CUgreenCtx* green, CUdevResourceDesc description, CUdevice device,
                          unsigned flags) {
  BEGIN();
  CUgreenCtx made = greens;
  while (made < greens + kMaxContexts && made->converted.is_live) ++made;
  if (made == greens + kMaxContexts || description == NULL || flags != CU_GREEN_CTX_DEFAULT_STREAM)
    return CUDA_ERROR_INVALID_VALUE;
  const CUresult result = cuDevicePrimaryCtxRetain(&made->converted.primary, device);
  made->converted.is_live = result == CUDA_SUCCESS;
  made->converted.device = device;
  *green = made;
  return result;
}

CUresult cuGreenCtxDestroy(CUgreenCtx green) {
  BEGIN();
  green->converted.is_live = 0;
  return cuDevicePrimaryCtxRelease_v2(green->converted.device);
}

CUresult cuCtxFromGreenCtx(CUcontext* context, CUgreenCtx green) {
  BEGIN();
  *context = &green->converted;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  BEGIN();
  if (depth > 0) --depth;
  if (context != NULL) stack[depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  BEGIN();
  if (context == NULL || depth == kDeepestStack) return CUDA_ERROR_INVALID_VALUE;
  stack[depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext* context) {
  BEGIN();
  if (depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  --depth;
  if (context != NULL) *context = stack[depth];
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  BEGIN();
  *context = depth > 0 ? stack[depth - 1] : NULL;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  BEGIN();
  CHECK_CONTEXT();
  *device = stack[depth - 1]->device;
  return CUDA_SUCCESS;
}

static CUresult hand_out(CUdeviceptr* pointer, void* memory, size_t size) {
  pthread_mutex_lock(&lock);
  CUcontext current = stack[depth - 1];
  (current->primary != NULL ? current->primary : current)->bytes += size;
  tell_nvml(current->device);
  pthread_mutex_unlock(&lock);
  *pointer = (CUdeviceptr)memory;
  return CUDA_SUCCESS;
}

static void* map_anonymous(size_t size, int protection) {
  return mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

CUresult cuMemAlloc_v2(CUdeviceptr* pointer, size_t size) {
  BEGIN();
  CHECK_CONTEXT();
  return hand_out(pointer, map_anonymous(size + kHugePage, PROT_NONE), size);
}

CUresult cuMemAllocManaged(CUdeviceptr* pointer, size_t size, unsigned flags) {
  BEGIN();
  CHECK_CONTEXT();
  if (flags == 0) return CUDA_ERROR_INVALID_VALUE;
  void* memory = map_file("nvidia-uvm", -1, size, PROT_READ | PROT_WRITE);
  return hand_out(pointer, memory != NULL ? memory : map_anonymous(size, PROT_READ | PROT_WRITE),
                  size);
}

/* The addresses stay reserved. */
CUresult cuMemFree_v2(CUdeviceptr pointer) {
  BEGIN();
  CHECK_CONTEXT();
  return pointer % 4096 == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyHtoD_v2_ptds(CUdeviceptr to, const void* from, size_t size) {
  BEGIN();
  CHECK_CONTEXT();
  return size == 0 || (to != 0 && from != NULL) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuCtxSynchronize_v2(CUcontext context) {
  BEGIN();
  if (context != NULL) return context->is_live ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
  CHECK_CONTEXT();
  return CUDA_SUCCESS;
}

static CUhostFn host_function;

static void* run_host_function(void* data) {
  host_function(data);
  --unfinished;
  return NULL;
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  BEGIN();
  CHECK_CONTEXT();
  if (stream != NULL) return CUDA_ERROR_INVALID_VALUE;
  pthread_t thread;
  host_function = function;
  ++unfinished;
  pthread_create(&thread, NULL, run_host_function, data);
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  BEGIN();
  CHECK_CONTEXT();
  if (getenv("DOUBLE_HOLDS_LOCK") != NULL) pthread_mutex_lock(&lock);
  while (unfinished != 0 && stream == NULL) sched_yield();
  if (getenv("DOUBLE_HOLDS_LOCK") != NULL) pthread_mutex_unlock(&lock);
  return CUDA_SUCCESS;
}

CUresult cuGetProcAddress_v2(const char* wanted, void** function, int version, uint64_t flags,
                             CUdriverProcAddressQueryResult* status) {
  (void)version;
  (void)flags;
  *function = NULL;
#define FIND(name, symbol, parameters) \
  if (strcmp(wanted, name) == 0) *function = (void*)(symbol);
  DRIVER_FUNCTIONS(FIND)
  MORE_DRIVER_FUNCTIONS(FIND)
  if (status != NULL) *status = *function == NULL;
  return *function != NULL ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
