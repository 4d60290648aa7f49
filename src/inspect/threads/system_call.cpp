#include "inspect/threads/system_call.h"

#include <seccomp.h>
#include <sys/syscall.h>

#include <array>
#include <cstdlib>
#include <memory>

#include "base/containers.h"
#include "process/argument_flow.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kInstructionLength = 2;

// Their first argument is a descriptor.
constexpr std::array kOnDescriptor = {
    SYS_read,    SYS_write,     SYS_pread64,   SYS_pwrite64,   SYS_readv,   SYS_writev, SYS_preadv,
    SYS_pwritev, SYS_fsync,     SYS_fdatasync, SYS_flock,      SYS_fcntl,   SYS_ioctl,  SYS_close,
    SYS_accept,  SYS_accept4,   SYS_connect,   SYS_recvfrom,   SYS_recvmsg, SYS_sendto, SYS_sendmsg,
    SYS_fstat,   SYS_ftruncate, SYS_fallocate, SYS_getdents64, SYS_sendfile};

}  // namespace

std::optional<int> system_call_of(Code& code, const ThreadState& thread) {
  if (!thread.system_call || !thread.registers[kRip]) return std::nullopt;
  const Instruction* call = code.at(Address(*thread.registers[kRip]) - kInstructionLength);
  if (thread.system_call != SYS_restart_syscall || call == nullptr) return thread.system_call;
  return system_call_number(code, *call).value_or(SYS_restart_syscall);
}

Wait describe_system_call(Process& process, const ThreadState& thread, int number) {
  Wait wait;
  const std::unique_ptr<char, decltype(&std::free)> name(
      seccomp_syscall_resolve_num_arch(SCMP_ARCH_X86_64, number), &std::free);
  if (name) wait.system_call = name.get();
  const Registers& registers = thread.registers;
  if (contains(kOnDescriptor, number) && registers[kRdi]) {
    const auto descriptor = static_cast<std::uint32_t>(*registers[kRdi]);
    if (!process.state().dumped_at) wait.file = procfs::open_file(thread.tid, descriptor);
    if (!wait.file) wait.file = fmt::format("descriptor {}", descriptor);
  }
  const bool path_is_second =
      number == SYS_openat || number == SYS_newfstatat || number == SYS_statx;
  if (path_is_second || number == SYS_open || number == SYS_stat) {
    wait.file =
        process.memory().string(Address(registers[path_is_second ? kRsi : kRdi].value_or(0)));
  }
  return wait;
}

}  // namespace mpiwhy
