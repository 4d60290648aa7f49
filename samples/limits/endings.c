/* An MPI job in which the last rank ends in one of many ways, while the others wait for it.
 *
 *   endings MODE [FILE]
 */
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

#include "truth.h"

enum { kPiece = 4 << 20, kPage = 4096, kMaxPieces = 1 << 20 };

static __attribute__((noinline)) void give_up(int code) {
  MPI_Abort(MPI_COMM_WORLD, code);
  exit(99);
}

/* It checks no result, and never frees. */
static __attribute__((noinline)) void grow(size_t touched) {
  for (int i = 0; i < 1024; ++i) memset(opaque(malloc(kPiece)), 1, touched);
}

/* Pages that differ from their neighbours cannot be merged into one mapping. */
static __attribute__((noinline)) void map_pages(void) {
  for (int i = 0; i < kMaxPieces; ++i) {
    const int access = i % 2 == 0 ? PROT_READ : PROT_READ | PROT_WRITE;
    const volatile char* page = mmap(NULL, kPage, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED || i == 0) (void)*page;
  }
}

/* The file has a size, but no blocks until they are touched. */
static __attribute__((noinline)) void fill_segment(const char* path, size_t size, size_t mapped) {
  const int file = open(path, O_RDWR | O_CREAT, 0600);
  if (file < 0 || ftruncate(file, (off_t)size) != 0) exit(3);
  memset(opaque(mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)), 1, mapped);
}

static void* widen_grid(void* unused) {
  void* cells = malloc(1000);
  if (opaque(realloc(opaque(cells), 308080)) == NULL) give_up(1);
  return unused;
}

static void stay(int number) {
  (void)number;
  sleep(240);
  _exit(3);
}

static void end(const char* mode, const char* file) {
  if (strcmp(mode, "abort") == 0) give_up(42);
  if (strcmp(mode, "exit") == 0) exit(7);
  if (strcmp(mode, "null-and-stay") == 0) signal(SIGSEGV, stay);
  if (strncmp(mode, "null", 4) == 0) *(volatile int*)opaque(NULL) = 1;
  if (strcmp(mode, "leak") == 0) grow(1);
  if (strcmp(mode, "touch") == 0) grow(kPiece);
  if (strcmp(mode, "absurd") == 0)
    *(volatile char*)opaque(malloc((size_t)opaque((void*)-1) / 4)) = 1;
  if (strcmp(mode, "checked") == 0 && opaque(malloc((size_t)kPiece * 1024)) == NULL) give_up(1);
  if (strcmp(mode, "maps") == 0) map_pages();
  if (strcmp(mode, "segment") == 0) fill_segment(file, (size_t)kPiece * 16, (size_t)kPiece * 16);
  if (strcmp(mode, "short-file") == 0) fill_segment(file, kPage, kPiece);
  if (strcmp(mode, "kill") == 0) raise(SIGKILL);
  if (strcmp(mode, "realloc") == 0) {
    pthread_t thread;
    pthread_create(&thread, NULL, widen_grid, NULL);
    pthread_join(thread, NULL);
  }
}

int main(int argc, char** argv) {
  int rank = 0;
  int size = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Barrier(MPI_COMM_WORLD);
  dprintf(STDOUT_FILENO, "rank=%d pid=%d ready=1\n", rank, getpid());
  if (rank == size - 1 && argc > 1) end(argv[1], argv[2]);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  return is_mode(argc, argv, "status") ? 5 : 0;
}
