/* Point-to-point calls that never complete.
 *
 *   mpirun -n 4 messages MODE [SEED]
 *
 * All ranks wait for their neighbour:  ring, split-ring, wildcard, probe, waitall, waitany
 * The odd rank and the next one:  large-sends, large-isends, tags, sendrecv-tags, communicators
 * The odd rank leaves before it sends:  early-finalize
 */
#include "hang/hang.h"

static int after(int some_rank) { return (some_rank + 1) % size; }
static int before(int some_rank) { return (some_rank + size - 1) % size; }

static void receive_first(MPI_Comm communicator, int source) {
  ready(before(rank), tag_of(rank));
  MPI_Recv(buffer[0], 10, MPI_INT, source, tag_of(rank), communicator, MPI_STATUS_IGNORE);
}

static void wait_for_both_neighbours(int for_any) {
  MPI_Request requests[2];
  MPI_Status statuses[2];
  MPI_Comm other = backwards();
  int index = 0;
  MPI_Irecv(buffer[0], 10, MPI_INT, before(rank), tag_of(rank), MPI_COMM_WORLD, &requests[0]);
  MPI_Irecv(buffer[1], 20, MPI_INT, size - 1 - after(rank), tag_of(rank) + 100, other,
            &requests[1]);
  say("first_peer=%d first_tag=%d second_peer=%d", before(rank), tag_of(rank), after(rank));
  ready(kNone, kNone);
  if (for_any) MPI_Waitany(2, requests, &index, statuses);
  MPI_Waitall(2, requests, statuses);
}

static void in_a_pair(int argc, char** argv, int other, MPI_Comm copy) {
  const int is_odd = rank == odd_rank();
  MPI_Request request;
  if (is_mode(argc, argv, "large-sends")) {
    ready(other, tag_of(other));
    MPI_Send(buffer[0], kLarge, MPI_INT, other, tag_of(other), MPI_COMM_WORLD);
  } else if (is_mode(argc, argv, "large-isends")) {
    MPI_Isend(buffer[0], kLarge, MPI_INT, other, tag_of(other), MPI_COMM_WORLD, &request);
    ready(other, tag_of(other));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  } else if (is_mode(argc, argv, "sendrecv-tags")) {
    ready(other, tag_of(rank));
    MPI_Sendrecv(buffer[0], 10, MPI_INT, other, tag_of(other) + 50, buffer[1], 10, MPI_INT, other,
                 tag_of(rank), MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  } else if (is_odd && is_mode(argc, argv, "communicators")) {
    MPI_Send(buffer[0], 10, MPI_INT, other, tag_of(other), copy);
  } else if (is_odd) {
    MPI_Send(buffer[0], 10, MPI_INT, other, tag_of(other) + 50, MPI_COMM_WORLD);
  }
  ready(other, tag_of(rank));
  MPI_Recv(buffer[1], kLarge, MPI_INT, other, tag_of(rank), MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char** argv) {
  start(argc, argv);
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  if (is_mode(argc, argv, "ring")) {
    receive_first(MPI_COMM_WORLD, before(rank));
  } else if (is_mode(argc, argv, "split-ring")) {
    receive_first(backwards(), size - 1 - before(rank));
  } else if (is_mode(argc, argv, "wildcard")) {
    ready(kAny, kAny);
    MPI_Recv(buffer[0], 10, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
  } else if (is_mode(argc, argv, "probe")) {
    ready(before(rank), tag_of(rank));
    MPI_Probe(before(rank), tag_of(rank), MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  } else if (is_mode(argc, argv, "waitall") || is_mode(argc, argv, "waitany")) {
    wait_for_both_neighbours(is_mode(argc, argv, "waitany"));
  } else if (is_mode(argc, argv, "early-finalize")) {
    ready(rank == odd_rank() ? kNone : odd_rank(), rank == odd_rank() ? kNone : tag_of(rank));
    if (rank != odd_rank()) {
      MPI_Recv(buffer[0], 10, MPI_INT, odd_rank(), tag_of(rank), MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
  } else if (rank == odd_rank() || rank == after(odd_rank())) {
    in_a_pair(argc, argv, rank == odd_rank() ? after(rank) : odd_rank(), copy);
  } else {
    ready(kNone, kNone);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  MPI_Finalize();
  return 0;
}
