// A test double for a rank that spins in an MPI that mpiwhy does not know.
//
//   mpirun -n 2 unread_runtime
#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>

namespace {
std::atomic<long> polls;
}

extern "C" [[gnu::noinline]] int MPI_Recv() {
  while (++polls != 0) continue;
  return 0;
}

int main() {
  alarm(240);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  const char* rank = std::getenv("OMPI_COMM_WORLD_RANK");
  std::printf("rank=%s pid=%d ready=1\n", rank != nullptr ? rank : "0", getpid());
  std::fflush(stdout);
  return MPI_Recv() + 1;
}
