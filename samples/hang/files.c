/* Ranks that wait for a lock on a file, or for a FIFO, in the working folder. The odd rank holds
 * what the next one waits for.
 *
 *   mpirun -n 3 files MODE [SEED]
 *
 *   record, from-end, open-file, flock
 *                    the holder goes on into MPI_Barrier, with that kind of lock
 *   opposite-order   each of the two holds a lock that the other wants
 *   fifo             the odd rank has the writing end, and goes on into MPI_Barrier
 *   holder-sleeps    the holder is only slow
 *   helper-holds     it is in MPI_Barrier, but has another thread at work that may unlock
 *   other-bytes      it holds other bytes of the file; a child of its own has those that are wanted
 *   no-writer        the odd rank opens a FIFO that nobody writes to
 *   own-pipe         it reads a pipe, and has kept the writing end itself
 *   twice            it locks one file through two descriptors
 *   tries            the next rank tries for the lock again and again, without blocking
 *   child-writes     the odd rank waits for its child, whose output it does not read
 *   child-reads      or whose input it does not close
 *   child-errors     it reads its child's output, and the child has filled the pipe for errors
 *   child-sleeps     its child is only slow
 *   inherited        the odd rank closes the file, but a program that it started still has the lock
 *   turns            nothing is wrong: the ranks take turns with the lock
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "hang/hang.h"

static int open_file(const char* name) { return open(name, O_RDWR | O_CREAT, 0600); }

static void lock_bytes(int file, int command, short whence, off_t start) {
  struct flock lock = {.l_type = F_WRLCK, .l_whence = whence, .l_start = start, .l_len = 100};
  fcntl(file, command, &lock);
}

static void take_lock(const char* mode, int is_holder) {
  const int file = open_file("results.db");
  if (strcmp(mode, "inherited") == 0) {
    flock(file, LOCK_EX);
    popen("exec cat", "w");
    close(file);
  } else if (strcmp(mode, "flock") == 0 || strcmp(mode, "twice") == 0) {
    flock(file, LOCK_EX);
  } else if (strcmp(mode, "opposite-order") == 0) {
    flock(open_file(is_holder ? "first" : "second"), LOCK_EX);
  } else {
    lock_bytes(file, strcmp(mode, "open-file") == 0 ? F_OFD_SETLKW : F_SETLKW,
               strcmp(mode, "from-end") == 0 ? SEEK_END : SEEK_SET,
               strcmp(mode, "other-bytes") == 0 && is_holder ? 100 : 0);
  }
}

static void lock_in_child(void) {
  int locked[2];
  char byte = 0;
  if (pipe(locked) != 0) _exit(3);
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    take_lock("record", 0);
    if (write(locked[1], &byte, 1) == 1) pause();
    _exit(0);
  }
  if (read(locked[0], &byte, 1) == 1) say("child=%d", child);
}

static void* work(void* unused) {
  for (volatile unsigned i = 0;; i = i + 1) usleep(i % 100);
  return unused;
}

static void read_from(int file) {
  char byte = 0;
  if (read(file, &byte, 1) < 0) _exit(3);
}

static void try_lock(void) {
  const int file = open_file("results.db");
  while (lockf(file, F_TLOCK, 0) != 0) usleep(100000);
}

/* The shell stays, as the child's parent. */
static void wait_for_child(const char* mode) {
  if (strcmp(mode, "child-errors") == 0) {
    int errors[2];
    if (pipe(errors) != 0 || dup2(errors[1], STDERR_FILENO) < 0) _exit(3);
    fcntl(errors[0], F_SETFD, FD_CLOEXEC);
    read_from(fileno(popen("seq 1000000 >&2; true", "r")));
  } else if (strcmp(mode, "child-writes") == 0) {
    popen("seq 1000000; true", "r");
  } else {
    popen(strcmp(mode, "child-reads") == 0 ? "cat; true" : "sleep 20; true", "w");
  }
  wait(NULL);
}

static void take_turns(void) {
  const int file = open_file("results.db");
  for (;;) {
    flock(file, LOCK_EX);
    usleep(20000);
    flock(file, LOCK_UN);
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "record";
  start_with(argc, argv, MPI_THREAD_FUNNELED);
  const int is_odd = rank == odd_rank();
  const int is_next = rank == (odd_rank() + 1) % size;
  const int is_fifo = is_mode(argc, argv, "fifo");
  const int has_child = strncmp(mode, "child-", 6) == 0;
  const int is_alone = has_child || is_mode(argc, argv, "no-writer") ||
                       is_mode(argc, argv, "own-pipe") || is_mode(argc, argv, "twice");
  int ends[2];
  pthread_t thread;
  mkfifo("samples.fifo", 0600);
  if (is_fifo && (is_odd || is_next)) ends[0] = open("samples.fifo", is_odd ? O_WRONLY : O_RDONLY);
  if (is_odd && is_mode(argc, argv, "other-bytes")) lock_in_child();
  if (is_odd && !is_fifo && !is_mode(argc, argv, "turns")) take_lock(mode, 1);
  if (is_next && is_mode(argc, argv, "opposite-order")) take_lock(mode, 0);
  if (is_odd && is_mode(argc, argv, "helper-holds")) pthread_create(&thread, NULL, work, NULL);
  MPI_Barrier(MPI_COMM_WORLD);
  ready(kNone, kNone);
  if (is_mode(argc, argv, "turns")) take_turns();
  if (is_odd && is_mode(argc, argv, "holder-sleeps")) pause();
  if (is_odd && is_mode(argc, argv, "no-writer")) open("samples.fifo", O_RDONLY);
  if (is_odd && is_mode(argc, argv, "own-pipe") && pipe(ends) == 0) read_from(ends[0]);
  if (is_odd && is_mode(argc, argv, "twice")) take_lock(mode, 0);
  if (is_odd && is_mode(argc, argv, "opposite-order")) take_lock(mode, 0);
  if (is_odd && has_child) wait_for_child(mode);
  if (is_next && is_mode(argc, argv, "tries")) try_lock();
  if (is_next && is_fifo) read_from(ends[0]);
  if (is_next && !is_alone) take_lock(mode, is_mode(argc, argv, "opposite-order"));
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  return 0;
}
