/* The stack runs out. The recursion allocates as it goes, so it dies inside malloc.
 *
 *   stack_overflow recursion|thread|large-frame
 */
#include <pthread.h>
#include <sys/resource.h>

#include "truth.h"

static __attribute__((noinline)) long descend(long depth) {
  if (opaque(malloc(8)) == NULL) return 0;
  const long below = descend(depth + 1);
  return (long)opaque(&depth) + below;
}

static __attribute__((noinline)) void use_large_array(void) {
  char cells[64 << 20];
  memset(opaque(cells), 1, 16);
}

static void* on_thread(void* unused) { return descend(0) == 0 ? NULL : unused; }

int main(int argc, char** argv) {
  const struct rlimit small = {1 << 20, 1 << 20};
  setrlimit(RLIMIT_STACK, &small);
  if (is_mode(argc, argv, "large-frame")) use_large_array();
  if (is_mode(argc, argv, "recursion")) return descend(0) == 0;
  pthread_t thread;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, small.rlim_cur);
  pthread_create(&thread, &attributes, on_thread, NULL);
  return pthread_join(thread, NULL);
}
