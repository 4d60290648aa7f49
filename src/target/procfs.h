// What /proc tells about a process on this machine, without stopping it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "target/target.h"

namespace mpiwhy::procfs {

std::optional<std::string> read(int pid, std::string_view file);
std::optional<std::string> read_task(int pid, int tid, std::string_view file);

// The kernel is slow to list mappings, so a list is reused while the address space keeps its size.
struct RecentMaps {
  std::uint64_t size = 0;
  std::string text;
};

// What a thread's status file says.
struct Status {
  std::string name;
  char state = 'X';
  int pid = 0;
  int parent = 0;
  int tracer = 0;
  int inner_tid = 0;
  std::uint64_t size = 0;  // of the address space, in bytes
  std::uint64_t data = 0;  // the part of that which is private and writable
  std::uint64_t uid = 0;   // the real one, which a set-uid program does not change
  std::uint64_t gid = 0;
  std::uint64_t switches = 0;  // how often it has left the processor

  bool has_ended() const { return state == 'Z' || state == 'X'; }
};
std::optional<Status> status(int pid, int tid);
// Of a thread, or of the main thread. Empty if it has gone.
inline Status status_of(int pid, int tid) { return status(pid, tid).value_or(Status()); }
inline Status status_of(int pid) { return status_of(pid, pid); }

// Nothing if it has gone.
std::optional<Owner> owner_of(int pid);

// In nanoseconds since the epoch. Nothing if it has gone.
std::optional<std::int64_t> start_time(int pid);

// The main thread may have exited while others run; only a live thread leads to the memory.
std::optional<int> find_live_thread(int pid);

// The few registers that the kernel shows of a thread that is not running.
struct Sleep {
  std::optional<int> system_call;
  Registers registers;

  std::optional<std::uint64_t> first_argument() const {
    return registers[host_architecture().system_call_arguments[0]];
  }
  bool operator==(const Sleep&) const = default;
};
std::optional<Sleep> sleep_of(int pid, int tid);

// "/path/to/file", "pipe:[4711]" or "socket:[4711]".
std::optional<std::string> open_file(int tid, std::uint64_t descriptor);

// kernel.yama.ptrace_scope, or 0 on a kernel without Yama.
int yama_scope();

// Whether its namespace of that kind, such as "mnt", is ours. False if it cannot be seen.
bool shares_namespace(int pid, std::string_view kind);

// What to put before a path of that process: empty if it has our root, and else "/proc/PID/root".
std::string foreign_root(int pid);

// Completes "pid N ...": why it may not be read, and the remedy.
std::string why_denied(const Status& status, int error_number);

std::vector<int> list_threads(int pid);
std::vector<Mapping> parse_mappings(std::string_view maps);
std::vector<Mapping> mappings(int pid, int tid);

std::string host_name();

// All of the state but its threads, read through the live thread `tid`. Throws if it is denied.
ProcessState describe(int pid, int tid, const std::string* maps = nullptr);

}  // namespace mpiwhy::procfs
