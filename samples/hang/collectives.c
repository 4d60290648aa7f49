/* The odd rank does not make the collective call that the others make.
 *
 *   mpirun -n 4 collectives skip|finalize|exit-handler|communicator|root|split|write|leader [SEED]
 */
#include "hang/hang.h"

/* The rank after the odd one is alone in its communicator, and the others share one. */
static void mismatch_in_a_part(void) {
  MPI_Comm part = MPI_COMM_NULL;
  const int outsider = (odd_rank() + 1) % size;
  MPI_Comm_split(MPI_COMM_WORLD, rank == outsider, rank, &part);
  ready(kNone, kNone);
  if (rank != odd_rank()) reduce_on(part);
  MPI_Barrier(MPI_COMM_WORLD);
}

/* The odd rank has nothing to write, and so leaves out the call. */
static void write_file(int is_odd) {
  MPI_File file;
  MPI_File_open(MPI_COMM_WORLD, "out.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
  ready(kNone, kNone);
  if (!is_odd) MPI_File_write_at_all(file, rank * 400, buffer[0], 100, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
}

/* The leaders are ranks 0 and size / 2, but the first names the last rank. */
static void join_halves(void) {
  const int is_upper = rank >= size / 2;
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm both = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, is_upper, rank, &half);
  ready(kNone, kNone);
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, is_upper ? 0 : size - 1, 99, &both);
}

static void finalize(void) { MPI_Finalize(); }

int main(int argc, char** argv) {
  start(argc, argv);
  const int is_odd = rank == odd_rank();
  MPI_Comm copies[2];
  MPI_Comm_dup(MPI_COMM_WORLD, &copies[0]);
  MPI_Comm_dup(MPI_COMM_WORLD, &copies[1]);
  if (is_mode(argc, argv, "split")) mismatch_in_a_part();
  if (is_mode(argc, argv, "write")) write_file(is_odd);
  if (is_mode(argc, argv, "leader")) join_halves();
  ready(kNone, kNone);
  if (is_mode(argc, argv, "exit-handler") && is_odd) {
    atexit(finalize); /* as mpi4py does, after an exception that nobody caught */
    exit(1);
  }
  if (is_mode(argc, argv, "communicator")) {
    reduce_on(copies[is_odd]);
  } else if (is_mode(argc, argv, "root")) {
    /* The others take the odd rank for the root, and it takes another. */
    MPI_Bcast(buffer[0], 10, MPI_INT, (odd_rank() + is_odd) % size, MPI_COMM_WORLD);
  } else if (!is_odd) {
    reduce_on(MPI_COMM_WORLD);
  }
  if (!is_mode(argc, argv, "finalize")) MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  return 0;
}
