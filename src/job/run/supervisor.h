// The monitor of the launcher's own node, which also gathers the others' answers and reports.
#pragma once

#include "base/channel.h"
#include "job/run/node_monitor.h"

namespace mpiwhy {

struct Reporting {
  CollectOptions collect;
  RenderJob render;  // for a node's own report
  // With a line that says why there is a report, or none if the report does. There may be no job.
  std::function<void(const std::string& headline, std::optional<Job>)> deliver;
  std::function<bool(Job)> has_cause;
};

// What the supervisor and the process in front say to each other.
namespace run_verb {
inline constexpr std::string_view kTerminating =
    "terminating";  // with from_sender(); answered by kRead
inline constexpr std::string_view kInterrupted = "interrupted";  // with a sentence on the signal
inline constexpr std::string_view kRead = "read";
inline constexpr std::string_view kHung = "hung";
inline constexpr std::string_view kEnded = "ended";  // with the launcher's wait status
}  // namespace run_verb

struct Supervised {
  int launcher = 0;
  int proxy = 0;
  int socket = -1;          // to the process in front
  bool keep_going = false;  // A job that hangs is not ended.
};

// Returns when the launcher has ended, even if the process in front is killed before that.
void supervise(Descriptor listener, const RunSettings& settings, const Supervised& job,
               const Reporting& reporting);

}  // namespace mpiwhy
