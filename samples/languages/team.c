/* OpenMP teams of four, in one rank. The others wait for that rank in MPI_Barrier.
 *
 *   idle           the region has ended, and the main thread sleeps
 *   late-worker    one worker sleeps, and the rest are at a barrier
 *   late-at-end    the same, at the end of the region
 *   late-leader    the main thread sleeps, and the workers are at the end of the region
 *   lock           a thread is at the barrier with a lock that the late one needs
 */
#include <pthread.h>

#include "hang/hang.h"

int omp_get_thread_num(void);

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;

__attribute__((noinline)) static void be_late(int needs_lock) {
  usleep(100000);
  say("late=%d", gettid());
  ready(kNone, kNone);
  if (needs_lock) pthread_mutex_lock(&table_lock);
  sleep(kLifetimeSeconds);
}

int main(int argc, char** argv) {
  start_with(argc, argv, MPI_THREAD_FUNNELED);
  if (rank != odd_rank()) {
    ready(kNone, kNone);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  const int locks = is_mode(argc, argv, "lock");
  const int has_barrier = locks || is_mode(argc, argv, "late-worker");
  const int late = is_mode(argc, argv, "idle") ? -1 : is_mode(argc, argv, "late-leader") ? 0 : 2;
#pragma omp parallel num_threads(4)
  {
    if (locks && omp_get_thread_num() == 1) pthread_mutex_lock(&table_lock);
    if (omp_get_thread_num() == late) be_late(locks);
    if (has_barrier) {
#pragma omp barrier
      buffer[0][omp_get_thread_num()] = 1;
    }
  }
  be_late(0);
  return 0;
}
