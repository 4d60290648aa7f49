/* Nothing is wrong. The job works until a file named "stop" appears, and then checks its result.
 *
 *   mpirun -n 4 busy steady|imbalanced [SEED]
 *
 * In "steady", a token goes round a ring, so any one look finds every rank in MPI_Recv, and no
 * register or stack slot counts the rounds. In "imbalanced", the others wait for the odd rank for
 * longer than a look takes, and some of them are one collective ahead.
 */
#include "hang/hang.h"

static long rounds, token;

static int pass_token(void) {
  const int next = (rank + 1) % size;
  if (rank == 0) {
    token = access("stop", F_OK) == 0 ? -token : token + 1;
    MPI_Send(&token, 1, MPI_LONG, next, 7, MPI_COMM_WORLD);
  }
  MPI_Recv(&token, 1, MPI_LONG, (rank + size - 1) % size, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (rank != 0) MPI_Send(&token, 1, MPI_LONG, next, 7, MPI_COMM_WORLD);
  return token > 0;
}

static int share_work(void) {
  const double until = MPI_Wtime() + 1.5;
  while (rank == odd_rank() && MPI_Wtime() < until) continue;
  const long one = 1;
  long sum = 0;
  MPI_Reduce(&one, &sum, 1, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) token = access("stop", F_OK) == 0 ? -token : token + sum / size;
  MPI_Bcast(&token, 1, MPI_LONG, 0, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
  return token > 0;
}

int main(int argc, char** argv) {
  start(argc, argv);
  ready(kNone, kNone);
  int (*const step)(void) = is_mode(argc, argv, "imbalanced") ? share_work : pass_token;
  while (step()) ++rounds;
  say("right=%d", rounds == -token);
  MPI_Finalize();
  return 0;
}
