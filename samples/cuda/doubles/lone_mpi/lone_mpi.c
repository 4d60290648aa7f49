/* A test double of MPICH, for a machine that has a GPU but no MPI. Its ranks never meet: a send
 * copies its buffer and is done, a barrier returns at once, and a receive waits for ever. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma weak MPI_Init_thread = PMPI_Init_thread
#pragma weak MPI_Finalize = PMPI_Finalize

char lone_mpi_wire[1 << 22];

static int number(const char* variable, int otherwise) {
  return getenv(variable) != NULL ? atoi(getenv(variable)) : otherwise;
}

/* mpiwhy knows MPICH by these two. */
int PMPI_Init(int* argc, char*** argv) { return 0; }
int MPIR_Dup_fn(void) { return 0; }

int PMPI_Init_thread(int* argc, char*** argv, int wanted, int* provided) {
  *provided = wanted;
  return 0;
}

int PMPI_Finalize(void) { return 0; }
int MPI_Barrier(MPI_Comm communicator) { return 0; }

int MPI_Comm_rank(MPI_Comm communicator, int* rank) {
  *rank = number("PMI_RANK", 0);
  return 0;
}

int MPI_Comm_size(MPI_Comm communicator, int* size) {
  *size = number("PMI_SIZE", 1);
  return 0;
}

int MPI_Send(const void* buffer, int count, int type, int to, int tag, MPI_Comm communicator) {
  memcpy(lone_mpi_wire, buffer, (size_t)count * (size_t)type % sizeof lone_mpi_wire);
  return 0;
}

int MPI_Recv(void* buffer, int count, int type, int from, int tag, MPI_Comm communicator,
             void* status) {
  for (;;) pause();
}
