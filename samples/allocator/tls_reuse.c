/* glibc 2.17 allocates a plugin's thread-local data with __libc_memalign, which the preloaded
 * library lacks. pthread_create reuses an ended thread's stack, and gives that data to its free.
 * Later versions of glibc use malloc, and this runs to its end.
 *
 *   LD_PRELOAD=libstandin.so tls_reuse libtls_plugin.so
 */
#include <pthread.h>

#include "truth.h"

static char* (*plugin_scratch)(void);

static void* work(void* unused) {
  announce("pointer", plugin_scratch(), bound("__libc_memalign"));
  return unused;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  plugin_scratch =
      (char* (*)(void))require(dlsym(require(dlopen(argv[1], RTLD_NOW)), "plugin_scratch"));
  for (int round = 0; round < 2; ++round) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
  }
  return 0;
}
