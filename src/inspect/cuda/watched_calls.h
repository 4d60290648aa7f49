// The calls that a debugger's breakpoints have seen. docs/development.md describes their lines.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "preload/recorder/cuda_records.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

struct CudaRecords {
  std::unique_ptr<records::CudaRecords> kept;
  std::optional<records::Call> call_after_fork;
  bool is_watched = false;  // by a debugger, which uses our tids and asks the driver nothing
  bool is_late = false;     // contexts may have been made before it began
};

// A line of the "watch" message for each function.
std::vector<std::string> functions_to_watch();

// The line that a debugger is to keep ahead of all calls.
std::string watch_start_line(const Snapshot& process);

// Nothing if none of the lines is about this process.
std::optional<CudaRecords> replay_watched_calls(const std::vector<std::string>& lines, int pid,
                                                std::optional<int> parent);

}  // namespace mpiwhy
