#include "target/procfs.h"

#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

namespace mpiwhy::procfs {
namespace {

// Counted from the one after the name.
constexpr std::size_t kFlagsField = 6;
constexpr std::size_t kStartField = 19;

std::optional<std::uint64_t> stat_field(int pid, std::size_t index) {
  const std::string stat = read(pid, "stat").value_or("");
  const auto fields = split(std::string_view(stat).substr(stat.rfind(')') + 1), " ");
  return index < fields.size() ? parse_number(fields[index]) : std::nullopt;
}

// Nothing if either cannot be seen.
std::optional<bool> is_same_file(const std::string& first, const std::string& second) {
  struct stat one {};
  struct stat other {};
  if (stat(first.c_str(), &one) != 0 || stat(second.c_str(), &other) != 0) return std::nullopt;
  return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

// The kernel gives root the files of a process that is not dumpable.
bool is_dumpable(const Status& status) {
  struct stat file {};
  return stat(fmt::format("/proc/{}/mem", status.pid).c_str(), &file) != 0 ||
         file.st_uid == status.uid;
}

// Scopes 2 and 3 also forbid a debugger to start its program, and 3 binds root too.
std::string yama_remedy(int scope, int pid) {
  constexpr std::string_view kCores =
      "read its cores: start the job under 'ulimit -c unlimited', and end a rank that hangs with "
      "'kill -ABRT'";
  if (scope >= 3) return fmt::format("nobody may, until the node is rebooted. Instead {}", kCores);
  if (scope == 2)
    return fmt::format("only root may. Run mpiwhy as root, ask for that setting to be 0, or {}",
                       kCores);
  if (read(pid, "environ").value_or("").find("MPIWHY_RUN=") != std::string::npos) {
    return "the monitor of 'mpiwhy run' could not read it for us, since it has ended or cannot "
           "reach this process. Run mpiwhy as root, or ask for that setting to be 0";
  }
  return "start the job under 'mpiwhy run', and then this command works; or start it under "
         "'mpiwhy gdb', run mpiwhy as root, or ask for that setting to be 0";
}

// "start-end permissions offset device inode name", where the name may hold spaces.
std::optional<Mapping> parse_mapping(std::string_view line) {
  const auto field = [&](char separator) {
    const std::string_view text = line.substr(0, line.find(separator));
    line.remove_prefix(std::min(text.size() + 1, line.size()));
    return text;
  };
  const auto start = parse_number(field('-'), 16);
  const auto end = parse_number(field(' '), 16);
  const std::string_view permissions = field(' ');
  const auto offset = parse_number(field(' '), 16);
  if (permissions.size() < 2 || field(' ').empty() || field(' ').empty()) return std::nullopt;
  if (!start || !end || !offset) return std::nullopt;
  Mapping mapping;
  mapping.range = {Address(*start), Address(*end)};
  mapping.readable = permissions[0] == 'r';
  mapping.writable = permissions[1] == 'w';
  mapping.file_offset = *offset;
  set_mapped_file(mapping, line.substr(std::min(line.find_first_not_of(' '), line.size())));
  return mapping;
}

}  // namespace

std::optional<std::string> read(int pid, std::string_view file) {
  return read_whole_file(fmt::format("/proc/{}/{}", pid, file));
}

std::optional<std::string> read_task(int pid, int tid, std::string_view file) {
  return read(pid, fmt::format("task/{}/{}", tid, file));
}

std::optional<Status> status(int pid, int tid) {
  const auto text = read_task(pid, tid, "status");
  if (!text || text->empty()) return std::nullopt;
  // The lines come in a fixed order, so each search goes on from the last line that was found.
  std::string_view rest = *text;
  const auto field = [&](std::string_view key) {
    const std::size_t at = rest.find(key);
    if (at == std::string_view::npos) return std::string_view();
    rest.remove_prefix(at + key.size());
    return trim(rest.substr(0, rest.find('\n')));
  };
  const auto first_number = [&](std::string_view key) {
    const std::string_view value = field(key);
    return parse_number(value.substr(0, value.find_first_of(" \t"))).value_or(0);
  };
  Status status;
  status.name = field("Name:");
  if (const std::string_view state = field("\nState:"); !state.empty()) status.state = state[0];
  status.pid = static_cast<int>(first_number("\nTgid:"));
  status.parent = static_cast<int>(first_number("\nPPid:"));
  status.tracer = static_cast<int>(first_number("\nTracerPid:"));
  status.uid = first_number("\nUid:");
  status.gid = first_number("\nGid:");
  const std::string_view tids = field("\nNSpid:");
  status.inner_tid = parse_int(tids.substr(tids.rfind('\t') + 1)).value_or(0);
  status.size = first_number("\nVmSize:") * 1024;
  status.data = first_number("\nVmData:") * 1024;
  status.switches = first_number("\nvoluntary_ctxt_switches:");
  status.switches += first_number("\nnonvoluntary_ctxt_switches:");
  if (status.inner_tid == 0) status.inner_tid = tid;
  return status;
}

std::optional<Owner> owner_of(int pid) {
  const auto found = status(pid, pid);
  if (!found) return std::nullopt;
  return Owner{static_cast<std::uint32_t>(found->uid), static_cast<std::uint32_t>(found->gid)};
}

std::optional<int> find_live_thread(int pid) {
  for (const int tid : list_threads(pid)) {
    if (!status_of(pid, tid).has_ended()) return tid;
  }
  return std::nullopt;
}

// "CALL ARGUMENT*6 SP PC", "-1 SP PC" outside a system call, or "running".
std::optional<Sleep> sleep_of(int pid, int tid) {
  const std::string line = read_task(pid, tid, "syscall").value_or("");
  const auto fields = split(line, " \n");
  if (fields.size() < 3) return std::nullopt;
  Sleep sleep;
  if (const int call = parse_int(fields[0]).value_or(-1); call >= 0) sleep.system_call = call;
  const Architecture& host = host_architecture();
  for (std::size_t i = 0; i < host.system_call_arguments.size() && i + 3 < fields.size(); ++i) {
    sleep.registers[host.system_call_arguments[i]] = parse_number(fields[i + 1], 16);
  }
  sleep.registers[host.stack_pointer] = parse_number(fields[fields.size() - 2], 16);
  sleep.registers[host.program_counter] = parse_number(fields.back(), 16);
  return sleep;
}

std::optional<std::string> open_file(int tid, std::uint64_t descriptor) {
  std::error_code error;
  const auto name =
      std::filesystem::read_symlink(fmt::format("/proc/{}/fd/{}", tid, descriptor), error);
  return error ? std::nullopt : std::optional(name.native());
}

int yama_scope() {
  return parse_int(trim(read_whole_file("/proc/sys/kernel/yama/ptrace_scope").value_or("")))
      .value_or(0);
}

bool shares_namespace(int pid, std::string_view kind) {
  return is_same_file(fmt::format("/proc/{}/ns/{}", pid, kind),
                      fmt::format("/proc/self/ns/{}", kind))
      .value_or(false);
}

std::string foreign_root(int pid) {
  std::string root = fmt::format("/proc/{}/root", pid);
  const bool is_ours =
      is_same_file(fmt::format("/proc/{}/ns/mnt", pid), "/proc/self/ns/mnt").value_or(true) &&
      is_same_file(root, "/").value_or(true);
  return is_ours ? "" : root;
}

std::string why_denied(const Status& status, int error_number) {
  const int scope = yama_scope();
  if (status.uid != geteuid() && scope < 3) {
    return fmt::format("belongs to another user (uid {}): run mpiwhy as {}", status.uid,
                       scope == 2 ? "root" : "that user");
  }
  if (scope >= 3 || (scope != 0 && is_dumpable(status))) {
    return fmt::format("may not be attached to, because kernel.yama.ptrace_scope is {}: {}", scope,
                       yama_remedy(scope, status.pid));
  }
  return fmt::format(
      "may not be traced ({}): it is set-uid or not dumpable, or a container forbids ptrace. Run "
      "mpiwhy as root, or give the container CAP_SYS_PTRACE",
      error_text(error_number));
}

std::vector<int> list_threads(int pid) {
  return numbered_entries(fmt::format("/proc/{}/task", pid));
}

std::vector<Mapping> mappings(int pid, int tid) {
  return parse_mappings(read_task(pid, tid, "maps").value_or(""));
}

std::vector<Mapping> parse_mappings(std::string_view maps) {
  std::vector<Mapping> found;
  const auto lines = split(maps, "\n");
  found.reserve(lines.size());
  for (const std::string_view line : lines) {
    if (auto mapping = parse_mapping(line)) found.push_back(std::move(*mapping));
  }
  return found;
}

std::string host_name() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

ProcessState describe(int pid, int tid, const std::string* maps) {
  ProcessState state;
  state.source = fmt::format("pid {}", pid);
  state.pid = pid;
  state.mappings = maps != nullptr ? parse_mappings(*maps) : mappings(pid, tid);
  if (state.mappings.empty()) throw Error("has no memory map that can be read");
  state.auxiliary_vector = parse_auxiliary_vector(read_task(pid, tid, "auxv").value_or(""));
  state.host = host_name();
  state.owner = owner_of(pid);
  state.is_forked = (stat_field(pid, kFlagsField).value_or(0) & kForkedWithoutExec) != 0;
  return state;
}

// The kernel counts it in ticks since the boot, rounded down.
std::optional<std::int64_t> start_time(int pid) {
  constexpr std::int64_t kSecond = 1'000'000'000;
  const auto now = [](clockid_t clock) {
    timespec time{};
    clock_gettime(clock, &time);
    return time.tv_sec * kSecond + time.tv_nsec;
  };
  const auto ticks = stat_field(pid, kStartField);
  if (!ticks) return std::nullopt;
  return now(CLOCK_REALTIME) - now(CLOCK_BOOTTIME) +
         static_cast<std::int64_t>(*ticks + 1) * (kSecond / sysconf(_SC_CLK_TCK));
}

}  // namespace mpiwhy::procfs
