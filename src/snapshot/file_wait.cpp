#include "snapshot/file_wait.h"

#include <fmt/core.h>

#include "base/text.h"

namespace mpiwhy {
namespace {

using FileWaitKind = FileWait::Kind;

std::string holders_phrase(const std::vector<Holder>& holders) {
  std::vector<std::string> names;
  names.reserve(holders.size());
  for (const Holder& each : holders) {
    names.push_back(
        (each.rank ? fmt::format("rank {} (pid {})", *each.rank, each.pid)
                   : fmt::format("pid {} ({})", each.pid, each.name)) +
        (each.started_by ? fmt::format(", which rank {} started", *each.started_by) : "") +
        (each.is_stopped ? ", which is stopped" : ""));
  }
  return list_in_words(names);
}

std::string lock_phrase(const std::optional<FileLock>& lock) {
  if (!lock) return "a lock";
  if (lock->kind == FileLock::Kind::kFlock)
    return lock->is_exclusive ? "an exclusive lock" : "a shared lock";
  const std::string name = lock->is_exclusive ? "a write lock" : "a read lock";
  if (lock->last) return fmt::format("{} on bytes {}-{}", name, lock->first, *lock->last);
  return lock->first != 0 ? fmt::format("{} from byte {} on", name, lock->first) : name;
}

}  // namespace

bool FileLock::excludes(const FileLock& other) const {
  return (kind == Kind::kFlock) == (other.kind == Kind::kFlock) &&
         (is_exclusive || other.is_exclusive) && first <= other.last.value_or(UINT64_MAX) &&
         other.first <= last.value_or(UINT64_MAX);
}

bool FileLock::is_on_same_file(const FileLock& other) const {
  return inode != 0 && inode == other.inode && base_name(path) == base_name(other.path);
}

std::string describe(const FileWait& wait) {
  const bool reads = wait.kind == FileWaitKind::kData || wait.kind == FileWaitKind::kWriter;
  const std::string_view other_end = reads ? "writing" : "reading";
  if (wait.is_for_opening())
    return fmt::format(", a FIFO that no process has open for {}", other_end);
  if (wait.kind == FileWaitKind::kLock) {
    const std::string lock = ", for " + lock_phrase(wait.wanted);
    if (wait.is_own) return lock + ", which this process holds through another descriptor";
    if (!wait.holders.empty()) return lock + ", held by " + holders_phrase(wait.holders);
    return wait.was_searched ? lock + ", whose holder is not seen on this node" : lock;
  }
  if (wait.holders.empty()) return "";
  if (wait.is_own)
    return fmt::format(", whose {} end only this process is seen to hold", other_end);
  return fmt::format(", {}whose {} end is held by {}", reads ? "" : "which is full, and ",
                     other_end, holders_phrase(wait.holders));
}

}  // namespace mpiwhy
