/* Prints the nanoseconds that each kind of driver call takes: the least of many rounds. */
#include <stdio.h>
#include <time.h>

#include "driver_api.h"

enum { kRounds = 50, kCalls = 200000 };

static CUcontext contexts[2];

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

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

static void measure(const char* name, void (*two_calls)(void)) {
  double least = 1e18;
  for (int round = 0; round < kRounds; ++round) {
    const double start = now();
    for (int call = 0; call < kCalls; call += 2) two_calls();
    const double each = (now() - start) / kCalls;
    if (each < least) least = each;
  }
  printf("%s|%.1f\n", name, least);
}

int main(void) {
  if (cuInit(0) != 0 || cuDevicePrimaryCtxRetain(&contexts[0], 0) != 0 ||
      cuDevicePrimaryCtxRetain(&contexts[1], 1) != 0)
    return 1;
  measure("cuCtxSetCurrent", set_twice);
  measure("cuCtxPushCurrent, cuCtxPopCurrent", push_and_pop);
  measure("A further retain, or its release", retain_and_release);
  return 0;
}
