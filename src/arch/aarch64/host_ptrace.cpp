// Before a thread stops, the kernel forgets which system call it was in. It sets the thread back to
// the start of a call that is to be restarted, and leaves it after any other.
#include "arch/host_ptrace.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include <algorithm>

#include "arch/aarch64/encoding.h"
#include "arch/aarch64/registers.h"
#include "base/file.h"
#include "base/text.h"

namespace mpiwhy {
namespace {

using aarch64::kInstructionSize;

template <typename T>
bool transfer_note(__ptrace_request request, int tid, long note, T& value) {
  iovec place{&value, sizeof value};
  return ptrace(request, tid, note, &place) == 0;
}

bool is_system_call(int tid, std::uint64_t address) {
  constexpr std::uint32_t kSupervisorCall = 0xd4000001;
  const std::uint64_t offset = address % kWordSize;
  const std::uint64_t word = ptrace(PTRACE_PEEKTEXT, tid, address - offset, nullptr);
  return static_cast<std::uint32_t>(word >> 8 * offset) == kSupervisorCall;
}

// A handler that has just returned has put the registers back, and made the latest system call
// itself. Its frame, with sp and pc side by side, is still below the stack pointer.
bool has_left_handler(int tid, const user_regs_struct& user) {
  std::array<std::uint64_t, 2 * kPageSize / kWordSize> words{};
  const std::array<std::uint64_t, 2> saved = {user.sp, user.pc};
  const iovec local{words.data(), sizeof words};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the address is the target's
  const iovec remote{reinterpret_cast<void*>(user.sp - sizeof words), sizeof words};
  return process_vm_readv(tid, &local, 1, &remote, 1, 0) > 0 &&
         std::search(words.begin(), words.end(), saved.begin(), saved.end()) != words.end();
}

// The result has overwritten it. Only /proc shows the kernel's copy, and only during a call. If we
// are killed here, the number is left set, which means nothing until the next call replaces it.
std::optional<std::uint64_t> original_first_argument(int tid, int number) {
  if (!transfer_note(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, number)) return std::nullopt;
  const std::string line = read_whole_file(fmt::format("/proc/{}/syscall", tid)).value_or("");
  int none = -1;
  transfer_note(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, none);
  const auto fields = split(line, " ");
  return fields.size() > 3 && parse_int(fields[0]) == number ? parse_number(fields[1], 16)
                                                             : std::nullopt;
}

}  // namespace

std::optional<RegisterSet> read_stopped_thread(int tid) {
  user_regs_struct user{};
  if (!transfer_note(PTRACE_GETREGSET, tid, NT_PRSTATUS, user)) return std::nullopt;
  auto set = host_architecture().parse_register_set(bytes_of(user));
  if (Address pointer;
      transfer_note(PTRACE_GETREGSET, tid, NT_ARM_TLS, pointer) && !pointer.is_null())
    set->thread_pointer = pointer;
  if (is_system_call(tid, user.pc)) set->system_call = static_cast<int>(user.regs[aarch64::kX8]);
  return set;
}

void repeat_interrupted_call(int tid, RegisterSet& set) {
  user_regs_struct user{};
  if (!transfer_note(PTRACE_GETREGSET, tid, NT_PRSTATUS, user) ||
      !is_system_call(tid, user.pc - kInstructionSize) || has_left_handler(tid, user))
    return;
  const auto argument = original_first_argument(tid, static_cast<int>(user.regs[aarch64::kX8]));
  if (!argument) return;
  user.regs[0] = *argument;
  user.pc -= kInstructionSize;
  transfer_note(PTRACE_SETREGSET, tid, NT_PRSTATUS, user);
  set = read_stopped_thread(tid).value_or(set);
}

}  // namespace mpiwhy
