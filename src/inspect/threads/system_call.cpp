#include "inspect/threads/system_call.h"

#include <array>

#include "base/containers.h"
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

}  // namespace

std::optional<SystemCall> system_call_of(Code& code, const ThreadState& thread) {
  const Architecture& architecture = code.architecture();
  const auto pc = thread.registers[architecture.program_counter];
  if (!thread.system_call || !pc) return std::nullopt;
  SystemCall call{architecture.system_call_name(*thread.system_call)};
  for (std::size_t i = 0; i < call.arguments.size(); ++i)
    call.arguments[i] = thread.registers[architecture.system_call_arguments[i]];
  if (call.name != "restart_syscall") return call;
  const Instruction* instruction = code.at(Address(*pc) - architecture.system_call_length);
  const auto original =
      instruction != nullptr ? system_call_number(code, *instruction) : std::nullopt;
  if (original) call.name = architecture.system_call_name(*original);
  return call;
}

Wait describe_system_call(Process& process, int tid, const SystemCall& call) {
  Wait wait;
  wait.system_call = call.name;
  if (contains(kOnDescriptor, call.name) && call.arguments[0]) {
    const auto descriptor = static_cast<std::uint32_t>(*call.arguments[0]);
    if (!process.state().dumped_at) wait.file = procfs::open_file(tid, descriptor);
    if (!wait.file) wait.file = fmt::format("descriptor {}", descriptor);
  }
  const bool path_is_second =
      call.name == "openat" || call.name == "newfstatat" || call.name == "statx";
  if (path_is_second || call.name == "open" || call.name == "stat")
    wait.file =
        process.memory().string(Address(call.arguments[path_is_second ? 1 : 0].value_or(0)));
  return wait;
}

}  // namespace mpiwhy
