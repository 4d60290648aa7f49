/* One rank leaves the time loop a step before the others. It waits in MPI_Barrier after step 7,
 * while they wait in the MPI_Allreduce of step 8.
 *
 *   mpirun -n 4 uneven_steps [RANK [crash]]
 *
 * RANK is the one that leaves early, by default 2. With "crash", it follows a chain of pointers to
 * a null one instead. Each rank prints "ready RANK PID" before its last call.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { kSteps = 8, kSecondsToLive = 600 };

struct halo {
  int width;
  double inflow;
};

struct patch {
  int cells;
  struct halo* halo;
};

struct mesh {
  double spacing;
  struct patch* patch;
};

static void say_ready(int rank) { dprintf(STDOUT_FILENO, "ready %d %d\n", rank, getpid()); }

static __attribute__((noinline)) double advance(const struct mesh* mesh, int rank, int steps) {
  int step = 0;
  double residual = 1.0 + rank;
  double total = 0;
  while (step < steps) {
    ++step;
    residual *= mesh->spacing;
    if (step == kSteps) say_ready(rank);
    MPI_Allreduce(&residual, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }
  if (step < kSteps) say_ready(rank);
  total += mesh->patch->halo->inflow;
  MPI_Barrier(MPI_COMM_WORLD);
  return total;
}

int main(int argc, char** argv) {
  alarm(kSecondsToLive);
  // Under Yama, only an ancestor could attach otherwise.
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int is_early = rank == (argc > 1 ? atoi(argv[1]) : 2);
  const int crashes = is_early && argc > 2 && strcmp(argv[2], "crash") == 0;

  struct halo halo = {.width = 2, .inflow = 0.25};
  struct patch patch = {.cells = 100 + rank, .halo = crashes ? NULL : &halo};
  const struct mesh mesh = {.spacing = 0.5, .patch = &patch};
  printf("total %g\n", advance(&mesh, rank, is_early ? kSteps - 1 : kSteps));
  return MPI_Finalize();
}
