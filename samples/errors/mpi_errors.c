/* Calls that MPI refuses. Rank 1 makes the mistake, or meets it, while the others go on to a
 * barrier. The tests find each line by the name in its comment.
 *
 *   mpi_errors MODE
 */
#include <mpi.h>
#include <sys/mman.h>

#include "truth.h"

enum { kTag = 3, kSent = 120, kRoom = 100, kPage = 4096 };

static double cells[1000];
static double others[1000];

static void wrong_argument(const char* mode, int size) {
  const MPI_Comm world = MPI_COMM_WORLD;
  const unsigned side = 1300;
  MPI_Datatype column = MPI_DATATYPE_NULL;
  if (strcmp(mode, "overflow") == 0)
    MPI_Send(cells, (int)(side * side * side), MPI_CHAR, 0, kTag, world);          /* overflow */
  if (strcmp(mode, "negative") == 0) MPI_Send(cells, -2, MPI_INT, 0, kTag, world); /* negative */
  if (strcmp(mode, "rank") == 0) MPI_Send(cells, 1, MPI_INT, size, kTag, world);   /* rank */
  if (strcmp(mode, "tag") == 0) MPI_Send(cells, 1, MPI_INT, 0, -7, world);         /* tag */
  if (strcmp(mode, "root") == 0) MPI_Bcast(cells, 1, MPI_INT, size, world);        /* root */
  if (strcmp(mode, "null-comm") == 0) MPI_Comm_size(MPI_COMM_NULL, &size);         /* null-comm */
  if (strcmp(mode, "op") == 0)
    MPI_Allreduce(cells, others, 1, MPI_DOUBLE, MPI_BAND, world); /* op */
  if (strcmp(mode, "uncommitted") == 0) {
    MPI_Type_vector(4, 1, 4, MPI_DOUBLE, &column);
    MPI_Send(cells, 1, column, 0, kTag, world); /* uncommitted */
  }
  while (strcmp(mode, "communicators") == 0) {
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_SELF, &copy); /* communicators */
  }
  while (strcmp(mode, "requests") == 0) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(cells, 1, MPI_DOUBLE, 0, kTag, MPI_COMM_SELF, &request);
    MPI_Send(others, 1, MPI_DOUBLE, 0, kTag, MPI_COMM_SELF);
  }
}

/* A message that fits goes first, so that the wrong one must be told from it. */
static void truncate_message(int rank, int is_nonblocking) {
  const MPI_Comm world = MPI_COMM_WORLD;
  if (rank == 0) {
    MPI_Send(cells, 2 * kSent, MPI_DOUBLE, 1, kTag + 1, world);
    MPI_Send(cells, kSent, MPI_DOUBLE, 1, kTag, world); /* sender */
  }
  if (rank != 1) return;
  MPI_Recv(others, 2 * kSent, MPI_DOUBLE, 0, kTag + 1, world, MPI_STATUS_IGNORE);
  MPI_Request request = MPI_REQUEST_NULL;
  if (is_nonblocking) {
    MPI_Irecv(cells, kRoom, MPI_DOUBLE, MPI_ANY_SOURCE, kTag, world, &request); /* posted */
    MPI_Wait(&request, MPI_STATUS_IGNORE);                                      /* wait */
  } else {
    MPI_Recv(cells, kRoom, MPI_DOUBLE, 0, kTag, world, MPI_STATUS_IGNORE); /* truncated */
  }
}

static void gather_shares(int rank) {
  const int shares[2] = {kRoom, 1};
  const int places[2] = {0, kRoom};
  const int mine = rank == 0 ? kSent : 1;
  MPI_Gatherv(cells, mine, MPI_DOUBLE, others, shares, places, MPI_DOUBLE, 1, MPI_COMM_WORLD);
}

static void gather_into_two_pages(void) {
  char* pages = mmap(NULL, 3 * (size_t)kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(pages, 2 * (size_t)kPage, PROT_READ | PROT_WRITE);
  static char sent[3 * kPage];
  MPI_Gather(sent, 3 * kPage, MPI_CHAR, pages, 3 * kPage, MPI_CHAR, 0, MPI_COMM_SELF); /* overrun */
}

/* A program may handle an error itself, and print words like MPI's own. */
static void handle_error(void) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  if (MPI_Send(cells, -1, MPI_INT, 0, kTag, MPI_COMM_WORLD) != MPI_SUCCESS)
    fprintf(stderr, "Fatal error in MPI_Send: going on without it\n");
}

int main(int argc, char** argv) {
  int rank = 0;
  int size = 0;
  if (is_mode(argc, argv, "early")) MPI_Comm_rank(MPI_COMM_WORLD, &rank); /* early */
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1 && argc > 1) wrong_argument(argv[1], size);
  if (is_mode(argc, argv, "alone"))
    MPI_Send(cells, 1, MPI_INT, 5, kTag, MPI_COMM_WORLD); /* alone */
  if (is_mode(argc, argv, "truncated") || is_mode(argc, argv, "wait"))
    truncate_message(rank, is_mode(argc, argv, "wait"));
  if (is_mode(argc, argv, "bcast"))
    MPI_Bcast(cells, rank == 1 ? kRoom : kSent, MPI_DOUBLE, 0, MPI_COMM_WORLD); /* bcast */
  if (is_mode(argc, argv, "gatherv")) gather_shares(rank);
  if (rank == 1 && is_mode(argc, argv, "overrun")) gather_into_two_pages();
  if (rank == 1 && is_mode(argc, argv, "handled")) handle_error();
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  if (rank == 1 && is_mode(argc, argv, "late")) MPI_Barrier(MPI_COMM_WORLD); /* late */
  return 0;
}
