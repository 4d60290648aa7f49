/* An MPI job whose last rank has a habit that `mpiwhy run` must cope with.
 *
 *   habits aborting-children    forks 100 children that abort, and goes on
 *   habits crashing-command     starts a copy of itself that crashes before MPI_Init, and goes on
 *   habits no-descriptors       uses up its descriptors, and crashes on fopen's null
 *   habits stalls [crash]       keeps the others waiting until the files go1 and go2 appear
 */
#include <fcntl.h>
#include <mpi.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "truth.h"

static void crash(void) { *(volatile int*)opaque(NULL) = 1; }

static void abort_children(void) {
  for (int i = 0; i < 100; ++i) {
    if (fork() == 0) abort();
    wait(NULL);
  }
}

static void start_crashing_command(char* program) {
  pid_t child = 0;
  int status = 0;
  posix_spawn(&child, program, NULL, NULL, (char*[]){program, "crash", NULL}, environ);
  waitpid(child, &status, 0);
  printf("the command died of signal %d\n", WTERMSIG(status));
}

static __attribute__((noinline)) int use_up_descriptors(void) {
  setrlimit(RLIMIT_NOFILE, &(struct rlimit){128, 128});
  while (open("/dev/null", O_RDONLY) >= 0) continue;
  return *(volatile char*)opaque(fopen("/dev/null", "r"));
}

static void wait_for(const char* file) {
  while (access(file, F_OK) != 0) usleep(20000);
}

int main(int argc, char** argv) {
  if (is_mode(argc, argv, "crash")) crash();
  int rank = 0;
  int size = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int is_last = rank == size - 1;
  if (is_last && is_mode(argc, argv, "aborting-children")) abort_children();
  if (is_last && is_mode(argc, argv, "crashing-command")) start_crashing_command(argv[0]);
  if (is_last && is_mode(argc, argv, "no-descriptors")) use_up_descriptors();
  if (is_mode(argc, argv, "stalls")) {
    if (is_last) wait_for("go1");
    MPI_Barrier(MPI_COMM_WORLD);
    if (is_last) wait_for("go2");
    if (is_last && argc > 2) crash();
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  return 0;
}
