/* Rank 1 takes memory at every step: mpirun -n 2 leaks lost|kept|datatypes|requests [slowly|STEPS].
 * With "kept" the program still points to its blocks. With "slowly" it stays below 400 MB, and ends
 * after four minutes; without STEPS it runs until it meets a limit. */
#include <mpi.h>
#include <sys/mman.h>

#include "truth.h"

enum { kBlockBytes = 200000, kSlowSteps = 2000, kMaxSteps = 5000000 };

static void** kept;

static void take(int is_kept) {
  void** block = malloc(kBlockBytes); /* leak */
  memset(block, 0, kBlockBytes);
  *block = kept;
  if (is_kept) kept = block;
}

static void make_datatype(int with_request) {
  MPI_Datatype column = MPI_DATATYPE_NULL;
  MPI_Type_vector(8, 1, 8, MPI_DOUBLE, &column); /* datatype */
  MPI_Type_commit(&column);
  MPI_Request request = MPI_REQUEST_NULL;
  if (with_request) MPI_Send_init(&kept, 0, column, 0, 0, MPI_COMM_WORLD, &request);
}

/* MPI keeps stale pointers into the plugins that it has unloaded. A block that came to lie there
 * would count as reachable. */
static void fill_gaps_in_address_space(void) {
  for (int i = 0; i < 256; ++i)
    opaque(mmap(NULL, kBlockBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

int main(int argc, char** argv) {
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int is_slow = is_mode(argc - 1, argv + 1, "slowly");
  const int steps = is_slow ? kSlowSteps : argc > 2 ? atoi(argv[2]) : kMaxSteps;
  alarm(240);
  if (is_slow) fill_gaps_in_address_space();
  for (int step = 0; step < steps; ++step) {
    if (rank == 1 && (is_mode(argc, argv, "datatypes") || is_mode(argc, argv, "requests"))) {
      make_datatype(is_mode(argc, argv, "requests"));
    } else if (rank == 1) {
      take(is_mode(argc, argv, "kept"));
    }
    if (!is_slow) continue;
    if (step == 100) dprintf(STDOUT_FILENO, "rank=%d pid=%d ready=1\n", rank, getpid());
    usleep(10000);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  /* Rank 0 stays out of MPI_Finalize while rank 1 is bound to die. */
  if (is_slow || argc == 2) pause();
  return MPI_Finalize();
}
