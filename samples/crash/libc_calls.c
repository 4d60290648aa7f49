/* Crashes that come from how the C library was used.
 *
 *   libc_calls getenv   one thread reads the environment while another adds to it
 *   libc_calls environ  an overrun in the only thread has damaged the environment
 *   libc_calls dlopen   a library that did not load is called all the same
 *   libc_calls thread-local   those variables leave little of a thread's stack
 *   libc_calls recursion      the same variables, and a recursion that has no end
 */
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>

#include "truth.h"

static void* watch_settings(void* unused) {
  for (;;) opaque(getenv("SETTING_THAT_IS_NOT_SET"));
  return unused;
}

static void add_settings(void) {
  mallopt(M_MMAP_THRESHOLD, 4096); /* So the old array is unmapped, and not only freed. */
  pthread_t thread;
  pthread_create(&thread, NULL, watch_settings, NULL);
  for (unsigned i = 0;; ++i) {
    char name[32];
    snprintf(name, sizeof name, "SETTING_%u", i);
    setenv(name, "1", 1);
  }
}

static void read_damaged_setting(void) {
  extern char** environ;
  memset(opaque(environ), 'x', 3);
  memset((char*)opaque(environ) + 3, 0, sizeof *environ - 3);
  opaque(getenv("SETTING"));
}

static __thread char scratch[960 << 10];

static void* write_line(void* unused) {
  char line[128 << 10];
  for (size_t at = sizeof line; at-- > 0;) ((volatile char*)line)[at] = 0;
  opaque(scratch);
  return unused;
}

static void* descend(void* parent) {
  char level = 0;
  return parent == &level ? NULL : opaque(descend(opaque(&level)));
}

static void run_on_thread(void* (*work)(void*), size_t stack_size) {
  pthread_t thread;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_size);
  pthread_create(&thread, &attributes, work, NULL);
  pthread_join(thread, NULL);
}

int main(int argc, char** argv) {
  if (is_mode(argc, argv, "thread-local")) run_on_thread(write_line, 1 << 20);
  if (is_mode(argc, argv, "recursion")) run_on_thread(descend, 1536 << 10);
  if (is_mode(argc, argv, "environ")) read_damaged_setting();
  if (is_mode(argc, argv, "getenv")) add_settings();
  void* library = dlopen("libsolver_that_is_missing.so", RTLD_NOW);
  if (library == NULL) fprintf(stderr, "warning: %s\n", dlerror());
  int (*solve)(int) = (int (*)(int))dlsym(library, "solve");
  return solve(argc) + 1;
}
