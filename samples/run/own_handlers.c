/* Nothing is wrong: it takes faults on purpose and handles them, as a JVM or a garbage collector
 * does. It prints what it can see of its own signals, which must be the same under `mpiwhy run`. */
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "truth.h"

static char* page;
static sigjmp_buf way_out;
static volatile int depth_in_handler;
static char* volatile place_of_handler;

#ifdef __aarch64__
#define VECTOR "v7"
#define CLEAR_VECTOR "movi d7, 0"
#define STORE_WITH_VECTOR_IN_USE "fmov d7, %0; strb wzr, [%1]; fmov %0, d7"
#else
#define VECTOR "xmm7"
#define CLEAR_VECTOR "pxor %%xmm7, %%xmm7"
#define STORE_WITH_VECTOR_IN_USE "movq %0, %%xmm7; movb $1, (%1); movq %%xmm7, %0"
#endif

static void unprotect(int number, siginfo_t* info, void* context) {
  volatile char roomy[1 << 20]; /* More than an alternate stack would hold. */
  void* frames[32];
  for (size_t i = 0; i < sizeof roomy; i += 512) roomy[i] = (char)number;
  place_of_handler = __builtin_dwarf_cfa();
  depth_in_handler = backtrace(frames, 32);
  if (info->si_addr != page || context == NULL) _exit(3);
  __asm__ volatile(CLEAR_VECTOR ::: VECTOR);
  mprotect(page, 4096, PROT_READ | PROT_WRITE);
}

static void jump_out(int number) { siglongjmp(way_out, number); }

static void show(const char* when) {
  struct sigaction action;
  sigaction(SIGSEGV, NULL, &action);
  printf("%s: default=%d flags=%#x\n", when, action.sa_handler == SIG_DFL,
         (unsigned)action.sa_flags & (SA_ONSTACK | SA_SIGINFO | SA_RESETHAND));
}

static void* fault_and_go_on(void* unused) {
  long kept = 12345;
  mprotect(page, 4096, PROT_NONE);
  __asm__ volatile(STORE_WITH_VECTOR_IN_USE : "+r"(kept) : "r"(page) : VECTOR, "memory");
  const long below = (char*)__builtin_dwarf_cfa() - place_of_handler;
  printf("went on: kept=%ld frames=%d on_own_stack=%d\n", kept, depth_in_handler,
         below > 0 && below < 65536);
  return unused;
}

int main(void) {
  page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  show("at the start");
  struct sigaction action = {.sa_sigaction = unprotect, .sa_flags = SA_SIGINFO};
  sigaction(SIGSEGV, &action, NULL);
  show("installed");
  fault_and_go_on(NULL);

  pthread_t thread;
  pthread_attr_t roomy;
  pthread_attr_init(&roomy);
  pthread_attr_setstacksize(&roomy, 4 << 20);
  pthread_create(&thread, &roomy, fault_and_go_on, NULL);
  pthread_join(thread, NULL);

  if (vfork() == 0) { /* As Python's subprocess does. */
    signal(SIGSEGV, SIG_DFL);
    _exit(0);
  }
  wait(NULL);
  printf("other children: %d\n", wait(NULL) != -1);
  fault_and_go_on(NULL);

  action = (struct sigaction){.sa_handler = jump_out, .sa_flags = SA_RESETHAND};
  sigaction(SIGSEGV, &action, NULL);
  if (sigsetjmp(way_out, 1) == 0) *(volatile int*)opaque(NULL) = 1;
  show("after one shot");
  printf("signal gives back the default: %d\n", signal(SIGSEGV, SIG_IGN) == SIG_DFL);
  return 0;
}
