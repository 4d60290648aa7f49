/* The odd rank keeps an exclusive lock on a window, and the next rank waits for it.
 *
 *   mpirun -n 3 windows kept [SEED]     the holder goes on into MPI_Barrier
 *   mpirun -n 3 windows sleeps [SEED]   the holder is only slow
 */
#include "hang/hang.h"

__attribute__((noinline)) static void take_task(MPI_Win window) {
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
  MPI_Get(buffer[0], 1, MPI_INT, 0, 0, 1, MPI_INT, window);
  MPI_Win_flush(0, window);
}

int main(int argc, char** argv) {
  start(argc, argv);
  MPI_Win window;
  int* counter = NULL;
  MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &counter, &window);
  take_task(window);
  MPI_Win_unlock(0, window);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == odd_rank()) take_task(window);
  MPI_Barrier(MPI_COMM_WORLD);
  ready(kNone, kNone);
  if (rank == odd_rank() && is_mode(argc, argv, "sleeps")) pause();
  if (rank == (odd_rank() + 1) % size) take_task(window);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  return 0;
}
