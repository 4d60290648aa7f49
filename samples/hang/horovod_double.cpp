// A test double for a hung Horovod job. As there, a thread of the library's makes MPI calls without
// end, while the program spins for a tensor that rank 1 never submits.
//
//   mpirun -n 2 horovod_double
#include <mpi.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <thread>

namespace horovod {

std::atomic<bool> is_reduced;

[[gnu::noinline]] void BackgroundThreadLoop() {
  for (int ready = 0; ready == 0; usleep(1000))
    MPI_Allreduce(MPI_IN_PLACE, &ready, 1, MPI_INT, MPI_BAND, MPI_COMM_WORLD);
  is_reduced = true;
}

[[gnu::noinline]] void WaitAndClear() {
  while (!is_reduced) std::this_thread::yield();
}

}  // namespace horovod

int main(int argc, char** argv) {
  alarm(240);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  int level = 0;
  int rank = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  std::thread background(horovod::BackgroundThreadLoop);
  std::printf("rank=%d pid=%d ready=1\n", rank, getpid());
  std::fflush(stdout);
  if (rank == 1) pause();
  horovod::WaitAndClear();
  background.join();
  return MPI_Finalize();
}
