/* Crashes whose stacks or pointers differ most between architectures.
 *
 *   odd_frames leaf         a function that saves nothing faults
 *   odd_frames alloca       its caller's frame has a size that only the run shows
 *   odd_frames handler      the program's handler of a fault aborts
 *   odd_frames clock        a timer's handler faults while the vDSO reads the clock
 *   odd_frames atomic       an atomic addition goes through a null pointer
 *   odd_frames binding      the stack runs out as the loader is asked to bind a function
 *   odd_frames no-execute   it calls code that it has written, and has not made executable
 *   odd_frames thread-local it frees a thread-local array
 *   odd_frames tagged-twice it frees a block twice, through a pointer with a tag if there can be
 * one odd_frames tagged-gone  it writes through such a pointer to memory that it has unmapped
 */
#include <alloca.h>
#include <signal.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>

#include "truth.h"

static __thread char own_row[256] __attribute__((aligned(16)));
__thread double own_step = 0.125;
long double wide_step = -2.5L;

static void* with_tag(void* pointer) {
#ifdef __aarch64__
  return opaque((void*)((uintptr_t)pointer | 0x2aULL << 56));
#else
  return opaque(pointer);
#endif
}

static __attribute__((noinline)) long leaf(const volatile long* cell) { return cell[1] + 1; }

static __attribute__((noinline)) long with_alloca(size_t bytes) {
  opaque(alloca(bytes));
  return leaf(opaque(NULL)) + 1;
}

static void give_up(int number) {
  (void)number;
  abort();
}

static void fault_if_in_vdso(int number, siginfo_t* info, void* context) {
  const mcontext_t* machine = &((ucontext_t*)context)->uc_mcontext;
#ifdef __aarch64__
  const uintptr_t pc = machine->pc;
#else
  const uintptr_t pc = (uintptr_t)machine->gregs[REG_RIP];
#endif
  if (pc - getauxval(AT_SYSINFO_EHDR) < 8192) opaque((void*)leaf(opaque(NULL)));
  (void)number, (void)info;
}

static __attribute__((noinline)) void read_clock_for_ever(void) {
  const struct sigaction action = {.sa_sigaction = fault_if_in_vdso, .sa_flags = SA_SIGINFO};
  const struct itimerval often = {{0, 2000}, {0, 2000}};
  sigaction(SIGALRM, &action, NULL);
  setitimer(ITIMER_REAL, &often, NULL);
  for (struct timespec now; clock_gettime(CLOCK_MONOTONIC, &now) == 0;) {
  }
}

static __attribute__((noinline)) int bind_far_below(size_t bytes) {
  char* volatile room = alloca(bytes);
  return getppid() + (room != NULL);
}

int main(int argc, char** argv) {
  if (is_mode(argc, argv, "handler")) signal(SIGSEGV, give_up);
  if (is_mode(argc, argv, "leaf") || is_mode(argc, argv, "handler")) return leaf(opaque(NULL)) > 0;
  if (is_mode(argc, argv, "alloca")) return with_alloca((size_t)argc * 100) > 0;
  if (is_mode(argc, argv, "clock")) read_clock_for_ever();
  if (is_mode(argc, argv, "atomic")) __atomic_fetch_add((int*)opaque(NULL), argc, __ATOMIC_SEQ_CST);
  if (is_mode(argc, argv, "binding")) return bind_far_below((size_t)argc << 29) + 1;
  if (is_mode(argc, argv, "no-execute")) {
    void* code = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    announce("address", code, NULL);
    return ((int (*)(void))code)() + 1;
  }
  if (is_mode(argc, argv, "thread-local")) {
    announce("pointer", own_row + 16, NULL);
    free(opaque(own_row + 16));
  }
  if (is_mode(argc, argv, "tagged-twice")) {
    void* block = malloc(2000);
    opaque(malloc(2000));
    announce("pointer", block, bound("malloc"));
    free(opaque(block));
    free(with_tag(block));
  }
  if (is_mode(argc, argv, "tagged-gone")) {
    char* page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    announce("address", page, NULL);
    munmap(page, 1);
    *(volatile char*)with_tag(page) = 1;
  }
  return 0;
}
