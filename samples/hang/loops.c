/* Nothing is wrong. Each loop keeps its state in globals, or on the heap, so that every round has
 * the same stack and registers. It ends when a file named "stop" appears, or after SECONDS.
 *
 *   mpirun -n 2 loops MODE globals|heap [SECONDS [MILLISECONDS]]
 *
 * MODE is one of `modes` below. Rank 0 sleeps for MILLISECONDS in each round.
 */
#include <pthread.h>

#include "hang/hang.h"

#define WORLD MPI_COMM_WORLD
#define STEP __attribute__((noinline)) static void

enum { kRoundsBetweenChecks = 20, kBlock = 20000 };

static struct State {
  long rounds, sent, received, wrong;
  int in_batch, is_done, flag, laps[2];
  MPI_Request requests[2];
  double block[kBlock];
} in_globals, *state = &in_globals;

static MPI_Win window;
static int nap;

static int partner(void) { return (rank ^ 1) < size ? rank ^ 1 : MPI_PROC_NULL; }

static void receive_token(void) {
  MPI_Recv(&state->received, 1, MPI_LONG, partner(), 0, WORLD, MPI_STATUS_IGNORE);
}

STEP ping_pong(void) {
  if (rank % 2 != 0) receive_token();
  MPI_Send(&state->rounds, 1, MPI_LONG, partner(), 0, WORLD);
  if (rank % 2 == 0) receive_token();
  state->wrong += partner() != MPI_PROC_NULL && state->received != state->rounds;
}

STEP synchronous(void) {
  if (rank % 2 != 0) receive_token();
  MPI_Ssend(&state->sent, 1, MPI_LONG, partner(), 0, WORLD);
  if (rank % 2 == 0) receive_token();
}

STEP probe(void) {
  if (rank % 2 == 0) MPI_Send(&state->sent, 1, MPI_LONG, partner(), 0, WORLD);
  MPI_Probe(partner(), 0, WORLD, MPI_STATUS_IGNORE);
  receive_token();
  if (rank % 2 != 0) MPI_Send(&state->sent, 1, MPI_LONG, partner(), 0, WORLD);
}

STEP collectives(void) {
  MPI_Barrier(WORLD);
  MPI_Allreduce(&state->rounds, &state->received, 1, MPI_LONG, MPI_SUM, WORLD);
  state->wrong += state->received != state->rounds * size;
}

STEP stream(void) {
  if (rank % 2 != 0) MPI_Send(state->block, kBlock, MPI_DOUBLE, partner(), 0, WORLD);
  if (rank % 2 == 0)
    MPI_Recv(state->block, kBlock, MPI_DOUBLE, partner(), 0, WORLD, MPI_STATUS_IGNORE);
}

STEP poll(void) {
  MPI_Irecv(&state->received, 1, MPI_LONG, partner(), 0, WORLD, &state->requests[0]);
  MPI_Isend(&state->sent, 1, MPI_LONG, partner(), 0, WORLD, &state->requests[1]);
  MPI_Wait(&state->requests[1], MPI_STATUS_IGNORE);
  do MPI_Test(&state->requests[0], &state->flag, MPI_STATUS_IGNORE);
  while (!state->flag);
}

STEP fence(void) {
  MPI_Put(&state->sent, 1, MPI_LONG, (rank + 1) % size, 0, 1, MPI_LONG, window);
  MPI_Win_fence(0, window);
}

static void* exchange_on_tag(void* laps) {
  const int tag = (int)((int*)laps - state->laps);
  for (state->laps[tag] = 0; state->laps[tag] < 20; ++state->laps[tag]) {
    if (rank % 2 == tag) MPI_Ssend(NULL, 0, MPI_INT, partner(), tag + 1, WORLD);
    MPI_Recv(NULL, 0, MPI_INT, partner(), tag + 1, WORLD, MPI_STATUS_IGNORE);
    if (rank % 2 != tag) MPI_Ssend(NULL, 0, MPI_INT, partner(), tag + 1, WORLD);
  }
  return NULL;
}

STEP threads(void) {
  pthread_t both[2];
  for (int i = 0; i < 2; ++i) pthread_create(&both[i], NULL, exchange_on_tag, &state->laps[i]);
  for (int i = 0; i < 2; ++i) pthread_join(both[i], NULL);
}

static const struct {
  const char* name;
  void (*step)(void);
} modes[] = {{"ping-pong", ping_pong}, {"synchronous", synchronous},
             {"probe", probe},         {"collectives", collectives},
             {"stream", stream},       {"poll", poll},
             {"fence", fence},         {"threads", threads}};

static void (*step)(void);
static double end;

int main(int argc, char** argv) {
  for (size_t i = 0; i < sizeof modes / sizeof *modes; ++i) {
    if (is_mode(argc, argv, modes[i].name)) step = modes[i].step;
  }
  if (step == NULL || argc < 3) return 2;
  start_with(argc, argv, step == threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
  if (strcmp(argv[2], "heap") == 0) state = calloc(1, sizeof *state);
  end = MPI_Wtime() + (argc > 3 ? atof(argv[3]) : kLifetimeSeconds);
  nap = argc > 4 ? atoi(argv[4]) : 0;
  if (step == fence) {
    void* base = NULL;
    MPI_Win_allocate(sizeof(long), sizeof(long), MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Win_fence(0, window);
  }
  ready(kNone, kNone);
  while (!state->is_done) {
    const int batch = step == threads ? 1 : nap != 0 ? 4 : kRoundsBetweenChecks;
    for (state->in_batch = 0; state->in_batch < batch; ++state->in_batch, ++state->rounds) {
      if (rank == 0 && nap != 0) usleep(1000U * (unsigned)nap);
      step();
    }
    state->is_done = rank == 0 && (access("stop", F_OK) == 0 || MPI_Wtime() > end);
    MPI_Bcast(&state->is_done, 1, MPI_INT, 0, WORLD);
  }
  say("right=%d", state->wrong == 0);
  if (step == fence) MPI_Win_free(&window);
  /* Over UCX's TCP, MPICH 4.0 can hang in MPI_Finalize if a rank enters it while the other is still
   * in its last call. */
  usleep(100000);
  MPI_Finalize();
  return 0;
}
