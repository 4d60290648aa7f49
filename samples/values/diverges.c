/* The residual becomes a NaN, so the loop that tests it never ends. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char** argv) {
  alarm(600);
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  double field[300] = {0};
  field[250] = rank == 1 ? field[0] / field[1] : 1;
  field[299] = rank == 2;
  double residual = field[250];
  dprintf(STDOUT_FILENO, "rank=%d pid=%d ready=1\n", rank, getpid());
  while (!(residual < 1e-8))
    MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return MPI_Finalize();
}
