/* Rank 1 writes through a null pointer. Open MPI's handler catches the signal and raises it again,
 * so the core's own record of the signal has no address.
 *
 *   mpirun -n 2 mpi_null [buffer]
 *
 * With "buffer", every rank gives MPI_Allreduce such a pointer, and the fault is inside MPI.
 */
#include <mpi.h>

#include "truth.h"

static __attribute__((noinline)) void set_boundary(long* cells) {
  announce("address", &cells[5], NULL);
  cells[5] = 1;
}

int main(int argc, char** argv) {
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (is_mode(argc, argv, "buffer"))
    MPI_Allreduce(&rank, (int*)opaque(NULL) + 4, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 1) set_boundary(opaque(NULL));
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}
