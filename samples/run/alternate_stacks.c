/* Nothing is wrong: its handlers ask for an alternate stack, with and without there being one. It
 * prints where they ran, which must be the same under `mpiwhy run`. */
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "truth.h"

enum { kStackSize = 4 << 20 };

static char own_stack[kStackSize];
static char* volatile place_of_handler;

static void small(int number) {
  (void)number;
  place_of_handler = __builtin_dwarf_cfa();
}

static void roomy(int number) {
  volatile char locals[1 << 20];
  for (size_t i = sizeof locals; i > 0; i -= 512) locals[i - 1] = (char)number;
  place_of_handler = __builtin_dwarf_cfa();
}

static void take(int number, void (*handler)(int), int flags) {
  const struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK | flags};
  struct sigaction after;
  sigaction(number, &action, NULL);
  raise(number);
  sigaction(number, NULL, &after);
  const long below = (char*)__builtin_dwarf_cfa() - place_of_handler;
  printf("signal %d: on_thread_stack=%d on_own_stack=%d kept=%d flags=%#x\n", number,
         below > 0 && below<65536, place_of_handler> own_stack &&
             place_of_handler < own_stack + kStackSize,
         after.sa_handler == handler,
         (unsigned)after.sa_flags & (SA_ONSTACK | SA_SIGINFO | SA_RESETHAND));
}

static void take_all(void) {
  stack_t present;
  sigaltstack(NULL, &present);
  printf("has a stack: %d\n", (present.ss_flags & SS_DISABLE) == 0);
  const int numbers[] = {SIGUSR1, SIGCHLD, SIGRTMIN + 1, SIGTERM, SIGSEGV};
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; ++i) {
    take(numbers[i], roomy, 0);
    take(numbers[i], roomy, (int)SA_RESETHAND);
  }
}

static void* without_with_and_without(void* unused) {
  const stack_t own = {own_stack, 0, kStackSize};
  const stack_t none = {NULL, SS_DISABLE, 0};
  take_all();
  sigaltstack(&own, NULL);
  take_all();
  sigaltstack(&none, NULL);
  take_all();
  return unused;
}

static void as_a_coroutine(void) { raise(SIGURG); }

/* As Go does, it asks the kernel itself, and keeps an alternate stack that it finds there. */
static void run_coroutine(void) {
  static char stack[65536];
  stack_t alternate;
  syscall(SYS_sigaltstack, NULL, &alternate);
  if ((alternate.ss_flags & SS_DISABLE) != 0) {
    alternate = (stack_t){own_stack, 0, kStackSize};
    syscall(SYS_sigaltstack, &alternate, NULL);
  }
  sigaction(SIGURG, &(struct sigaction){.sa_handler = small, .sa_flags = SA_ONSTACK}, NULL);
  ucontext_t caller;
  ucontext_t coroutine;
  getcontext(&coroutine);
  coroutine.uc_stack = (stack_t){stack, 0, sizeof stack};
  coroutine.uc_link = &caller;
  makecontext(&coroutine, as_a_coroutine, 0);
  swapcontext(&caller, &coroutine);
  printf("a coroutine's signal is on the alternate stack: %d\n",
         (size_t)(place_of_handler - (char*)alternate.ss_sp) < alternate.ss_size);
}

int main(void) {
  without_with_and_without(NULL);
  pthread_t thread;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackSize);
  pthread_create(&thread, &attributes, without_with_and_without, NULL);
  pthread_join(thread, NULL);
  run_coroutine();
  return 0;
}
