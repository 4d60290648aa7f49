#include "process/replica.h"

#include <linux/filter.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "process/replica_protocol.h"
#include "process/seccomp_filter.h"

namespace mpiwhy {
namespace {

namespace protocol = replica_protocol;
using Outcome = CallResult::Outcome;

constexpr auto kCallDeadline = std::chrono::seconds(2);
constexpr std::size_t kMaxPages = 16384;
constexpr std::uint64_t kMaxClockPages = 8;
constexpr std::uint32_t kNobody = 65534;

// It may talk on its socket, manage anonymous memory, and read the clock and its own id. Anything
// else raises SIGSYS.
std::string make_filter() {
  SeccompFilter filter(SCMP_ACT_TRAP);
  for (const int call : {SYS_read, SYS_write})
    filter.add(SCMP_ACT_ALLOW, call, {{0, SCMP_CMP_EQ, 0, 0}});
  filter.add(SCMP_ACT_ALLOW, SYS_mmap,
             {{3, SCMP_CMP_MASKED_EQ, MAP_ANONYMOUS | MAP_SHARED, MAP_ANONYMOUS}});
  for (const int call : {SYS_mprotect, SYS_munmap, SYS_clock_gettime, SYS_gettimeofday, SYS_getpid,
                         SYS_rt_sigreturn, SYS_exit_group}) {
    filter.add(SCMP_ACT_ALLOW, call);
  }
  // A library's progress loop polls and yields, and ld.so prints with writev under LD_DEBUG. Those
  // do nothing, and return 0. When brk does so, malloc turns to mmap.
  for (const int call : {SCMP_SYS(poll), SYS_ppoll, SCMP_SYS(epoll_wait), SYS_epoll_pwait,
                         SYS_sched_yield, SYS_writev, SYS_brk}) {
    filter.add(SCMP_ACT_ERRNO(0), call);
  }
  const auto program = filter.program();
  if (!program) throw Error("no seccomp filter could be made, and no replica runs without one");
  return *program;
}

// The target's code must not run as root. A core that is root's may well be of another user's
// process, as systemd-coredump's are, so then the replica becomes nobody.
void choose_user(const ProcessState& target, protocol::Setup& setup) {
  if (geteuid() != 0) return;
  const Owner owner = target.owner.value_or(Owner());
  setup.uid = owner.uid != 0 ? owner.uid : kNobody;
  setup.gid = owner.uid != 0 && owner.gid != 0 ? owner.gid : kNobody;
  setup.may_stay_root = owner.uid == 0 ? 1 : 0;
}

// The vDSO reads the clock from the kernel's pages just below it. gcore leaves these pages out, and
// a live copy may be torn. With zeros there, it falls back on a system call.
Range clock_pages(const Process& process) {
  const auto vdso = process.auxiliary(AT_SYSINFO_EHDR);
  const std::uint64_t most = kMaxClockPages * host_page_size();
  if (!vdso || vdso->value() < most) return {};
  Range pages{*vdso - most, *vdso};
  for (const Mapping& mapping : process.state().mappings) {
    if (mapping.range.end <= *vdso && (mapping.writable || !mapping.path.empty())) {
      pages.start = std::max(pages.start, mapping.range.end);
    }
  }
  return pages;
}

// GDB 9's gcore does not even list the mappings of the code that it leaves out.
std::vector<Range> ranges_in_use(Process& process) {
  std::vector<Range> ranges;
  for (const Mapping& mapping : process.state().mappings) ranges.push_back(mapping.range);
  for (const LoadedModule& module : process.modules()) {
    std::copy_if(
        module.extents.begin(), module.extents.end(), std::back_inserter(ranges), [&](Range each) {
          return each.start < each.end && process.memory().mapping_at(each.start) == nullptr;
        });
  }
  return ranges;
}

std::vector<protocol::AddressRange> ranges_to_reserve(Process& process) {
  std::vector<protocol::AddressRange> ranges;
  if (const Range clock = clock_pages(process); clock.size() != 0)
    ranges.push_back({clock.start.value(), clock.size()});
  for (const Range range : ranges_in_use(process)) {
    const std::uint64_t start = range.start.value();
    const std::uint64_t end = range.end.value();
    if (end > host_architecture().address_space_end) continue;
    if (start < protocol::kOwnEnd && end > protocol::kOwnStart) {
      throw Error("the process has memory where the replica keeps its own");
    }
    if (!ranges.empty() && ranges.back().start + ranges.back().size == start) {
      ranges.back().size += range.size();
    } else {
      ranges.push_back({start, range.size()});
    }
  }
  return ranges;
}

}  // namespace

std::optional<std::string> why_no_replica(Process& process) {
  const Architecture& host = host_architecture();
  if (&process.architecture() != &host)
    return fmt::format("its {} code cannot run on this {} machine", process.architecture().name,
                       host.name);
  if (process.memory().page_size() >= host_page_size()) return std::nullopt;
  return fmt::format("its pages of {} cannot be mapped on this machine, where they have {}",
                     size_in_words(process.memory().page_size()), size_in_words(host_page_size()));
}

Address Replica::scratch_address() { return Address(protocol::kScratch); }

CallResult Replica::call(Address function, const std::vector<std::uint64_t>& arguments,
                         std::string scratch) {
  CallResult result;
  try {
    deadline_ = std::chrono::steady_clock::now() + kCallDeadline;
    if (!child_) start();
    protocol::Call call{function.value(), {}};
    std::copy_n(arguments.begin(), std::min(arguments.size(), std::size(call.arguments)),
                std::begin(call.arguments));
    scratch.resize(protocol::kScratchSize);
    send(bytes_of(call));
    send(scratch);
    result = serve_until_done();
  } catch (const Error& error) {
    result = {Outcome::kUnknown, 0, {}, error.what()};
  }
  if (!result.returned()) child_.reset();
  return result;
}

void Replica::replace_exported(std::string_view function, std::string_view code) {
  for (const LoadedModule& module : process_.modules()) {
    if (const auto address = module.exported(function)) replace(*address, std::string(code));
  }
}

void Replica::use_own_heap() {
  const ReplicaPatches& patches = process_.architecture().patches;
  for (const char* operator_new : {"_Znwm", "_Znam"})
    replace_exported(operator_new, patches.jump_through(Address(protocol::kAllocator)));
  for (const char* release : {"_ZdlPv", "_ZdlPvm", "_ZdaPv", "_ZdaPvm", "free"})
    replace_exported(release, patches.return_zero);
}

std::size_t Replica::read_some(Address address, Buffer buffer) {
  std::size_t done = 0;
  while (done < buffer.size() && child_) {
    const Address at = address + done;
    const Address page = at.align_down(host_page_size());
    const Buffer part = buffer.subspan(
        done,
        std::min({buffer.size() - done, page + host_page_size() - at, protocol::kScratchSize}));
    const bool is_targets =
        process_.memory().mapping_at(at) != nullptr || process_.module_at(at) != nullptr;
    if (is_targets && !served_.contains(page)) {
      if (process_.memory().read_some(at, part) != part.size()) break;
    } else {
      if (at.value() >= protocol::kOwnStart && at.value() < protocol::kOwnEnd) break;
      const CallResult copied = call(Address(protocol::kCopy), {at.value(), part.size()});
      if (!copied.returned() || copied.value == 0) break;
      std::copy_n(copied.scratch.begin(), part.size(), part.begin());
    }
    done += part.size();
  }
  return done;
}

void Replica::start() {
  if (const auto reason = why_no_replica(process_)) throw Error("{}", *reason);
  static const std::string filter = make_filter();
  const auto ranges = ranges_to_reserve(process_);
  served_.clear();
  child_.emplace(std::vector{installed_path("libexec/mpiwhy/mpiwhy-replica")},
                 std::vector<std::string>());
  protocol::Setup setup{host_page_size(), host_architecture().address_space_end,
                        thread_pointer_.value(), filter.size() / sizeof(sock_filter),
                        ranges.size()};
  choose_user(process_.state(), setup);
  std::string message(as_text(bytes_of(setup)));
  message += filter;
  for (const protocol::AddressRange& range : ranges) message += as_text(bytes_of(range));
  send(message);
  protocol::Report report{};
  receive(buffer_of(report));
  if (report.event != protocol::Event::kReady) {
    throw Error("the replica's sandbox could not be set up: {}",
                error_text(static_cast<int>(report.value)));
  }
}

void Replica::send(Bytes bytes) {
  if (!send_all(child_->socket(), bytes)) throw Error("the replica ended early");
}

void Replica::receive(Buffer buffer) {
  while (!buffer.empty()) {
    const auto left = std::chrono::duration_cast<std::chrono::milliseconds>(
        deadline_ - std::chrono::steady_clock::now());
    pollfd wait{child_->socket(), POLLIN, 0};
    if (left.count() <= 0 || poll(&wait, 1, static_cast<int>(left.count())) <= 0) {
      throw Error("it did not answer in time; it may be waiting for a lock");
    }
    const ssize_t count = read(child_->socket(), buffer.data(), buffer.size());
    if (count <= 0) throw Error("the replica ended early");
    buffer = buffer.subspan(count);
  }
}

CallResult Replica::serve_until_done() {
  while (true) {
    protocol::Report report{};
    receive(buffer_of(report));
    switch (report.event) {
      case protocol::Event::kNeedsPage:
        if (auto end = serve_page(Address(report.value))) return *end;
        break;
      case protocol::Event::kReturned: {
        std::string scratch(protocol::kScratchSize, '\0');
        receive(scratch);
        return {Outcome::kReturned, report.value, std::move(scratch), {}};
      }
      case protocol::Event::kSystemCall:
        if (report.value == SYS_futex) throw Error("it needs a lock that is held");
        return {Outcome::kForbidden,
                report.value,
                {},
                fmt::format("it needs system call {}, which the replica forbids",
                            host_architecture()
                                .system_call_name(static_cast<int>(report.value))
                                .value_or(std::to_string(report.value)))};
      case protocol::Event::kSignal:
        throw Error("it raised signal {} in the replica", report.value);
      default: throw Error("the replica ran out of memory");
    }
  }
}

std::optional<CallResult> Replica::serve_page(Address page) {
  const Mapping* mapping = process_.memory().mapping_at(page);
  const bool is_clock = clock_pages(process_).contains(page);
  const bool is_mapped =
      mapping != nullptr ? mapping->readable : !process_.constant_bytes(page).empty();
  if (!is_clock && !is_mapped) {
    return CallResult{Outcome::kFaulted, page.value(), {}, fmt::format("it faulted near {}", page)};
  }
  if (served_.contains(page) || served_.size() * kPageSize >= kMaxPages * host_page_size()) {
    throw Error("it needs too much memory");
  }
  for (std::uint64_t part = 0; part < host_page_size(); part += kPageSize)
    served_.insert(page + part);
  std::string bytes(host_page_size(), '\0');
  // The file comes first for code: the process's copy may hold a debugger's breakpoints.
  const Bytes constant = slice(process_.constant_bytes(page), 0, host_page_size());
  if (!constant.empty()) {
    std::copy(constant.begin(), constant.end(), bytes.begin());
  } else if (!is_clock && process_.memory().read_some(page, bytes) != host_page_size()) {
    throw Error("it needs the memory at {}, which cannot be read", page);
  }
  for (const auto& [function, code] : replaced_) {
    for (std::size_t i = 0; i < code.size(); ++i) {
      if (function + i - page < host_page_size()) bytes[function + i - page] = code[i];
    }
  }
  send(bytes);
  return std::nullopt;
}

}  // namespace mpiwhy
