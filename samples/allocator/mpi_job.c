/* An MPI job in which one rank frees an aligned buffer with the preloaded library's free.
 *
 *   mpirun -n 4 env LD_PRELOAD=libstandin.so mpi_job [all]
 */
#include <mpi.h>

#include "truth.h"

static __attribute__((noinline)) double refine_boundary(size_t cells) {
  double* halo = aligned_alloc(64, cells * sizeof *halo);
  announce("pointer", halo, bound("aligned_alloc"));
  for (size_t i = 0; i < cells; ++i) halo[i] = 1.0 / (double)(i + 1);
  const double last = halo[cells - 1];
  free(opaque(halo));
  return last;
}

int main(int argc, char** argv) {
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  double residual = rank == 1 || is_mode(argc, argv, "all") ? refine_boundary(256) : 0;
  MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return MPI_Finalize();
}
