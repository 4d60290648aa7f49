/* The odd rank's threads are deadlocked, and the other ranks wait for it in MPI_Allreduce.
 *
 *   mpirun -n 4 locks opposite-order|owner-exited|hook|handler|across-mpi|clock|destroy|fork [SEED]
 */
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>

#include "hang/hang.h"

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t second = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold_one;

static void* take_in_order(void* is_reversed) {
  pthread_mutex_lock(is_reversed ? &second : &first);
  pthread_barrier_wait(&both_hold_one);
  pthread_mutex_lock(is_reversed ? &first : &second);
  return NULL;
}

static void* take_and_leave(void* unused) {
  pthread_mutex_lock(&first);
  return unused;
}

/* A memory hook, as a network library has: it records each block, and the record needs memory. */
__attribute__((noinline)) static void* hooked_malloc(size_t bytes) {
  pthread_mutex_lock(&first);
  if (bytes > 16) opaque(hooked_malloc(16));
  pthread_mutex_unlock(&first);
  return malloc(bytes);
}

static void report_crash(int number) {
  free(opaque(malloc(5000)));
  _exit(number);
}

/* A write into a freed block breaks malloc's list, so malloc faults while it holds its lock. */
static void crash_inside_malloc(void) {
  signal(SIGSEGV, report_crash);
  void** block = opaque(malloc(1 << 16));
  opaque(malloc(1 << 16));
  free(opaque(block));
  block[0] = block[1] = (void*)16;
  opaque(malloc(100000));
}

static void read_clock(int unused) {
  const time_t now = unused;
  struct tm parts;
  opaque(localtime_r(&now, &parts));
}

/* The timer counts processor time, so its signal goes to the thread that runs. */
static void read_clock_with_heartbeat(void) {
  const struct itimerval often = {{0, 1000}, {0, 1000}};
  signal(SIGVTALRM, read_clock);
  setitimer(ITIMER_VIRTUAL, &often, NULL);
  for (;;) read_clock(0);
}

static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;

static void* wait_for_work(void* unused) {
  pthread_mutex_lock(&first);
  pthread_barrier_wait(&both_hold_one);
  for (;;) pthread_cond_wait(&has_work, &first);
  return unused;
}

static void destroy_under_worker(void) {
  pthread_t worker;
  pthread_barrier_init(&both_hold_one, NULL, 2);
  pthread_create(&worker, NULL, wait_for_work, NULL);
  pthread_barrier_wait(&both_hold_one);
  pthread_mutex_lock(&first);
  pthread_mutex_unlock(&first);
  pthread_cond_destroy(&has_work);
}

static void* hold_over_fork(void* unused) {
  pthread_mutex_lock(&first);
  pthread_barrier_wait(&both_hold_one);
  pthread_barrier_wait(&both_hold_one);
  pthread_mutex_unlock(&first);
  return unused;
}

static void lock_in_forked_child(void) {
  pthread_t holder;
  pthread_barrier_init(&both_hold_one, NULL, 2);
  pthread_create(&holder, NULL, hold_over_fork, NULL);
  pthread_barrier_wait(&both_hold_one);
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    _exit(pthread_mutex_lock(&first));
  }
  pthread_barrier_wait(&both_hold_one);
  pthread_join(holder, NULL);
  waitpid(child, NULL, 0);
}

static void* send_under_lock(void* unused) {
  pthread_mutex_lock(&first);
  MPI_Send(buffer[0], 1, MPI_INT, (rank + 1) % size, tag_of(0), MPI_COMM_WORLD);
  pthread_mutex_unlock(&first);
  return unused;
}

/* It holds a lock while it waits for the answer to what its other thread cannot send. */
static void lock_across_mpi(void) {
  const int is_odd = rank == odd_rank();
  const int other = is_odd ? (rank + 1) % size : odd_rank();
  pthread_t sender;
  pthread_mutex_lock(&first);
  if (is_odd) pthread_create(&sender, NULL, send_under_lock, NULL);
  ready(other, tag_of(0));
  MPI_Recv(buffer[1], 1, MPI_INT, other, tag_of(0), MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char** argv) {
  const int is_across = is_mode(argc, argv, "across-mpi");
  start_with(argc, argv, is_across ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED);
  if (is_across && (rank == odd_rank() || rank == (odd_rank() + 1) % size)) lock_across_mpi();
  ready(kNone, kNone);
  pthread_t threads[2];
  if (rank != odd_rank()) {
    reduce_on(MPI_COMM_WORLD);
  } else if (is_mode(argc, argv, "owner-exited")) {
    pthread_create(&threads[0], NULL, take_and_leave, NULL);
    pthread_join(threads[0], NULL);
    pthread_mutex_lock(&first);
  } else if (is_mode(argc, argv, "hook")) {
    opaque(hooked_malloc(100));
  } else if (is_mode(argc, argv, "handler")) {
    crash_inside_malloc();
  } else if (is_mode(argc, argv, "clock")) {
    read_clock_with_heartbeat();
  } else if (is_mode(argc, argv, "fork")) {
    lock_in_forked_child();
  } else if (is_mode(argc, argv, "destroy")) {
    destroy_under_worker();
  } else {
    pthread_barrier_init(&both_hold_one, NULL, 2);
    pthread_create(&threads[0], NULL, take_in_order, NULL);
    pthread_create(&threads[1], NULL, take_in_order, &threads);
    pthread_join(threads[0], NULL);
  }
  MPI_Finalize();
  return 0;
}
