/* The imaginary node that the test doubles of the driver and of NVML share.
 *
 *   DOUBLE_GPUS=N     how many GPUs it has; 4 by default
 *   DOUBLE_STATE=DIR  where each process leaves a file PID.GPU with the bytes that it holds there
 */
#pragma once

#include <stdio.h>
#include <stdlib.h>

enum { kMaxGpus = 8, kContextBytes = 300 << 20 };

static inline int gpu_count(void) {
  const char* count = getenv("DOUBLE_GPUS");
  return count != NULL ? atoi(count) % (kMaxGpus + 1) : 4;
}

/* As on real nodes, the minors are not in the order of the PCI addresses. */
static inline int minor_of(int gpu) { return (gpu + 1) % gpu_count(); }
static inline int bus_of(int gpu) { return 0x1a + 0x10 * gpu; }

static inline unsigned char uuid_byte(int gpu, int index) {
  return (unsigned char)(index == 0 ? 0xa0 + gpu : 17 * index);
}

static inline void uuid_of(int gpu, char text[41]) {
  text += sprintf(text, "GPU");
  for (int index = 0; index < 16; ++index) {
    const int begins_group = index == 0 || index == 4 || index == 6 || index == 8 || index == 10;
    text += sprintf(text, begins_group ? "-%02x" : "%02x", uuid_byte(gpu, index));
  }
}
