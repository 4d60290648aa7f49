/* Prints the nanoseconds that each kind of MPI call takes in a lone rank. */
#include <mpi.h>

#include "measure.h"

static int in, out;

static void barriers(void) {
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
}

static void reductions(void) {
  MPI_Allreduce(&out, &in, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Allreduce(&in, &out, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

static void send_and_receive(void) {
  MPI_Send(&out, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
  MPI_Recv(&in, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void requests(void) {
  MPI_Request pending[2];
  MPI_Status statuses[2];
  MPI_Irecv(&in, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &pending[0]);
  MPI_Isend(&out, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &pending[1]);
  MPI_Waitall(2, pending, statuses);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  measure("MPI_Barrier", barriers, 2);
  measure("MPI_Allreduce", reductions, 2);
  measure("MPI_Send, MPI_Recv", send_and_receive, 2);
  measure("MPI_Irecv, MPI_Isend, MPI_Waitall", requests, 3);
  return MPI_Finalize();
}
