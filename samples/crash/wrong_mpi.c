/* A correct program, built with MPICH. Run on Open MPI, it passes an integer where that library
 * expects a pointer.
 *
 *   LD_PRELOAD=libmpi.so.40 wrong_mpi
 */
#include <mpi.h>

int main(int argc, char** argv) {
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return MPI_Finalize();
}
