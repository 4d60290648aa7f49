/* Jobs whose ranks do not all do the same.
 *
 *   mpirun -n 4 apart MODE
 *
 * two-lines     Rank 0 waits for a message. The others are in one barrier, rank 1 at its own line.
 * three-calls   Rank 1 calls MPI_Barrier where the others broadcast and then reduce.
 * skips-gather  Rank 2 skips MPI_Gather. Only the root stays in it.
 * pairs         Ranks 0 and 1 probe for each other, while ranks 2 and 3 exchange messages.
 * heartbeat     All probe for their neighbour, while a thread counts on the main thread's stack.
 * unseen        The same without that thread, with a UDP socket open: it stands for a network whose
 *               traffic cannot be seen from outside.
 * bystander     Nothing is wrong: ranks 0 and 1 wait in a barrier, while ranks 2 and 3 exchange a
 *               message every 0.3 s for 5 s.
 * child         Each rank waits for a child that it has forked, and that waits for its own mutex.
 */
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "hang/hang.h"

#define WORLD MPI_COMM_WORLD

static void* count(void* beats) {
  for (;; usleep(20000)) ++*(volatile long*)beats;
  return NULL;
}

static void exchange(void) {
  MPI_Sendrecv_replace(buffer[0], 1, MPI_INT, rank ^ 1, 0, rank ^ 1, 0, WORLD, MPI_STATUS_IGNORE);
}

static void in_two_lines(void) {
  const int line = __LINE__;
  say("line=%d ready=1", line + (rank == 1 ? 4 : 6));
  if (rank == 0) MPI_Recv(buffer[0], 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
  if (rank == 1) {
    buffer[0][0] = MPI_Barrier(WORLD);
  } else {
    buffer[1][0] = 1 + MPI_Barrier(WORLD);
  }
}

static void wait_for_child(void) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pthread_mutex_lock(&lock);
    pthread_mutex_lock(&lock);
  }
  say("child=%d ready=1", child);
  waitpid(child, NULL, 0);
}

int main(int argc, char** argv) {
  volatile long beats = 0;
  start_with(argc, argv, MPI_THREAD_FUNNELED);
  if (is_mode(argc, argv, "two-lines")) in_two_lines();
  if (is_mode(argc, argv, "child")) wait_for_child();
  ready(kNone, kNone);
  if (is_mode(argc, argv, "three-calls")) {
    if (rank == 1) MPI_Barrier(WORLD);
    if (rank != 1) MPI_Bcast(buffer[0], 1, MPI_INT, 0, WORLD);
    reduce_on(WORLD);
  } else if (is_mode(argc, argv, "skips-gather")) {
    if (rank != 2) MPI_Gather(buffer[0], 1, MPI_INT, buffer[1], 1, MPI_INT, 0, WORLD);
  } else if (is_mode(argc, argv, "bystander")) {
    for (int round = 0; rank >= 2 && round < 16; ++round) {
      usleep(300000);
      exchange();
    }
  } else {
    pthread_t thread;
    if (is_mode(argc, argv, "heartbeat")) pthread_create(&thread, NULL, count, (void*)&beats);
    if (is_mode(argc, argv, "unseen")) socket(AF_INET, SOCK_DGRAM, 0);
    while (is_mode(argc, argv, "pairs") && rank >= 2) exchange();
    MPI_Probe(rank ^ 1, 0, WORLD, MPI_STATUS_IGNORE);
  }
  MPI_Barrier(WORLD);
  MPI_Finalize();
  return 0;
}
