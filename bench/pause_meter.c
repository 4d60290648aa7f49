/* A rank that measures how long it is kept from running. On SIGUSR1 it prints the longest gap in
 * its own clock since the last time, in microseconds.
 *
 *   mpirun -n 1 pause_meter sleeps|spins
 */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static volatile sig_atomic_t is_asked;

static void ask(int number) { is_asked = number; }

int main(int argc, char** argv) {
  const int nap = argc > 1 && strcmp(argv[1], "sleeps") == 0 ? 500 : 0;
  alarm(300);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  MPI_Init(&argc, &argv);
  signal(SIGUSR1, ask);
  setlinebuf(stdout);
  printf("pid=%d ready=1\n", getpid());
  for (double longest = 0, before = MPI_Wtime();;) {
    if (nap != 0) usleep(nap);
    double now = MPI_Wtime();
    if (now - before > longest) longest = now - before;
    if (is_asked) {
      printf("gap %.0f\n", longest * 1e6 - nap);
      longest = is_asked = 0;
      now = MPI_Wtime();
    }
    before = now;
  }
}
