/* Prints "NAME|NANOSECONDS" for one call: the least of many rounds. */
#pragma once

#include <stdio.h>
#include <time.h>

enum { kRounds = 200, kRepeats = 10000 };

static inline double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static inline void measure(const char* name, void (*some_calls)(void), int calls) {
  double least = 1e18;
  for (int round = 0; round < kRounds; ++round) {
    const double start = now();
    for (int repeat = 0; repeat < kRepeats; ++repeat) some_calls();
    const double each = (now() - start) / kRepeats / calls;
    if (each < least) least = each;
  }
  printf("%s|%.1f\n", name, least);
}
