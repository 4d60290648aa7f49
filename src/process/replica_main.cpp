// The replica: a program without libc that takes on a copy of a target's memory, page by page, and
// calls functions in it. It runs under the target's thread pointer, so it must never use TLS.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>

#include "process/replica_protocol.h"

namespace mpiwhy::replica_protocol {

using Word = std::uint64_t;

// These are in the host's replica_stubs.cpp, under arch/.
extern "C" {
std::int64_t set_thread_pointer(Word address);
std::int64_t system_call(Word number, Word a = 0, Word b = 0, Word c = 0, Word d = 0, Word e = 0);
void return_from_signal();
void publish_code(Word start, Word end);  // lets the processor fetch what was just written there
}

namespace {

constexpr Word kHasRestorer = 0x04000000;  // SA_RESTORER
constexpr Word kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
constexpr Word kProcessorSeconds = 5;
constexpr Word kMaxData = 512ULL << 20U;

Word page_size = 0;

Word word_of(const void* pointer) { return reinterpret_cast<Word>(pointer); }

[[noreturn]] void leave() {
  system_call(SYS_exit_group);
  __builtin_trap();
}

void transfer(Word call, Word address, Word size) {
  for (Word done = 0; done < size;) {
    const std::int64_t count = system_call(call, 0, address + done, size - done);
    if (count <= 0) leave();
    done += count;
  }
}

template <typename T>
T receive() {
  T value{};
  transfer(SYS_read, word_of(&value), sizeof value);
  return value;
}

void report(Event event, Word value) {
  const Report message{event, value};
  transfer(SYS_write, word_of(&message), sizeof message);
}

void require(std::int64_t result) {
  if (result >= 0) return;
  report(Event::kSetupFailed, -result);
  leave();
}

void on_signal(int number, siginfo_t* info, void* /*context*/) {
  if (number == SIGSEGV) {
    // If the engine has no such page, it ends us in place of an answer.
    const Word page = word_of(info->si_addr) & ~(page_size - 1);
    report(Event::kNeedsPage, page);
    require(system_call(SYS_mprotect, page, page_size, PROT_READ | PROT_WRITE | PROT_EXEC));
    transfer(SYS_read, page, page_size);
    publish_code(page, page + page_size);
    return;
  }
  if (number == SIGSYS) {
    report(Event::kSystemCall, info->si_syscall);
  } else {
    report(Event::kSignal, number);
  }
  leave();
}

void handle_signals() {
  struct KernelAction {
    void (*handler)(int, siginfo_t*, void*);
    Word flags;
    void (*restorer)();
    Word mask;
  };
  // A stack of its own, so that the red zone and the stack of the called code do not matter.
  static std::array<char, 65536> signal_stack;
  const stack_t stack{signal_stack.data(), 0, signal_stack.size()};
  require(system_call(SYS_sigaltstack, word_of(&stack)));
  const KernelAction action{on_signal, SA_SIGINFO | SA_ONSTACK | kHasRestorer, return_from_signal,
                            0};
  for (const int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS}) {
    require(system_call(SYS_rt_sigaction, number, word_of(&action), 0, sizeof action.mask));
  }
}

// A limit that is lower already cannot be raised, and is good enough.
void limit(Word resource, Word most) {
  const rlimit bounds{most, most};
  system_call(SYS_setrlimit, resource, word_of(&bounds));
}

std::int64_t change_user(Word uid, Word gid) {
  system_call(SYS_setgroups);  // A user namespace may forbid this one alone.
  const std::int64_t result = system_call(SYS_setresgid, gid, gid, gid);
  return result < 0 ? result : system_call(SYS_setresuid, uid, uid, uid);
}

// Nothing is ever freed. The target's code would not expect a null result.
Word allocate(Word size) {
  constexpr Word kAlignment = 16;
  constexpr Word kGrowth = 4ULL << 20U;
  static Word next = 0;
  static Word left = 0;
  if (size > kMaxData) leave();
  size = (size + kAlignment) & ~(kAlignment - 1);
  if (size > left) {
    left = size + kGrowth;
    const std::int64_t start = system_call(SYS_mmap, 0, left, PROT_READ | PROT_WRITE, kAnonymous);
    require(start);
    next = start;
  }
  left -= size;
  next += size;
  return next - size;
}

void set_up() {
  const auto setup = receive<Setup>();
  page_size = setup.page_size;
  if (setup.uid != 0) {
    const std::int64_t result = change_user(setup.uid, setup.gid);
    if (setup.may_stay_root == 0) require(result);
  }
  // A change of user clears this.
  require(system_call(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL));
  limit(RLIMIT_CORE, 0);
  limit(RLIMIT_CPU, kProcessorSeconds);
  limit(RLIMIT_DATA, kMaxData);
  handle_signals();

  static std::array<sock_filter, kMaxFilterLength> filter;
  if (setup.filter_length > filter.size()) leave();
  transfer(SYS_read, word_of(filter.data()), setup.filter_length * sizeof(sock_filter));

  // The target's ranges are reserved, so that a new mapping cannot take a page's place.
  require(system_call(SYS_munmap, kOwnEnd, setup.address_space_end - kOwnEnd));
  require(
      system_call(SYS_mmap, kScratch, page_size, PROT_READ | PROT_WRITE, kAnonymous | MAP_FIXED));
  // NOLINTNEXTLINE(performance-no-int-to-ptr,clang-analyzer-core.FixedAddressDereference)
  *reinterpret_cast<volatile Word*>(kAllocator) = reinterpret_cast<Word>(&allocate);
  for (Word i = 0; i < setup.range_count; ++i) {
    const auto range = receive<AddressRange>();
    require(system_call(SYS_mmap, range.start, range.size, PROT_NONE, kAnonymous | MAP_FIXED));
  }
  require(set_thread_pointer(setup.thread_pointer));

  const sock_fprog program{static_cast<std::uint16_t>(setup.filter_length), filter.data()};
  require(system_call(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1));
  require(system_call(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, word_of(&program)));
}

// NOLINTBEGIN(performance-no-int-to-ptr): the addresses are the target's
Word perform(const Call& call) {
  const Word* given = call.arguments;
  // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it cannot see receive() fill them in
  if (call.function == 0) return *reinterpret_cast<const Word*>(given[0]);
  if (call.function == kCopy) {
    if (system_call(SYS_mprotect, given[0] & ~(page_size - 1), page_size,
                    PROT_READ | PROT_WRITE | PROT_EXEC) < 0)
      return 0;
    for (Word i = 0; i < given[1]; ++i)
      // NOLINTNEXTLINE(clang-analyzer-core.FixedAddressDereference): we have mapped it there
      reinterpret_cast<volatile char*>(kScratch)[i] = reinterpret_cast<const char*>(given[0])[i];
    return 1;
  }
  using Function = Word (*)(Word, Word, Word, Word, Word, Word, Word, Word);
  return reinterpret_cast<Function>(call.function)(given[0], given[1], given[2], given[3], given[4],
                                                   given[5], given[6], given[7]);
}
// NOLINTEND(performance-no-int-to-ptr)

}  // namespace

extern "C" [[noreturn, gnu::used]] void replica_main() {
  set_up();
  report(Event::kReady, 0);
  while (true) {
    const auto call = receive<Call>();
    transfer(SYS_read, kScratch, kScratchSize);
    report(Event::kReturned, perform(call));
    transfer(SYS_write, kScratch, kScratchSize);
  }
}

}  // namespace mpiwhy::replica_protocol
