/* Hangs without MPI_Init, and so without MPI_COMM_WORLD. It needs MPI 4.
 *
 *   mpirun -n 3 sessions cycle     each rank receives from the next, in a backward numbering
 *   mpirun -n 3 sessions absent    the odd rank never joins in making the communicator
 *   mpirun -n 3 sessions tag       it does, but with another string tag
 */
#include "hang/hang.h"

int main(int argc, char** argv) {
  MPI_Session session;
  MPI_Group world;
  MPI_Group reversed;
  MPI_Comm on;
  MPI_Status status;
  alarm(kLifetimeSeconds);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  seed = argc > 2 ? (unsigned)atoi(argv[2]) : 1;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
  MPI_Group_rank(world, &rank);
  MPI_Group_size(world, &size);
  MPI_Comm_create_from_group(world, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &on);
  int range[1][3] = {{size - 1, 0, -1}};
  MPI_Group_range_incl(world, 1, range, &reversed);
  if (is_mode(argc, argv, "absent")) {
    ready(kNone, kNone);
    if (rank == odd_rank()) sleep(kLifetimeSeconds);
  }
  if (is_mode(argc, argv, "tag")) ready(kNone, kNone);
  const char* name = is_mode(argc, argv, "tag") && rank == odd_rank() ? "other" : "reversed";
  MPI_Comm_create_from_group(reversed, name, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &on);
  const int next = (rank + 1) % size;
  ready(next, tag_of(rank));
  MPI_Recv(buffer[0], 1, MPI_INT, size - 1 - next, tag_of(rank), on, &status);
  MPI_Session_finalize(&session);
  return 0;
}
