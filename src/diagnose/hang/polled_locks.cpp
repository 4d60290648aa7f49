#include "diagnose/hang/polled_locks.h"

#include <array>

#include "base/containers.h"
#include "base/text.h"
#include "known/names.h"
#include "wording/activity.h"

namespace mpiwhy {
namespace {

constexpr std::array kLockPackages = {"filelock", "portalocker", "fasteners"};
// SQLite locks bytes from here on, which hold no data.
constexpr std::uint64_t kSqliteLockBytes = 0x40000000;

bool is_sqlite(const Frame& frame) {
  return !frame.is_python && (base_name(frame.module.value_or("")).starts_with("libsqlite3") ||
                              frame.function.value_or("").starts_with("sqlite3"));
}

std::optional<std::string> polling_library(const Thread& thread) {
  for (const Frame& frame : thread.frames) {
    if (is_sqlite(frame)) return "SQLite";
    for (const char* package : kLockPackages) {
      if (frame.is_python &&
          frame.file.value_or("").find(fmt::format("/{}/", package)) != std::string::npos)
        return package;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Finding> explain_polled_lock(const Snapshot& process, const Thread& sleeper,
                                           const Snapshot& holder, const Operation& call) {
  const auto library = polling_library(sleeper);
  if (!library) return std::nullopt;
  // Other libraries hold locks too, as HDF5 does on each file that it has open.
  const FileLock* lock = find_first(holder.file_locks, [&](const FileLock& each) {
    return library == "SQLite" ? each.first >= kSqliteLockBytes || each.path.ends_with("-shm")
                               : has_words(base_name(each.path), "lock");
  });
  if (lock == nullptr) return std::nullopt;
  const std::string holders_name = process_name(holder);
  return Finding{
      Certainty::kLikely,
      Severity::kCause,
      "a closed cycle of waits through a file's lock holds {}",
      {fmt::format("{} {}; that is {}, between its tries for a lock", process_name(process),
                   activity(process, sleeper), *library),
       fmt::format("{} holds a lock on {}, and waits for it in {}", holders_name, lock->path,
                   call.name),
       "which lock it tries is inferred; if it was given a timeout, it will fail with an error"},
      {fmt::format("{} before {}, or let one rank write the file.",
                   library == "SQLite" ? "Commit or roll back the transaction"
                                       : "Release the lock on " + lock->path,
                   call.name)}};
}

void mention_held_lock(const Snapshot& holder, Finding& finding) {
  const std::string& path = holder.file_locks.front().path;
  finding.evidence.push_back(
      fmt::format("{} holds a lock on {} while it waits", process_name(holder), path));
  finding.fix.push_back(fmt::format(
      "If that sleep is in a loop that tries to lock {}, the two are deadlocked: release the lock "
      "before the MPI call.",
      base_name(path)));
}

}  // namespace mpiwhy
