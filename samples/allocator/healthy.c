/* Nothing is wrong. It prints addresses of several kinds for `mpiwhy alloc --address`, and waits
 * for its input to end.
 *
 *   healthy epoll      waits in a call that any debugger's stop would interrupt
 *   healthy fragile    has a thread in each other kind of such a call, and fails if one returns
 *   healthy vast       also has a block of 100 MB
 */
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "truth.h"

static char table[64];
static __thread long counter;

static void* on_thread(void* unused) {
  announce("thread-block", malloc(300), bound("malloc"));
  return unused;
}

static void* wait_in(void* call) {
  static char bytes[1 << 20];
  const struct timeval limit = {1000, 0};
  int ends[2];
  sigset_t none;
  sigemptyset(&none);
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  if (strcmp(call, "sigtimedwait") == 0) sigtimedwait(&none, NULL, &(struct timespec){1000, 0});
  if (strcmp(call, "recv") == 0) recv(ends[0], bytes, 1, 0);
  if (strcmp(call, "read") == 0 && read(ends[0], bytes, 1) < 0) _exit(1);
  if (strcmp(call, "write") == 0 && write(ends[0], bytes, sizeof bytes) < 0) _exit(1);
  _exit(1);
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
  if (is_mode(argc, argv, "vast")) announce("vast", calloc(100, 1000000), bound("malloc"));
  char* const calls[] = {"sigtimedwait", "recv", "read", "write"};
  for (int i = 0; i < 4 && is_mode(argc, argv, "fragile"); ++i)
    pthread_create(&thread, NULL, wait_in, calls[i]);
  announce("ready", NULL, NULL);
  if (!is_mode(argc, argv, "epoll")) return read(STDIN_FILENO, local, 1) < 0;

  const int poller = epoll_create1(0);
  struct epoll_event event = {EPOLLIN, {NULL}};
  epoll_ctl(poller, EPOLL_CTL_ADD, STDIN_FILENO, &event);
  return epoll_wait(poller, &event, 1, -1) < 0;
}
