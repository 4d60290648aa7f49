/* An MPI rank whose threads all sleep, so that the tools have the processors to themselves.
 *
 *   sleepers THREADS
 */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work = PTHREAD_COND_INITIALIZER;

static void* wait_for_work(void* unused) {
  pthread_mutex_lock(&lock);
  while (unused == NULL) pthread_cond_wait(&work, &lock);
  return unused;
}

int main(int argc, char** argv) {
  alarm(1800);
  MPI_Init(&argc, &argv);
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 1 << 18);
  for (int i = atoi(argv[1]); i > 0; --i) {
    pthread_t thread;
    pthread_create(&thread, &small, wait_for_work, NULL);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  dprintf(STDOUT_FILENO, "pid=%d ready=1\n", getpid());
  pause();
  return MPI_Finalize();
}
