/* The preloaded library lacks part of the family: aligned_alloc is still libc's, but free is not.
 *
 *   LD_PRELOAD=libstandin.so partial_preload [thread]
 */
#include <pthread.h>

#include "truth.h"

static void* work(void* unused) {
  void* tile = aligned_alloc(64, 512);
  announce("pointer", tile, bound("aligned_alloc"));
  free(opaque(tile));
  return unused;
}

int main(int argc, char** argv) {
  if (!is_mode(argc, argv, "thread")) return work(NULL) != NULL;
  opaque(aligned_alloc(64, 64)); /* The first thread to use libc's heap gets its main arena. */
  pthread_t thread;
  pthread_create(&thread, NULL, work, NULL);
  return pthread_join(thread, NULL);
}
