/* All ranks end up in the same call; and requests that only the recorder can show.
 *
 *   extra     the odd rank begins a broadcast too many, and all wait for an MPI_Iallreduce
 *   types     the ranks disagree on the size of what they gather, and so on the algorithm
 *   late      a look-alike: the ranks run ahead of the root of a reduction, which sleeps
 *   requests  the odd rank waits for two receives, of which one is complete, and a large send
 */
#include "hang/hang.h"

static void extra(void) {
  MPI_Request request;
  if (rank == odd_rank())
    MPI_Ibcast(buffer[0] + 8, 4, MPI_INT, (rank + 1) % size, MPI_COMM_WORLD, &request);
  MPI_Iallreduce(buffer[0], buffer[1], 4, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
  ready(kNone, kNone);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void types(void) {
  ready(kNone, kNone);
  MPI_Gather(buffer[0], 1, rank == 0 ? MPI_INT : MPI_CHAR, buffer[1], 1, MPI_INT, 0,
             MPI_COMM_WORLD);
}

static void late(void) {
  ready(kNone, kNone);
  for (int round = 0; round < 8; ++round) {
    if (rank == odd_rank() && round == 1) sleep(kLifetimeSeconds);
    MPI_Reduce(buffer[0], buffer[1], round < 2 + rank ? 1 : kLarge, MPI_INT, MPI_SUM, odd_rank(),
               MPI_COMM_WORLD);
  }
}

static void requests(void) {
  MPI_Comm on = backwards();
  const int next = (odd_rank() + 1) % size;
  MPI_Request pending[4];
  MPI_Status statuses[4];
  if (rank == next) MPI_Send(buffer[0], 1, MPI_INT, odd_rank(), 1, MPI_COMM_WORLD);
  if (rank == odd_rank()) {
    /* These come and go, and must leave nothing behind. */
    for (int round = 0; round < 20000; ++round) {
      MPI_Irecv(buffer[0], 1, MPI_INT, rank, round, MPI_COMM_WORLD, &pending[0]);
      MPI_Isend(buffer[1], 1, MPI_INT, rank, round, MPI_COMM_WORLD, &pending[1]);
      MPI_Waitall(2, pending, statuses);
    }
    MPI_Irecv(buffer[0], 1, MPI_INT, next, 1, MPI_COMM_WORLD, &pending[0]);
    MPI_Irecv(buffer[0] + 1, 1, MPI_INT, size - 1 - next, tag_of(0), on, &pending[1]);
    MPI_Isend(buffer[1], kLarge, MPI_INT, next, tag_of(1), MPI_COMM_WORLD, &pending[2]);
    MPI_Recv_init(buffer[0] + 2, 1, MPI_INT, next, 2, MPI_COMM_WORLD, &pending[3]);
  }
  ready(next, tag_of(0));
  if (rank == odd_rank()) MPI_Waitall(4, pending, statuses);
}

int main(int argc, char** argv) {
  start(argc, argv);
  if (is_mode(argc, argv, "extra")) extra();
  if (is_mode(argc, argv, "types")) types();
  if (is_mode(argc, argv, "late")) late();
  if (is_mode(argc, argv, "requests")) requests();
  sleep(kLifetimeSeconds);
  return 0;
}
