/* The stack runs out. The recursion allocates as it goes, so it dies inside malloc.
 *
 *   stack_overflow recursion|thread|large-frame|coroutine
 */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>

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

static void coroutine(void) { descend(0); }

static void on_coroutine(void) {
  enum { kGuard = 1 << 12, kStack = 1 << 16 };
  static ucontext_t context;
  char* memory = mmap(NULL, kGuard + kStack, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(memory + kGuard, kStack, PROT_READ | PROT_WRITE);
  getcontext(&context);
  context.uc_stack = (stack_t){.ss_sp = memory + kGuard, .ss_size = kStack};
  makecontext(&context, coroutine, 0);
  setcontext(&context);
}

int main(int argc, char** argv) {
  const struct rlimit small = {1 << 20, 1 << 20};
  setrlimit(RLIMIT_STACK, &small);
  if (is_mode(argc, argv, "large-frame")) use_large_array();
  if (is_mode(argc, argv, "recursion")) return descend(0) == 0;
  if (is_mode(argc, argv, "coroutine")) on_coroutine();
  pthread_t thread;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, small.rlim_cur);
  pthread_create(&thread, &attributes, on_thread, NULL);
  return pthread_join(thread, NULL);
}
