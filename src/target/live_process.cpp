#include "target/live_process.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "target/procfs.h"
#include "target/thread_freezer.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kLargestStackCopy = 1U << 20U;

std::string why_denied(std::string_view status, int error_number) {
  const auto uids = split(procfs::status_field(status, "Uid"), " \t");
  if (!uids.empty() && parse_number(uids[0]) != geteuid()) {
    return fmt::format("belongs to another user (uid {}): run mpiwhy as that user", uids[0]);
  }
  const std::string scope(trim(read_whole_file("/proc/sys/kernel/yama/ptrace_scope").value_or("")));
  if (!scope.empty() && scope != "0") {
    return fmt::format(
        "may not be attached to, because kernel.yama.ptrace_scope is {}: start it under "
        "'mpiwhy gdb', or ask for that setting to be 0",
        scope);
  }
  return fmt::format("may not be read ({}): it may be set-uid, or a container may forbid ptrace",
                     error_text(error_number));
}

// The main thread may have exited while others run; only a live one leads to the memory.
std::optional<int> find_live_thread(int pid) {
  for (const int tid : procfs::list_threads(pid)) {
    const std::string status = procfs::read_task(pid, tid, "status").value_or("");
    const std::string_view state = procfs::status_field(status, "State");
    if (!state.empty() && state[0] != 'Z' && state[0] != 'X') return tid;
  }
  return std::nullopt;
}

class LiveProcess final : public Target {
 public:
  explicit LiveProcess(int any_tid) {
    const auto status = procfs::read(any_tid, "status");
    if (!status) throw Error("does not exist on this machine: it has ended, or runs elsewhere");
    const int pid = parse_int(procfs::status_field(*status, "Tgid")).value_or(any_tid);
    const auto tid = find_live_thread(pid);
    if (!tid) throw Error("has ended (it is a zombie), and its memory is gone");
    const int tracer = parse_int(procfs::status_field(*status, "TracerPid")).value_or(0);
    if (tracer != 0) {
      throw Error("is already traced by pid {} ({}): run mpiwhy in that debugger, or detach it",
                  tracer, procfs::thread_name(tracer, tracer).value_or("unknown"));
    }
    const std::string memory_path = fmt::format("/proc/{}/task/{}/mem", pid, *tid);
    memory_ = Descriptor(open(memory_path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!memory_) {
      if (errno == ESRCH) throw Error("has no memory: it is a kernel thread, or has just ended");
      throw Error("{}", why_denied(*status, errno));
    }

    const ThreadFreezer freezer(pid);
    if (freezer.threads().empty()) throw Error("has no thread that could be read");
    state_ = procfs::describe(pid, freezer.threads().front().tid);
    state_.threads = freezer.threads();
    state_.warnings = freezer.warnings();
    for (const ThreadState& thread : state_.threads) copy_stack(thread);
  }

  const ProcessState& state() const override { return state_; }

  std::size_t read(Address address, Buffer buffer) override {
    const std::size_t count = read_at(memory_.get(), address.value(), buffer);
    std::size_t known = count;
    const Address end = address + buffer.size();
    auto stack = stacks_.upper_bound(address);
    if (stack != stacks_.begin()) --stack;
    for (; stack != stacks_.end() && stack->first < end; ++stack) {
      const Address from = std::max(address, stack->first);
      const Bytes copy = slice(stack->second, from - stack->first, end - from);
      std::copy(copy.begin(), copy.end(), buffer.data() + (from - address));
      if (from - address <= known) known = std::max(known, from - address + copy.size());
    }
    return known;
  }

 private:
  void copy_stack(const ThreadState& thread) {
    if (!thread.registers[kRsp]) return;
    const Address pointer(*thread.registers[kRsp]);
    for (const Mapping& mapping : state_.mappings) {
      if (!mapping.range.contains(pointer)) continue;
      const Address start =
          std::max(mapping.range.start, (pointer - kRedZone).align_down(kPageSize));
      std::string copy(std::min(mapping.range.end - start, kLargestStackCopy), '\0');
      copy.resize(read_at(memory_.get(), start.value(), copy));
      stacks_[start] = std::move(copy);
    }
  }

  Descriptor memory_;
  ProcessState state_;
  std::map<Address, std::string> stacks_;
};

}  // namespace

std::unique_ptr<Target> sample_process(int pid) { return std::make_unique<LiveProcess>(pid); }

}  // namespace mpiwhy
