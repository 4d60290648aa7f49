/* A healthy job, in which each rank computes on so many threads and then joins an MPI_Allreduce.
 * It is slow if they get too few processors. With "pinned", all threads of a rank take one.
 *
 *   taskset -c 0 mpirun --bind-to none -n 3 crowded THREADS [SEED [pinned]]
 */
#include <pthread.h>
#include <sched.h>

#include "hang/hang.h"

static pthread_barrier_t step;

static void compute(void) {
  for (volatile int i = 0; i < 3000000; i = i + 1) {
  }
  pthread_barrier_wait(&step);
}

static void* work(void* unused) {
  for (;;) compute();
  return unused;
}

int main(int argc, char** argv) {
  const int threads = argc > 1 ? atoi(argv[1]) : 1;
  start_with(argc, argv, MPI_THREAD_FUNNELED);
  if (argc > 3) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
  }
  pthread_barrier_init(&step, NULL, (unsigned)threads);
  pthread_t thread;
  for (int i = 1; i < threads; ++i) pthread_create(&thread, NULL, work, NULL);
  ready(kNone, kNone);
  for (;;) {
    compute();
    reduce_on(MPI_COMM_WORLD);
  }
}
