/* What the hanging samples share. Each takes a mode and a seed, from which all ranks draw the same
 * odd rank and the same tags. Each rank prints what it is about to do, as "NAME=NUMBER ...". */
#pragma once

#include <mpi.h>
#include <stdarg.h>
#include <sys/prctl.h>

#include "truth.h"

enum { kLifetimeSeconds = 240, kLarge = 1 << 18, kNone = -9, kAny = -1 };

static int rank, size;
static volatile unsigned seed;
static int buffer[2][kLarge];

/* Neither inlined nor pure, so that the caller keeps no copy of an argument. */
__attribute__((noinline, unused)) static int draw(unsigned which, int below) {
  return (int)((seed + which * 7919U) * 2654435761U / 4096U % (unsigned)below);
}
static inline int odd_rank(void) { return draw(0, size); }
static inline int tag_of(int some_rank) { return 1 + draw(1, 30000) + some_rank; }

__attribute__((format(printf, 1, 2))) static inline void say(const char* format, ...) {
  char line[256];
  va_list values;
  va_start(values, format);
  int length = snprintf(line, sizeof line, "rank=%d pid=%d odd=%d ", rank, getpid(), odd_rank());
  length += vsnprintf(line + length, sizeof line - (size_t)length - 1, format, values);
  va_end(values);
  line[length++] = '\n';
  if (write(STDOUT_FILENO, line, (size_t)length) < 0) _exit(3);
}

/* The rank's last words before it blocks. The peer is a rank of MPI_COMM_WORLD. */
static inline void ready(int peer, int tag) { say("peer=%d tag=%d ready=1", peer, tag); }

static inline void start_with(int argc, char** argv, int thread_level) {
  int provided = 0;
  alarm(kLifetimeSeconds);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* Under Yama, only its ancestors could read it. */
  seed = argc > 2 ? (unsigned)atoi(argv[2]) : 1;
  MPI_Init_thread(&argc, &argv, thread_level, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Barrier(MPI_COMM_WORLD);
  (void)buffer;
}
static inline void start(int argc, char** argv) { start_with(argc, argv, MPI_THREAD_SINGLE); }

/* All ranks, numbered backwards: rank r is size - 1 - r there. */
static inline MPI_Comm backwards(void) {
  MPI_Comm communicator = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &communicator);
  return communicator;
}

static inline void reduce_on(MPI_Comm communicator) {
  MPI_Allreduce(buffer[0], buffer[1], 4, MPI_INT, MPI_SUM, communicator);
}
