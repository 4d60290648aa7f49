/* A profiler's preload: it defines part of the family, but only counts and passes the calls on.
 * That is no second allocator. */
#include <dlfcn.h>
#include <stdlib.h>

static void* (*next_malloc)(size_t);
static void (*next_free)(void*);
static void* (*next_memalign)(size_t, size_t);
long live_blocks;

void* malloc(size_t size) {
  if (next_malloc == NULL) next_malloc = (void* (*)(size_t))dlsym(RTLD_NEXT, "malloc");
  __atomic_add_fetch(&live_blocks, 1, __ATOMIC_RELAXED);
  return next_malloc(size);
}

void* memalign(size_t alignment, size_t size) {
  if (next_memalign == NULL)
    next_memalign = (void* (*)(size_t, size_t))dlsym(RTLD_NEXT, "memalign");
  __atomic_add_fetch(&live_blocks, 1, __ATOMIC_RELAXED);
  return next_memalign(alignment, size);
}

void free(void* block) {
  if (next_free == NULL) next_free = (void (*)(void*))dlsym(RTLD_NEXT, "free");
  next_free(block);
  __atomic_sub_fetch(&live_blocks, 1, __ATOMIC_RELAXED);
}
