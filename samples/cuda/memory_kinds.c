/* Uses the driver's memory that belongs to no context, and green contexts. It prints each block as
 * "NAME=ADDRESS", and then stops itself with SIGTRAP if its second argument is "trap", or else
 * waits. One GPU is enough; with more, it also uses the last. */
#include <signal.h>
#include <sys/prctl.h>

#include "driver_api.h"
#include "truth.h"

enum { kSize = 2 << 20 };

static const CUmemLocation kHost = {.type = CU_MEM_LOCATION_TYPE_HOST_NUMA};

#define CHECK(call) check((int)(call), #call)
static void check(int result, const char* call) {
  if (result == 0) return;
  fprintf(stderr, "%s failed with error %d\n", call, result);
  exit(1);
}

/* For a debugger: the blocks in the order in which they were printed. */
void* told[16];

static void tell(const char* name, CUdeviceptr pointer) {
  static int count;
  announce(name, told[count++] = (void*)pointer, NULL);
}

/* That many blocks in a row. */
static CUdeviceptr map(CUmemLocation location, size_t count) {
  const CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                          .location = location};
  CUdeviceptr start = 0;
  CHECK(cuMemAddressReserve(&start, count * kSize, 0, 0, 0));
  for (size_t index = 0; index < count; ++index) {
    CUmemGenericAllocationHandle handle = 0;
    CHECK(cuMemCreate(&handle, kSize, &properties, 0));
    CHECK(cuMemMap(start + index * kSize, kSize, 0, handle, 0));
  }
  return start;
}

static CUdeviceptr map_for_use(CUmemLocation location) {
  const CUmemAccessDesc access = {location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  const CUdeviceptr start = map(location, 1);
  CHECK(cuMemSetAccess(start, kSize, &access, 1));
  return start;
}

static CUdeviceptr from_pool(CUmemLocation location) {
  const CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                     .location = location};
  CUmemoryPool pool = NULL;
  CUdeviceptr start = 0;
  CHECK(cuMemPoolCreate(&pool, &properties));
  CHECK(cuMemAllocFromPoolAsync(&start, kSize, pool, NULL));
  return start;
}

static void every_kind(void) {
  CUcontext primary = NULL;
  CUdeviceptr block = 0;
  int count = 0;
  CHECK(cuDeviceGetCount(&count));
  const CUmemLocation last = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = count - 1};
  CHECK(cuDevicePrimaryCtxRetain(&primary, 0));
  CHECK(cuCtxSetCurrent(primary));
  CHECK(cuMemAlloc_v2(&block, kSize));
  tell("plain", block);
  CHECK(cuMemAllocAsync(&block, kSize, NULL));
  tell("async", block);
  tell("mapped_device", map_for_use(last));
  tell("mapped_host", map_for_use(kHost));
  tell("closed_host", map(kHost, 1));
  tell("pool_device", from_pool(last));
  tell("pool_host", from_pool(kHost));
  block = map(last, 3);
  CHECK(cuMemUnmap(block, 3 * (size_t)kSize));
  tell("unmapped", block + kSize);
}

__attribute__((noinline)) static CUgreenCtx make_green(void) {
  CUdevResource processors;
  CUdevResourceDesc description = NULL;
  CUgreenCtx green = NULL;
  CHECK(cuDeviceGetDevResource(0, &processors, CU_DEV_RESOURCE_TYPE_SM));
  CHECK(cuDevResourceGenerateDesc(&description, &processors, 1));
  CHECK(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  return opaque(green);
}

/* In the end, only the green context retains the primary one. */
static CUgreenCtx work_in_green(void) {
  CUgreenCtx green = make_green();
  CUcontext context = NULL;
  CUdeviceptr block = 0;
  for (int round = 0; round < (getenv("MANY_GREENS") != NULL ? 500 : 1); ++round)
    CHECK(cuGreenCtxDestroy(make_green()));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuDevicePrimaryCtxRelease_v2(0));
  CHECK(cuCtxFromGreenCtx(&context, green));
  CHECK(cuCtxSetCurrent(context));
  CHECK(cuMemAlloc_v2(&block, kSize));
  tell("plain", block);
  return green;
}

int main(int argc, char** argv) {
  alarm(240);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  CHECK(cuInit(0));
  if (is_mode(argc, argv, "every-kind") || is_mode(argc, argv, "reset")) every_kind();
  if (is_mode(argc, argv, "reset")) CHECK(cuDevicePrimaryCtxReset_v2(0));
  if (is_mode(argc, argv, "green")) work_in_green();
  if (is_mode(argc, argv, "green-ended")) CHECK(cuGreenCtxDestroy(work_in_green()));
  dprintf(STDOUT_FILENO, "ready=1\n");
  if (argc > 2 && strcmp(argv[2], "trap") == 0) raise(SIGTRAP);
  for (;;) pause();
}
