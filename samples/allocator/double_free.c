/* One allocator, and a block that is freed twice. Each size takes another path through glibc.
 *
 *   double_free small|fast|medium|merged|huge|trimmed|beside-damage|thread
 */
#include <pthread.h>

#include "truth.h"

static void free_twice(size_t size, int merge) {
  enum { kMostInTcache = 16 }; /* 7 before glibc 2.43 */
  void* fillers[kMostInTcache];
  for (int i = 0; i < kMostInTcache; ++i) fillers[i] = opaque(malloc(40));
  void* before = opaque(malloc(size));
  void* block = malloc(size);
  void* again = opaque(block);
  opaque(malloc(2000)); /* It keeps the block away from the top of the heap. */
  announce("pointer", block, size > 1000000 ? NULL : bound("malloc"));
  /* They fill the tcache for blocks of 40 bytes. */
  for (int i = 0; i < kMostInTcache; ++i) free(fillers[i]);
  if (merge) free(before);
  free(opaque(block));
  free(again);
}

/* Freeing them all gives the top of the heap back to the system. */
static void free_after_trim(void) {
  void* blocks[40];
  for (int i = 0; i < 40; ++i) blocks[i] = opaque(malloc(50000));
  void* again = opaque(blocks[35]);
  announce("pointer", again, NULL);
  for (int i = 0; i < 40; ++i) free(blocks[i]);
  free(again);
}

/* The thread waits until main has left clone, where glibc has no unwind information. */
static pthread_barrier_t created;

static void* on_thread(void* unused) {
  pthread_barrier_wait(&created);
  free_twice(100, 0);
  return unused;
}

int main(int argc, char** argv) {
  if (is_mode(argc, argv, "small")) free_twice(100, 0);
  if (is_mode(argc, argv, "fast")) free_twice(40, 0);
  if (is_mode(argc, argv, "medium")) free_twice(5000, 0);
  if (is_mode(argc, argv, "merged")) free_twice(5000, 1);
  if (is_mode(argc, argv, "huge")) free_twice(64 << 20, 0);
  if (is_mode(argc, argv, "trimmed")) free_after_trim();
  if (is_mode(argc, argv, "beside-damage")) {
    char* overrun = opaque(malloc(24));
    opaque(malloc(24));
    memset(overrun, 0, 32);
    free_twice(5000, 0);
  }
  pthread_t thread;
  pthread_barrier_init(&created, NULL, 2);
  pthread_create(&thread, NULL, on_thread, NULL);
  pthread_barrier_wait(&created);
  return pthread_join(thread, NULL);
}
