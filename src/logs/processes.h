// Decides which reports are about the same process. A handler seldom knows its rank, and a
// launcher seldom the pid, so some can be matched only by elimination, and some not at all.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "logs/reports.h"

namespace mpiwhy::logs {

struct LoggedProcess {
  std::vector<const Report*> reports;  // in the order of the log
  std::optional<int> rank;
  int pid = 0;
  std::string host;
  bool is_listed_twice = false;

  // The first that it got, of those that show a fault; otherwise one that was sent, or 0.
  int signal() const;
  const Report* by(Author author) const;  // the last; may be null
};

struct LoggedProcesses {
  std::vector<LoggedProcess> processes;
  std::size_t left_out = 0;
};

LoggedProcesses match_processes(const std::vector<Report>& reports);

}  // namespace mpiwhy::logs
