// Finds a thread its entry in a table of records.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <span>

namespace mpiwhy::recorder {

inline int own_tid() { return static_cast<int>(syscall(SYS_gettid)); }

// The entry of a thread that has ended is taken over, once all are in use. Null if there is none.
// The caller holds the lock.
template <typename Table>
Table::value_type* entry_for_this_thread(Table& table, std::uint32_t& count) {
  const int tid = own_tid();
  const auto used = std::span(table).first(count);
  auto found =
      std::find_if(used.begin(), used.end(), [&](const auto& each) { return each.tid == tid; });
  if (found == used.end() && count < table.size()) return &(table[count++] = {tid});
  if (found == used.end()) {
    found = std::find_if(used.begin(), used.end(), [pid = getpid()](const auto& each) {
      return syscall(SYS_tgkill, pid, each.tid, 0) != 0 && errno == ESRCH;
    });
  }
  return found != used.end() ? &(*found = {tid}) : nullptr;
}

}  // namespace mpiwhy::recorder
