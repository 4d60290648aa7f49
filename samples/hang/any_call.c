/* Rank 0 makes the named call, with arguments drawn at random, while the others sleep. The
 * communicator numbers the ranks backwards, so that a peer must be translated to be right.
 *
 *   mpirun -n 3 any_call MPI_Recv [SEED]
 */
#include "hang/hang.h"

#define CALL(name, ...) \
  if (is_mode(argc, argv, #name)) name(__VA_ARGS__)

static int peer(void) { return draw(2, size - 1); } /* In that numbering, we are the last. */
static int base_count = 20000;
static int count(void) { return base_count + draw(3, 1000); }
static int tag(void) { return tag_of(0); }

static void point_to_point(int argc, char** argv, MPI_Comm on) {
  MPI_Message message;
  MPI_Status status;
  int* const in = buffer[0];
  int* const out = buffer[1];
  CALL(MPI_Send, out, count(), MPI_INT, peer(), tag(), on);
  CALL(MPI_Ssend, out, count(), MPI_INT, peer(), tag(), on);
  CALL(MPI_Recv, in, count(), MPI_INT, peer(), tag(), on, &status);
  CALL(MPI_Sendrecv, out, 1, MPI_INT, peer(), 0, in, count(), MPI_INT, peer(), tag(), on, &status);
  CALL(MPI_Sendrecv_replace, in, count(), MPI_INT, peer(), 0, peer(), tag(), on, &status);
  CALL(MPI_Probe, peer(), tag(), on, &status);
  CALL(MPI_Mprobe, peer(), tag(), on, &message, &status);
}

static void waits(int argc, char** argv, MPI_Comm on) {
  MPI_Request request;
  MPI_Status status;
  int index = 0;
  int done = 0;
  MPI_Recv_init(buffer[0], count(), MPI_INT, peer(), tag(), on, &request);
  MPI_Start(&request);
  CALL(MPI_Wait, &request, &status);
  CALL(MPI_Waitall, 1, &request, &status);
  CALL(MPI_Waitany, 1, &request, &index, &status);
  CALL(MPI_Waitsome, 1, &request, &done, &index, &status);
  while (!done) MPI_Test(&request, &done, &status);
}

static void collectives(int argc, char** argv, MPI_Comm on) {
  int* const in = buffer[0];
  int* const out = buffer[1];
  int counts[16];
  int places[16];
  for (int i = 0; i < size; ++i) {
    counts[i] = count();
    places[i] = i * count();
  }
  CALL(MPI_Barrier, on);
  CALL(MPI_Bcast, in, count(), MPI_INT, peer(), on);
  CALL(MPI_Reduce, out, in, count(), MPI_INT, MPI_SUM, peer(), on);
  CALL(MPI_Allreduce, out, in, count(), MPI_INT, MPI_SUM, on);
  CALL(MPI_Gather, out, count(), MPI_INT, in, count(), MPI_INT, peer(), on);
  CALL(MPI_Gatherv, out, count(), MPI_INT, in, counts, places, MPI_INT, peer(), on);
  CALL(MPI_Scatter, out, count(), MPI_INT, in, count(), MPI_INT, peer(), on);
  CALL(MPI_Scatterv, out, counts, places, MPI_INT, in, count(), MPI_INT, peer(), on);
  CALL(MPI_Allgather, out, count(), MPI_INT, in, count(), MPI_INT, on);
  CALL(MPI_Allgatherv, out, count(), MPI_INT, in, counts, places, MPI_INT, on);
  CALL(MPI_Alltoall, out, count(), MPI_INT, in, count(), MPI_INT, on);
  CALL(MPI_Alltoallv, out, counts, places, MPI_INT, in, counts, places, MPI_INT, on);
  CALL(MPI_Reduce_scatter, out, in, counts, MPI_INT, MPI_SUM, on);
  CALL(MPI_Reduce_scatter_block, out, in, count(), MPI_INT, MPI_SUM, on);
  CALL(MPI_Scan, out, in, count(), MPI_INT, MPI_SUM, on);
  CALL(MPI_Exscan, out, in, count(), MPI_INT, MPI_SUM, on);
}

static void creation(int argc, char** argv, MPI_Comm on) {
  MPI_Comm made;
  MPI_File file;
  MPI_Win window;
  const int periodic = 0;
  CALL(MPI_Comm_dup, on, &made);
  CALL(MPI_Comm_split, on, 0, 0, &made);
  CALL(MPI_Cart_create, on, 1, &size, &periodic, 0, &made);
  CALL(MPI_File_open, on, "/dev/null", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
  CALL(MPI_Win_create, buffer[0], 64, 1, MPI_INFO_NULL, on, &window);
}

int main(int argc, char** argv) {
  start(argc, argv);
  /* These only send, and some transports would buffer a smaller message and return. */
  if (is_mode(argc, argv, "MPI_Send") || is_mode(argc, argv, "MPI_Reduce") ||
      is_mode(argc, argv, "MPI_Gather") || is_mode(argc, argv, "MPI_Gatherv"))
    base_count *= 12;
  MPI_Comm on = backwards();
  MPI_Comm_set_name(on, "backwards");
  say("count=%d", count());
  ready(size - 1 - peer(), tag());
  if (rank != 0) sleep(kLifetimeSeconds);
  point_to_point(argc, argv, on);
  collectives(argc, argv, on);
  creation(argc, argv, on);
  if (!is_mode(argc, argv, "MPI_Finalize")) waits(argc, argv, on);
  MPI_Finalize();
  return 0;
}
