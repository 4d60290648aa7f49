/* Rank 0 waits for receives that nothing matches, after much traffic has left its traces in the
 * library's requests. It prints each as "awaits=PEER:TAG", with the peer as a rank of the world.
 *
 *   mpirun -n 3 receives waitall|blocking|wildcard [SEED]
 *
 * In the mode "cycle", every rank waits for the next one instead.
 */
#include "hang/hang.h"

enum { kRounds = 3, kEach = 4, kMaxRanks = 80, kLargeTag = 100000, kUnmatchedTag = 31000 };

static MPI_Comm on;

/* Completes them in another order than they were posted in. */
static void exchange(int round) {
  MPI_Request requests[kMaxRanks * kEach];
  MPI_Status status;
  const int count = (size - 1) * kEach;
  for (int i = 0; i < count; ++i) {
    const int peer = i % (size - 1);
    const int tag = 100 * round + i;
    if (rank == 0) MPI_Irecv(&buffer[0][i], 1, MPI_INT, peer, tag, on, &requests[i]);
    if (rank == size - 1 - peer) MPI_Send(buffer[1], 1, MPI_INT, size - 1, tag, on);
  }
  for (int i = 0; i < count && rank == 0; ++i)
    MPI_Wait(&requests[(count - i + round) % count], &status);
}

static void awaits(int source, int tag) {
  say("awaits=%d:%d", source == MPI_ANY_SOURCE ? kAny : size - 1 - source,
      tag == MPI_ANY_TAG ? kAny : tag);
}

static void wait_for_all(void) {
  MPI_Request requests[8];
  MPI_Status statuses[8];
  MPI_Datatype strided;
  MPI_Type_vector(4, 1, 2, MPI_DOUBLE, &strided);
  MPI_Type_commit(&strided);
  /* Its request may be one that a receive had before. */
  MPI_Issend(buffer[1], kLarge, MPI_INT, 0, kUnmatchedTag, on, &requests[0]);
  requests[1] = MPI_REQUEST_NULL;
  const int sources[] = {draw(2, size - 1), 0, size - 2, MPI_ANY_SOURCE, 0, draw(3, size - 1)};
  const int tags[] = {tag_of(0), 0, kLargeTag + tag_of(0), tag_of(1), MPI_ANY_TAG, tag_of(2)};
  for (int i = 0; i < 6; ++i) {
    MPI_Irecv(&buffer[0][64 * i], 1 + i, i == 5 ? strided : MPI_INT, sources[i], tags[i], on,
              &requests[2 + i]);
    awaits(sources[i], tags[i]);
  }
  ready(kNone, kNone);
  MPI_Waitall(8, requests, statuses);
}

int main(int argc, char** argv) {
  MPI_Request other;
  MPI_Status status;
  start(argc, argv);
  if (size > kMaxRanks) return 2;
  /* From here on, one rank has made a communicator more than the others. */
  MPI_Comm own;
  if (rank == 0) MPI_Comm_dup(MPI_COMM_SELF, &own);
  on = backwards();
  for (int round = 0; round < kRounds; ++round) exchange(round);
  if (is_mode(argc, argv, "cycle")) {
    MPI_Irecv(buffer[0], 1, MPI_INT, size - 1 - (rank + 1) % size, tag_of(rank), on, &other);
    ready((rank + 1) % size, tag_of(rank));
    MPI_Wait(&other, &status);
  }
  if (rank != 0) {
    if (rank == 1) MPI_Send(buffer[1], 1, MPI_INT, 0, kUnmatchedTag, MPI_COMM_WORLD);
    ready(kNone, kNone);
    sleep(kLifetimeSeconds);
  }
  if (is_mode(argc, argv, "waitall")) wait_for_all();
  MPI_Irecv(buffer[1], 1, MPI_INT, 0, kUnmatchedTag, on, &other);
  const int is_wild = is_mode(argc, argv, "wildcard");
  awaits(is_wild ? MPI_ANY_SOURCE : draw(2, size - 1), is_wild ? MPI_ANY_TAG : tag_of(0));
  ready(kNone, kNone);
  MPI_Recv(buffer[0], 1, MPI_INT, is_wild ? MPI_ANY_SOURCE : draw(2, size - 1),
           is_wild ? MPI_ANY_TAG : tag_of(0), on, &status);
  MPI_Wait(&other, &status);
  MPI_Finalize();
  return 0;
}
