/* Prints the nanoseconds that each kind of driver call takes. */
#include "driver_api.h"
#include "measure.h"

static CUcontext contexts[2];

static void set_twice(void) {
  cuCtxSetCurrent(contexts[0]);
  cuCtxSetCurrent(contexts[1]);
}

static void push_and_pop(void) {
  cuCtxPushCurrent_v2(contexts[0]);
  cuCtxPopCurrent_v2(NULL);
}

static void retain_and_release(void) {
  cuDevicePrimaryCtxRetain(&contexts[0], 0);
  cuDevicePrimaryCtxRelease_v2(0);
}

int main(void) {
  if (cuInit(0) != 0 || cuDevicePrimaryCtxRetain(&contexts[0], 0) != 0 ||
      cuDevicePrimaryCtxRetain(&contexts[1], 1) != 0)
    return 1;
  measure("cuCtxSetCurrent", set_twice, 2);
  measure("cuCtxPushCurrent, cuCtxPopCurrent", push_and_pop, 2);
  measure("A further retain, or its release", retain_and_release, 2);
  return 0;
}
