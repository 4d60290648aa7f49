/* Nothing is wrong: it waits in calls that a debugger's stop would break off, and says if one was.
 *
 *   interruptible io_uring|aio|terminal     waits in one call, which never ends
 *   interruptible loop                      works, and waits briefly, until its input ends
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <termios.h>

#include "truth.h"

static void say(const char* text) { dprintf(STDOUT_FILENO, "%s\n", text); }

static int ready_if(int is_possible) {
  say(is_possible ? "ready" : "ready, but the kernel lacks this");
  return is_possible;
}

static void wait_in_io_uring(void) {
  struct io_uring_params parameters = {0};
  const long ring = syscall(SYS_io_uring_setup, 4, &parameters);
  if (ready_if(ring >= 0)) syscall(SYS_io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS, NULL, 0);
}

static void wait_for_aio(void) {
  aio_context_t context = 0;
  struct io_event event;
  if (ready_if(syscall(SYS_io_setup, 1, &context) == 0))
    syscall(SYS_io_getevents, context, 1, 1, &event, NULL);
}

/* It has one of the two bytes that it has asked for. */
static void read_terminal(void) {
  const int master = posix_openpt(O_RDWR | O_NOCTTY);
  const int terminal = unlockpt(master) == 0 ? open(ptsname(master), O_RDWR | O_NOCTTY) : -1;
  struct termios modes = {0};
  tcgetattr(terminal, &modes);
  cfmakeraw(&modes);
  modes.c_cc[VMIN] = 2;
  char bytes[2];
  if (ready_if(tcsetattr(terminal, TCSANOW, &modes) == 0 && write(master, "a", 1) == 1))
    syscall(SYS_read, terminal, bytes, sizeof bytes);
}

static int work_and_wait(void) {
  const int poller = epoll_create1(0);
  struct epoll_event event = {EPOLLIN, {NULL}};
  epoll_ctl(poller, EPOLL_CTL_ADD, STDIN_FILENO, &event);
  int interruptions = 0;
  say("ready");
  for (int events = 0; events <= 0; interruptions += events < 0 && errno == EINTR) {
    for (volatile int i = 0; i < 200000; ++i) continue;
    events = epoll_wait(poller, &event, 1, 1);
  }
  printf("interruptions=%d\n", interruptions);
  return 0;
}

int main(int argc, char** argv) {
  if (is_mode(argc, argv, "loop")) return work_and_wait();
  if (is_mode(argc, argv, "io_uring")) wait_in_io_uring();
  if (is_mode(argc, argv, "aio")) wait_for_aio();
  if (is_mode(argc, argv, "terminal")) read_terminal();
  say("the call has returned");
  return 1;
}
