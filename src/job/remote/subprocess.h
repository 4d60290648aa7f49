// Runs a launcher or a scheduler's command, and reads its output by lines.
#pragma once

#include <poll.h>
#include <sys/types.h>

#include <array>
#include <chrono>
#include <functional>

#include "base/file.h"
#include "job/remote/route.h"

namespace mpiwhy {

class Subprocess {
 public:
  // The process gets no terminal, so ssh cannot stop to ask for a password. One that must not be
  // killed is left to end by itself, and prints into files: a pipe would kill it once we have gone.
  // Throws if the command cannot be started.
  Subprocess(const Words& command, const EnvironmentChanges& changes,
             bool must_not_be_killed = false);
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  ~Subprocess();

  void add_waits(std::vector<pollfd>& waits) const;

  // Passes on the lines that have arrived, without waiting. Returns false once the process has
  // ended.
  using TakeLine = std::function<void(std::string_view line, bool is_error)>;
  bool read(const TakeLine& take);

  // Sends SIGTERM without waiting, so that many processes can end at once.
  void terminate();
  bool has_failed() const { return status_.value_or(0) != 0; }

 private:
  bool has_ended();

  pid_t pid_ = 0;
  bool must_not_be_killed_;
  std::optional<int> status_;
  std::optional<std::chrono::steady_clock::time_point> terminated_at_;
  std::array<Descriptor, 2> streams_;
  std::array<std::string, 2> partial_;
};

// Throws if the command fails, quoting its error, or if it takes longer than `limit`.
std::string output_of(const Words& command, std::chrono::seconds limit,
                      const EnvironmentChanges& changes = {});

}  // namespace mpiwhy
