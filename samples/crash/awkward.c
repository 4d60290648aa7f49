/* Processes that are hard to read. The first three wait for the end of their input.
 *
 *   awkward main-exits    only a second thread is left
 *   awkward churn         threads come and go all the time
 *   awkward crowded       its heap has over 8 million blocks
 *   awkward sparse        it crashes with 20 GB of memory that it has barely touched
 *   awkward endless       it crashes 100,000 calls deep
 *   awkward bottomless    it crashes over 4 million calls deep; needs ulimit -s 300000
 *   awkward nested        it crashes inside 1,100 signal handlers
 */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "truth.h"

static void* read_input(void* unused) {
  char letter;
  dprintf(STDOUT_FILENO, "ready\n");
  while (read(STDIN_FILENO, &letter, 1) > 0) continue;
  _exit(unused != NULL);
}

static void* do_nothing(void* unused) { return unused; }

static __attribute__((noinline)) int descend(int depth) {
  if (depth == 0) return *(volatile int*)opaque(NULL);
  volatile int result = descend(depth - 1);
  return result;
}

static void raise_again(int number) {
  static volatile int depth;
  if (++depth == 1100) descend(0);
  raise(number);
}

int main(int argc, char** argv) {
  alarm(240);
  if (is_mode(argc, argv, "endless")) return descend(100000);
  if (is_mode(argc, argv, "bottomless")) return descend(4100000);
  if (is_mode(argc, argv, "nested")) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = raise_again, .sa_flags = SA_NODEFER},
              NULL);
    return raise(SIGUSR1);
  }
  if (is_mode(argc, argv, "crowded")) {
    for (int i = 0; i < 8100000; ++i) opaque(malloc(8));
    announce("last", malloc(8), bound("malloc"));
    read_input(NULL);
  }
  if (is_mode(argc, argv, "sparse")) {
    for (int i = 0; i < 20; ++i) {
      char* piece = mmap(NULL, 1 << 30, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
      if (piece != MAP_FAILED) *piece = 1;
    }
    return descend(0);
  }
  pthread_t threads[8];
  pthread_create(threads, NULL, read_input, NULL);
  if (is_mode(argc, argv, "main-exits")) pthread_exit(NULL);
  while (1) {
    for (int i = 0; i < 8; ++i) pthread_create(threads + i, NULL, do_nothing, NULL);
    for (int i = 0; i < 8; ++i) pthread_join(threads[i], NULL);
  }
}
