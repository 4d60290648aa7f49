/* One thread never leaves the loader's lock. The other sets handlers, forks, and gives up with
 * status 3, as a watchdog does. None of that needs the lock.
 *
 *   stuck_loader [LIBRARY]      opens the library first
 */
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/wait.h>

#include "truth.h"

static sem_t has_lock;

static int stay(struct dl_phdr_info* module, size_t size, void* data) {
  (void)module, (void)size, (void)data;
  sem_post(&has_lock);
  for (;;) pause();
  return 1;
}

static void* hold_lock(void* unused) {
  dl_iterate_phdr(stay, NULL);
  return unused;
}

static void handler(int number) { _exit(number); }

int main(int argc, char** argv) {
  if (argc > 1) require(dlopen(argv[1], RTLD_NOW));
  pthread_t thread;
  sem_init(&has_lock, 0, 0);
  pthread_create(&thread, NULL, hold_lock, NULL);
  sem_wait(&has_lock);
  sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handler}, NULL);
  signal(SIGABRT, handler);
  sigaltstack(NULL, &(stack_t){0});
  if (fork() == 0) {
    signal(SIGBUS, handler);
    execv("/bin/true", (char*[]){"true", NULL});
  }
  wait(NULL);
  _exit(3);
}
