/* One thread for each kind of wait, named after it. Nothing is deadlocked: the main thread holds
 * the locks, and reads its input. It needs no MPI.
 *
 *   every_wait
 */
#include <link.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <time.h>

#include "truth.h"

static pthread_mutex_t grid_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t work_came = PTHREAD_COND_INITIALIZER;
static pthread_cond_t results_came = PTHREAD_COND_INITIALIZER;
static pthread_once_t set_up = PTHREAD_ONCE_INIT;
static pthread_barrier_t all_here;
static pthread_t main_thread;
static sem_t slots;
static void* block;

static void sleep_for_ever(void) { pause(); }

static void* wait_for(void* kind) {
  const struct timespec later = {time(NULL) + 1000, 0};
  pthread_setname_np(pthread_self(), kind);
  if (strcmp(kind, "mutex") == 0) pthread_mutex_lock(&grid_lock);
  if (strcmp(kind, "timed") == 0) pthread_mutex_timedlock(&grid_lock, &later);
  if (strcmp(kind, "rwlock") == 0) pthread_rwlock_rdlock(&table_lock);
  if (strcmp(kind, "join") == 0) pthread_join(main_thread, NULL);
  if (strcmp(kind, "barrier") == 0) pthread_barrier_wait(&all_here);
  if (strncmp(kind, "once", 4) == 0) pthread_once(&set_up, sleep_for_ever);
  if (strcmp(kind, "semaphore") == 0) sem_wait(&slots);
  if (strcmp(kind, "file") == 0) fputs("never", stdout);
  if (strcmp(kind, "loader") == 0) dl_iterate_phdr(NULL, NULL);
  if (strcmp(kind, "arena") == 0) free(block);
  if (strcmp(kind, "condition") == 0) {
    pthread_mutex_lock(&queue_lock);
    pthread_cond_wait(&work_came, &queue_lock);
  }
  if (strcmp(kind, "timed-condition") == 0) {
    pthread_mutex_lock(&queue_lock);
    for (;;) pthread_cond_timedwait(&results_came, &queue_lock, &later);
  }
  if (strcmp(kind, "poll") == 0) poll(NULL, 0, 1000000);
  if (strcmp(kind, "sleep") == 0) sleep(1000);
  return NULL;
}

static void start_waiter(char* kind) {
  pthread_t thread;
  pthread_create(&thread, NULL, wait_for, kind);
  usleep(20000);
}

static pthread_barrier_t arena_is_locked;

static void* free_when_locked(void* kind) {
  pthread_barrier_wait(&arena_is_locked);
  return wait_for(kind);
}

/* malloc_stats writes to stderr while it holds the arena's lock. */
static ssize_t write_slowly(void* cookie, const char* text, size_t length) {
  (void)cookie, (void)text, (void)length;
  pthread_barrier_wait(&arena_is_locked);
  announce("mutex", &grid_lock, NULL);
  announce("rwlock", &table_lock, NULL);
  announce("condition", &work_came, NULL);
  announce("timed-condition", &results_came, NULL);
  announce("barrier", &all_here, NULL);
  announce("once", &set_up, NULL);
  announce("semaphore", &slots, NULL);
  usleep(50000);
  announce("ready", NULL, NULL);
  char input = 0;
  _exit(read(STDIN_FILENO, &input, 1) < 0);
}

static int under_loader_lock(struct dl_phdr_info* info, size_t bytes, void* unused) {
  (void)info, (void)bytes, (void)unused;
  start_waiter("loader");
  stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_slowly});
  setvbuf(stderr, NULL, _IONBF, 0);
  malloc_stats();
  return 1;
}

int main(void) {
  static char* const kinds[] = {"mutex",           "timed",     "rwlock",      "condition", "join",
                                "barrier",         "semaphore", "once-runner", "once",      "file",
                                "timed-condition", "poll",      "sleep"};
  pthread_t freer;
  alarm(240);
  main_thread = pthread_self();
  block = opaque(malloc(5000));
  pthread_barrier_init(&all_here, NULL, 3);
  pthread_barrier_init(&arena_is_locked, NULL, 2);
  sem_init(&slots, 0, 0);
  pthread_mutex_lock(&grid_lock);
  pthread_rwlock_wrlock(&table_lock);
  flockfile(stdout);
  for (size_t i = 0; i < sizeof kinds / sizeof *kinds; ++i) start_waiter(kinds[i]);
  pthread_cond_signal(&results_came); /* Its waiter then sleeps on its other futex. */
  pthread_create(&freer, NULL, free_when_locked, "arena");
  return dl_iterate_phdr(under_loader_lock, NULL);
}
