/* An MPI job whose rank 1 fails, so that its launcher and its libraries write a real log.
 *
 *   mpirun -n 3 fails null|wild|buffer|twice|overrun|assert|abort|exit|bad-rank|memory|greet
 *
 * With "everyone" as a second argument, all ranks fail at once, and their reports interleave.
 */
#undef NDEBUG
#include <assert.h>
#include <mpi.h>
#include <stdint.h>

#include "truth.h"

static __attribute__((noinline)) void set_boundary(long* cells) {
  cells[5] = 1; /* the faulting line */
}

static __attribute__((noinline)) void release_twice(void) {
  void* block = malloc(100);
  void* again = opaque(block);
  free(opaque(block));
  free(again);
  opaque(NULL); /* A tail call would leave no frame. */
}

static __attribute__((noinline)) void overrun(void) {
  char* last = opaque(malloc(120000));
  memset(last, 0x40, 120016);
  opaque(last);
  opaque(malloc(120000));
}

static __attribute__((noinline)) void run_out_of_memory(void) {
  if (opaque(malloc(SIZE_MAX / 4)) != NULL) return;
  perror("the grid");
  exit(1);
}

static __attribute__((noinline)) void fail(int argc, char** argv, int rank, int size) {
  if (is_mode(argc, argv, "null")) set_boundary(opaque(NULL));
  if (is_mode(argc, argv, "wild")) set_boundary(opaque((void*)0x500000000000));
  if (is_mode(argc, argv, "buffer"))
    MPI_Allreduce(&rank, (int*)opaque(NULL) + 4, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
  if (is_mode(argc, argv, "twice")) release_twice();
  if (is_mode(argc, argv, "overrun")) overrun();
  if (is_mode(argc, argv, "assert")) assert(rank > size);
  if (is_mode(argc, argv, "abort")) MPI_Abort(MPI_COMM_WORLD, 7);
  if (is_mode(argc, argv, "exit")) exit(3);
  if (is_mode(argc, argv, "bad-rank")) MPI_Send(&rank, 1, MPI_INT, size, 0, MPI_COMM_WORLD);
  if (is_mode(argc, argv, "memory")) run_out_of_memory();
}

int main(int argc, char** argv) {
  int rank = 0;
  int size = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  printf("I am rank %d of %d, pid %d\n", rank, size, (int)getpid());
  fflush(stdout);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1 || argc > 2) fail(argc, argv, rank, size);
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}
