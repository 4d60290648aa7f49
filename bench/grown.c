/* A rank that grows in one direction, and then crashes.
 *
 *   grown threads|locks|frames|blocks|libraries|requests|megabytes COUNT
 *
 * `libraries` opens ./0.so, ./1.so and so on.
 */
#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int count;
static pthread_mutex_t* locks;
static void* volatile kept;
static int* volatile nowhere;

static void start_thread(void* (*routine)(void*), void* argument, size_t stack) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack);
  pthread_t thread;
  if (pthread_create(&thread, &attributes, routine, argument) != 0) exit(1);
}

static void* rest(void* unused) {
  pause();
  return unused;
}

/* All the threads form one cycle. */
static void* take_two(void* first) {
  pthread_mutex_t* mine = first;
  pthread_mutex_lock(mine);
  sleep(3);
  pthread_mutex_lock(&locks[(mine - locks + 1) % count]);
  return NULL;
}

/* The two calls come in no order, so that the stack cannot be folded. */
static int descend(int depth) {
  if (depth == 0) return *nowhere;
  return rand() % 2 ? descend(depth - 1) + 1 : descend(depth - 1) * 3;
}

static void* descend_fully(void* unused) {
  descend(count);
  return unused;
}

static void free_the_last_twice(void) {
  signal(SIGABRT, SIG_DFL); /* Open MPI's handler would wait for malloc's lock. */
  for (int i = 0; i < count; ++i) kept = malloc(24);
  void* last = malloc(2000);
  kept = malloc(2000);
  free(last);
  kept = last;
  free(kept);
}

static void open_libraries(void) {
  for (int i = 0; i < count; ++i) {
    char path[32];
    snprintf(path, sizeof path, "./%d.so", i);
    if (dlopen(path, RTLD_NOW) == NULL) exit(1);
  }
}

static void wait_for_requests(void) {
  MPI_Request* requests = calloc(count, sizeof(MPI_Request));
  for (int i = 0; i < count; ++i) MPI_Irecv(NULL, 0, MPI_INT, 0, i, MPI_COMM_WORLD, &requests[i]);
  MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

static void* dump_core_soon(void* unused) {
  sleep(5);
  kill(getpid(), SIGXCPU);
  return unused;
}

int main(int argc, char** argv) {
  alarm(300);
  MPI_Init(&argc, &argv);
  const char* shape = argv[1];
  count = atoi(argv[2]);
  if (strcmp(shape, "threads") == 0) {
    for (int i = 0; i < count; ++i) start_thread(rest, NULL, 1 << 15);
  } else if (strcmp(shape, "locks") == 0) {
    locks = calloc(count, sizeof *locks);
    for (int i = 0; i < count; ++i) start_thread(take_two, &locks[i], 1 << 15);
    dump_core_soon(NULL);
    pause();
  } else if (strcmp(shape, "frames") == 0) {
    start_thread(descend_fully, NULL, (size_t)count * 128);
    pause();
  } else if (strcmp(shape, "blocks") == 0) {
    free_the_last_twice();
  } else if (strcmp(shape, "libraries") == 0) {
    open_libraries();
  } else if (strcmp(shape, "requests") == 0) {
    start_thread(dump_core_soon, NULL, 1 << 16);
    wait_for_requests();
  } else if (strcmp(shape, "megabytes") == 0) {
    kept = memset(malloc(count * 1000000UL), 1, count * 1000000UL);
  }
  return *nowhere;
}
