/* Uses the driver's API directly, in the ways that the recorder has to follow. It prints each
 * context that should be left as "context=HANDLE device=N current=TID", and then stops itself with
 * SIGTRAP if its second argument is "trap", or else waits. */
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>

#include "driver_api.h"
#include "truth.h"

enum { kPerThreadStream = 2 };

static pthread_barrier_t all_bound;

#define CHECK(call) \
  if ((call) != CUDA_SUCCESS) abort()

static void tell(CUcontext context, int device, int tid) {
  dprintf(STDOUT_FILENO, "context=%p device=%d current=%d\n", (void*)context, device, tid);
}

__attribute__((noinline)) static CUcontext make_context(int device) {
  CUcontext context = NULL;
  CHECK(cuCtxCreate_v4(&context, NULL, 0, device));
  return opaque(context);
}

static void every_call(void) {
  CUcontext first = NULL, second = NULL, third = NULL;
  CHECK(cuDevicePrimaryCtxRetain(&first, 0));
  CHECK(cuDevicePrimaryCtxRetain(&first, 0));
  CHECK(cuDevicePrimaryCtxRelease_v2(0));
  CHECK(cuDevicePrimaryCtxRetain(&second, 1));
  CHECK(cuDevicePrimaryCtxRelease_v2(1));
  CHECK(cuDevicePrimaryCtxRetain(&third, 2));
  CHECK(cuDevicePrimaryCtxReset_v2(2));
  CHECK(cuCtxSetCurrent(first));
  CHECK(cuCtxDestroy_v2(make_context(1)));
  CUcontext own = make_context(3);
  CHECK(cuCtxPushCurrent_v2(first));
  CHECK(cuCtxPopCurrent_v2(NULL));
  if (cuDevicePrimaryCtxRetain(&third, 99) == CUDA_SUCCESS) abort();
  tell(first, 0, 0);
  tell(own, 3, gettid());
}

static void* bind_often(void* number) {
  const int device = (int)(long)number;
  CUcontext own = make_context(device), primary = NULL;
  CHECK(cuDevicePrimaryCtxRetain(&primary, 0));
  for (int round = 0; round < 1000000; ++round) {
    CHECK(cuCtxPushCurrent_v2(primary));
    CHECK(cuCtxPopCurrent_v2(NULL));
    if (round % 50 != 0) continue;
    CHECK(cuDevicePrimaryCtxRetain(&primary, 0));
    CHECK(cuDevicePrimaryCtxRelease_v2(0));
  }
  tell(own, device, gettid());
  pthread_barrier_wait(&all_bound);
  for (;;) pause();
}

static void* bind_once(void* context) {
  CHECK(cuCtxSetCurrent(context));
  return NULL;
}

/* More calls, more threads and more short-lived contexts than the records have room for. */
static void flood(void) {
  CUcontext primary = NULL;
  pthread_t thread;
  CHECK(cuDevicePrimaryCtxRetain(&primary, 0));
  for (int round = 0; round < 5000; ++round) {
    pthread_create(&thread, NULL, bind_once, primary);
    pthread_join(thread, NULL);
    if (round < 1000) CHECK(cuCtxDestroy_v2(make_context(1)));
  }
  pthread_barrier_init(&all_bound, NULL, 5);
  for (long device = 0; device < 4; ++device)
    pthread_create(&thread, NULL, bind_often, (void*)device);
  pthread_barrier_wait(&all_bound);
  tell(primary, 0, 0);
}

static void unloaded_creator(void) {
  void* library = require(dlopen("libeager.so", RTLD_NOW));
  int (*start)(void) = require(dlsym(library, "start_eager_library"));
  CHECK(start());
  dlclose(library);
}

static void late_variable(void) {
  CUcontext context = make_context(0);
  setenv("CUDA_VISIBLE_DEVICES", "3", 1);
  tell(context, 0, gettid());
}

/* The main thread is left without a context. */
static CUcontext unbind(void) {
  CUcontext context = make_context(0);
  CHECK(cuCtxPopCurrent_v2(NULL));
  return context;
}

static void copy_unbound(void) {
  CUresult (*copy)(CUdeviceptr, const void*, size_t) = NULL;
  unbind();
  CHECK(cuGetProcAddress_v2("cuMemcpyHtoD", (void**)&copy, 7000, kPerThreadStream, NULL));
  if (copy(0, NULL, 0) != CUDA_ERROR_INVALID_CONTEXT) abort();
}

static void synchronize_unbound(int gives_context) {
  CUcontext context = unbind();
  if (gives_context) CHECK(cuCtxDestroy_v2(context));
  if (cuCtxSynchronize_v2(gives_context ? context : NULL) != CUDA_ERROR_INVALID_CONTEXT) abort();
}

int main(int argc, char** argv) {
  alarm(240);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  CHECK(cuInit(0));
  if (is_mode(argc, argv, "every-call")) every_call();
  if (is_mode(argc, argv, "flood")) flood();
  if (is_mode(argc, argv, "unloaded-creator")) unloaded_creator();
  if (is_mode(argc, argv, "late-variable")) late_variable();
  if (is_mode(argc, argv, "copy-unbound")) copy_unbound();
  if (is_mode(argc, argv, "synchronize-unbound")) synchronize_unbound(0);
  if (is_mode(argc, argv, "synchronize-ended")) synchronize_unbound(1);
  dprintf(STDOUT_FILENO, "ready=1\n");
  if (argc > 2 && strcmp(argv[2], "trap") == 0) raise(SIGTRAP);
  for (;;) pause();
}
