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

// The value of one line of a status file, such as "TracerPid". Empty if there is none.
std::string_view status_field(std::string_view status, std::string_view name);

std::vector<int> list_threads(int pid);
std::optional<std::string> thread_name(int pid, int tid);

// All of the state but its threads, read through the live thread `tid`. Throws if it is denied.
ProcessState describe(int pid, int tid);

}  // namespace mpiwhy::procfs
