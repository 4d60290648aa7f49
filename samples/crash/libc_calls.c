/* Crashes that come from how the C library was used.
 *
 *   libc_calls getenv   one thread reads the environment while another adds to it
 *   libc_calls dlopen   a library that did not load is called all the same
 *   libc_calls thread-local   those variables leave little of a thread's stack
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

static __thread char scratch[960 << 10];

static void* write_line(void* unused) {
  char line[128 << 10];
  for (size_t at = sizeof line; at-- > 0;) ((volatile char*)line)[at] = 0;
  opaque(scratch);
  return unused;
}

static void write_on_thread(void) {
  pthread_t thread;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 20);
  pthread_create(&thread, &attributes, write_line, NULL);
  pthread_join(thread, NULL);
}

int main(int argc, char** argv) {
  if (is_mode(argc, argv, "thread-local")) write_on_thread();
  if (is_mode(argc, argv, "getenv")) add_settings();
  void* library = dlopen("libsolver_that_is_missing.so", RTLD_NOW);
  if (library == NULL) fprintf(stderr, "warning: %s\n", dlerror());
  int (*solve)(int) = (int (*)(int))dlsym(library, "solve");
  return solve(argc) + 1;
}
