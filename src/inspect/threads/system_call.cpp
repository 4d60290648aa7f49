#include "inspect/threads/system_call.h"

#include <linux/futex.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/containers.h"
#include "inspect/threads/file_wait.h"
#include "process/argument_flow.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

// The first argument of these calls is a descriptor.
constexpr auto kOnDescriptor = std::to_array<std::string_view>(
    {"read",    "write",     "pread64",   "pwrite64",   "readv",   "writev", "preadv",
     "pwritev", "fsync",     "fdatasync", "flock",      "fcntl",   "ioctl",  "close",
     "accept",  "accept4",   "connect",   "recvfrom",   "recvmsg", "sendto", "sendmsg",
     "fstat",   "ftruncate", "fallocate", "getdents64", "sendfile"});

std::optional<int> child_named_by(const SystemCall& call) {
  const bool is_waitid = call.name == "waitid";
  const auto pid = static_cast<std::int32_t>(call.arguments[is_waitid ? 1 : 0].value_or(0));
  const bool is_pid =
      !is_waitid || static_cast<std::int32_t>(call.arguments[0].value_or(0)) == P_PID;
  return is_pid && pid > 0 ? std::optional(pid) : std::nullopt;
}

bool is_timespec(Memory& memory, std::optional<std::uint64_t> address) {
  constexpr std::uint64_t kNanosecondsInSecond = 1'000'000'000;
  const auto time = memory.read<std::array<std::uint64_t, 2>>(Address(address.value_or(0)));
  return time && (*time)[0] <= INT64_MAX && (*time)[1] < kNanosecondsInSecond;
}

// The kernel restarts only a sleep, poll and a futex's timed wait in this way, and leaves their
// arguments in the registers. Those tell them apart where one instruction makes many calls, as in
// syscall() and, from glibc 2.41, in every cancellation point.
std::string restarted_call(Memory& memory, const SystemCall& call) {
  constexpr std::uint64_t kMaxClock = 15;
  constexpr std::uint64_t kMaxPolled = 1U << 20U;
  const auto& [first, second, third, fourth] = call.arguments;
  const auto futex = futex_wait_in({"futex", call.arguments});
  if (futex && is_timespec(memory, fourth) &&
      memory.read<std::uint32_t>(futex->word) == futex->expected)
    return "futex";
  if (!first || !second || !third) return *call.name;
  if (*first <= kMaxClock && second == 0U && is_timespec(memory, third)) return "clock_nanosleep";
  const bool has_list = second == 0U || memory.mapping_at(Address(*first)) != nullptr;
  const bool is_poll =
      has_list && *second <= kMaxPolled && *third > 0 && *third <= INT32_MAX && fourth == 0U;
  return is_poll ? "poll" : *call.name;
}

}  // namespace

// A call that is to be restarted has its pc set back.
const Instruction* system_call_at(Code& code, Address pc) {
  for (const Address place : {pc, pc - code.architecture().system_call_length}) {
    const Instruction* instruction = code.at(place);
    if (instruction != nullptr && instruction->operation == Opcode::kSystemCall) return instruction;
  }
  return nullptr;
}

std::optional<SystemCall> system_call_of(Code& code, const ThreadState& thread) {
  const Architecture& architecture = code.architecture();
  const auto pc = thread.registers[architecture.program_counter];
  if (!pc || (!thread.system_call && !architecture.rewinds_system_calls)) return std::nullopt;
  SystemCall call;
  for (std::size_t i = 0; i < call.arguments.size(); ++i)
    call.arguments[i] = thread.registers[architecture.system_call_arguments[i]];
  std::optional<int> number = thread.system_call;
  if (!number) {
    const Instruction* instruction = system_call_at(code, Address(*pc));
    const auto held = thread.registers[architecture.system_call_number];
    if (instruction == nullptr || !held) return std::nullopt;
    number = static_cast<int>(*held);
    if (instruction->address != Address(*pc)) {
      const UnwoundStack stack = unwind(code, thread.registers);
      call.arguments[0] = stack.frames.empty() ? std::nullopt
                                               : replaced_system_call_argument(
                                                     code, stack.frames.front(), *instruction);
    }
  }
  call.name = architecture.system_call_name(*number);
  if (call.name != "restart_syscall") return call;
  const Instruction* instruction = system_call_at(code, Address(*pc));
  const auto original =
      instruction != nullptr ? system_call_number(code, *instruction) : std::nullopt;
  call.name = original ? architecture.system_call_name(*original)
                       : restarted_call(code.process().memory(), call);
  return call;
}

Wait describe_system_call(Process& process, int tid, const SystemCall& call) {
  Wait wait;
  wait.system_call = call.name;
  if (contains(kOnDescriptor, call.name) && call.arguments[0]) {
    const auto descriptor = static_cast<std::uint32_t>(*call.arguments[0]);
    if (!process.state().dumped_at) wait.file = procfs::open_file(tid, descriptor);
    constexpr std::array kStreams = {"standard input", "standard output", "standard error"};
    if (descriptor < kStreams.size())
      (wait.file ? wait.detail : wait.file.emplace()) = kStreams.at(descriptor);
    if (!wait.file) wait.file = fmt::format("descriptor {}", descriptor);
  }
  if (wait.is_for_child()) wait.child = child_named_by(call);
  const bool path_is_second =
      call.name == "openat" || call.name == "newfstatat" || call.name == "statx";
  if (path_is_second || call.name == "open" || call.name == "stat")
    wait.file =
        process.memory().string(Address(call.arguments[path_is_second ? 1 : 0].value_or(0)));
  if (wait.file) wait.on_file = find_file_wait(process, tid, call, *wait.file);
  if (wait.on_file && wait.on_file->kind == FileWait::Kind::kData)
    wait.on_file->is_standard_input = call.arguments[0] == STDIN_FILENO;
  return wait;
}

bool Futex::is_plain_lock() const {
  constexpr std::uint32_t kContended = 2;  // what its waiters expect its word to be
  return operation == FUTEX_WAIT && expected == kContended;
}

std::optional<Futex> futex_wait_in(const SystemCall& call) {
  const auto& [word, request, expected, timeout] = call.arguments;
  if (call.name != "futex" || !word || !request) return std::nullopt;
  constexpr std::uint32_t kLockPi2 = 13;  // Older headers lack it.
  constexpr auto kWaits = std::to_array<std::uint32_t>(
      {FUTEX_WAIT, FUTEX_WAIT_BITSET, FUTEX_LOCK_PI, kLockPi2, FUTEX_WAIT_REQUEUE_PI});
  const auto flags = static_cast<std::uint32_t>(*request);
  const std::uint32_t operation = flags & static_cast<std::uint32_t>(FUTEX_CMD_MASK);
  if (!contains(kWaits, operation)) return std::nullopt;
  return Futex{Address(*word), operation, static_cast<std::uint32_t>(expected.value_or(0)),
               (flags & FUTEX_PRIVATE_FLAG) != 0, timeout.value_or(0) != 0};
}

}  // namespace mpiwhy
