/* The other ranks wait in a barrier for the odd one, which waits for no rank.
 *
 *   mpirun -n 4 laggards computes|reduces|sleeps|forks|undumpable|uninterruptible [SEED]
 *   mpirun -n 4 laggards stopped|stopped-inside [SEED]
 *   mpirun -n 4 sh -c 'laggards killed; sleep 100'
 *
 * "stopped-inside" is how one bad node looks: every rank has entered the barrier.
 */
#include <signal.h>
#include <time.h>

#include "hang/hang.h"

__attribute__((noinline)) static void refine(void) {
  for (volatile double sum = 0;; sum = sum + 1) continue;
}

static void merge(void* in, void* out, int* count,
                  MPI_Datatype* type) {  // NOLINT(readability-non-const-parameter)
  (void)in, (void)out, (void)count, (void)type;
  refine();
}

/* Never ends, inside an operation that MPI calls back. */
static void reduce(void) {
  MPI_Op operation = MPI_OP_NULL;
  int values[2] = {0, 0};
  MPI_Op_create(merge, 1, &operation);
  MPI_Reduce_local(&values[0], &values[1], 1, MPI_INT, operation);
}

/* The child of vfork holds its parent in uninterruptible sleep, as a hung file system would. */
static void sleep_in_kernel(void) {
  if (vfork() == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sleep(kLifetimeSeconds);
    _exit(0);
  }
}

int main(int argc, char** argv) {
  start(argc, argv);
  if (is_mode(argc, argv, "stopped-inside")) {
    if (rank == odd_rank()) {
      timer_t timer;
      struct sigevent stop = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGSTOP};
      const struct itimerspec soon = {.it_value = {.tv_nsec = 200000000}};
      timer_create(CLOCK_MONOTONIC, &stop, &timer);
      timer_settime(timer, 0, &soon, NULL);
    } else {
      sleep(1);
    }
  }
  if (is_mode(argc, argv, "forks") && fork() == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    pause();
  }
  if (is_mode(argc, argv, "undumpable") && rank == odd_rank()) prctl(PR_SET_DUMPABLE, 0);
  ready(kNone, kNone);
  if (rank == odd_rank()) {
    if (is_mode(argc, argv, "computes")) refine();
    if (is_mode(argc, argv, "reduces")) reduce();
    if (is_mode(argc, argv, "sleeps") || is_mode(argc, argv, "forks") ||
        is_mode(argc, argv, "undumpable")) {
      sleep(kLifetimeSeconds);
    }
    if (is_mode(argc, argv, "stopped")) raise(SIGSTOP);
    if (is_mode(argc, argv, "killed")) raise(SIGKILL);
    if (is_mode(argc, argv, "uninterruptible")) sleep_in_kernel();
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  return 0;
}
