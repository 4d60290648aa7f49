/* Nothing is wrong. It prints addresses of several kinds for `mpiwhy alloc --address`, and waits
 * for its input to end. With "epoll" it waits in a call that any debugger's stop would interrupt.
 *
 *   healthy [epoll]
 */
#include <pthread.h>
#include <sys/epoll.h>

#include "truth.h"

static char table[64];
static __thread long counter;

static void* on_thread(void* unused) {
  announce("thread-block", malloc(300), bound("malloc"));
  return unused;
}

int main(int argc, char** argv) {
  char local[64] = {0};
  pthread_t thread;
  pthread_create(&thread, NULL, on_thread, NULL);
  pthread_join(thread, NULL);
  char* block = calloc(1, 256);
  char* large = calloc(1, 3 << 20);
  announce("block", block, bound("malloc"));
  announce("middle", block + 40, bound("malloc"));
  announce("large", large, bound("malloc"));
  announce("middle-of-large", large + (1 << 20) + 8, bound("malloc"));
  announce("stack", local, NULL);
  announce("static", table, NULL);
  announce("tls", &counter, NULL);
  announce("ready", NULL, NULL);
  if (!is_mode(argc, argv, "epoll")) return read(STDIN_FILENO, local, 1) < 0;

  const int poller = epoll_create1(0);
  struct epoll_event event = {EPOLLIN, {NULL}};
  epoll_ctl(poller, EPOLL_CTL_ADD, STDIN_FILENO, &event);
  return epoll_wait(poller, &event, 1, -1) < 0;
}
