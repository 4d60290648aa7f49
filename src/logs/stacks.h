// Turns a printed stack into frames: without the handler's, demangled, and with source lines
// where the files are at hand.
#pragma once

#include <string>

#include "image/image_store.h"
#include "logs/printed_report.h"
#include "snapshot/snapshot.h"

namespace mpiwhy::logs {

struct LogFile {
  std::string source;
  std::string folder;                    // where a relative path in it may start
  std::optional<std::int64_t> modified;  // none for a pipe
};

struct ReadStack {
  Thread thread;
  bool starts_at_fault = true;  // unless the log begins in the middle of it
};

// Remarks on the stack and its files go to the process's notes and `unread`.
ReadStack read_stack(const Report& report, const PrintedStack& stack, const LogFile& log,
                     ImageStore& images, Snapshot& process);

}  // namespace mpiwhy::logs
