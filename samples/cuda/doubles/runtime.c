/* A test double of the static CUDA runtime; the real one does not start on another driver. Like it,
 * this opens the driver by itself and takes every function from cuGetProcAddress, so that the
 * loader binds none of them. A thread that has chosen no device gets device 0. */
#include <dlfcn.h>
#include <pthread.h>

#include "driver_api.h"
#include "runtime_api.h"

enum { kInsufficientDriver = 35, kMaxDevices = 8 };

#define MEMBER(name, symbol, parameters) CUresult(*symbol) parameters;
static struct { DRIVER_FUNCTIONS(MEMBER) } driver;
static int start_result;
static CUcontext primaries[kMaxDevices];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void libcudart_static_load(void) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  *(void**)&driver.cuGetProcAddress_v2 =
      library != NULL ? dlsym(library, "cuGetProcAddress_v2") : NULL;
  start_result = driver.cuGetProcAddress_v2 != NULL ? 0 : kInsufficientDriver;
#define LOOK_UP(name, symbol, parameters) \
  if (start_result == 0)                  \
    start_result = driver.cuGetProcAddress_v2(name, (void**)&driver.symbol, 12090, 0, NULL);
  DRIVER_FUNCTIONS(LOOK_UP)
  if (start_result == 0) start_result = driver.cuInit(0);
}

static int libcudart_static_start(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, libcudart_static_load);
  return start_result;
}

__attribute__((noinline)) static int libcudart_static_bind(int device) {
  if (device < 0 || device >= kMaxDevices) return CUDA_ERROR_INVALID_DEVICE;
  pthread_mutex_lock(&lock);
  const int result =
      primaries[device] == NULL ? driver.cuDevicePrimaryCtxRetain(&primaries[device], device) : 0;
  pthread_mutex_unlock(&lock);
  return result != 0 ? result : (int)driver.cuCtxSetCurrent(primaries[device]);
}

static int libcudart_static_prepare(void) {
  CUcontext current = NULL;
  if (libcudart_static_start() != 0) return start_result;
  driver.cuCtxGetCurrent(&current);
  return current != NULL ? 0 : libcudart_static_bind(0);
}

#define UNLESS_FAILED(first, second) \
  const int failure = (first);       \
  return (cudaError_t)(failure != 0 ? failure : (int)(second))

cudaError_t cudaGetDeviceCount(int* count) {
  UNLESS_FAILED(libcudart_static_start(), driver.cuDeviceGetCount(count));
}

cudaError_t cudaSetDevice(int device) {
  UNLESS_FAILED(libcudart_static_start(), libcudart_static_bind(device));
}

cudaError_t cudaDeviceReset(void) {
  CUdevice device = 0;
  if (libcudart_static_start() == 0) driver.cuCtxGetDevice(&device);
  primaries[device] = NULL;
  UNLESS_FAILED(start_result, driver.cuDevicePrimaryCtxReset_v2(device));
}

cudaError_t cudaMalloc(void** pointer, size_t size) {
  UNLESS_FAILED(libcudart_static_prepare(), driver.cuMemAlloc_v2((CUdeviceptr*)pointer, size));
}

cudaError_t cudaMallocManaged(void** pointer, size_t size, unsigned flags) {
  UNLESS_FAILED(libcudart_static_prepare(),
                driver.cuMemAllocManaged((CUdeviceptr*)pointer, size, flags));
}

cudaError_t cudaFree(void* pointer) {
  UNLESS_FAILED(libcudart_static_prepare(),
                pointer != NULL ? driver.cuMemFree_v2((CUdeviceptr)pointer) : 0);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  UNLESS_FAILED(libcudart_static_prepare(), driver.cuLaunchHostFunc(stream, function, data));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  UNLESS_FAILED(libcudart_static_prepare(), driver.cuStreamSynchronize(stream));
}
