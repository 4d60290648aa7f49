// The open files of live processes, and the locks on them. All of it comes from /proc, so a file
// system that hangs is never asked.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "snapshot/file_wait.h"

namespace mpiwhy {

struct OpenFile {
  std::uint64_t position = 0;
  std::uint64_t inode = 0;  // 0 if unknown
  std::optional<int> mount;
  bool can_read = false;
  bool can_write = false;
  std::vector<FileLock> locks;  // that the process holds through it; they have no path
};

// Nothing if it is closed, or may not be seen.
std::optional<OpenFile> read_open_file(int pid, int descriptor);

// Each descriptor, with the path or the "pipe:[4711]" that it leads to.
std::vector<std::pair<int, std::string>> list_open_files(int pid);

// The first few, with their paths.
std::vector<FileLock> locks_held_by(int pid);

// Every descriptor on this node that may be seen, and whose path passes the test.
struct OpenedFile {
  int pid = 0;
  std::string path;
  OpenFile file;
};
std::vector<OpenedFile> search_node_for(const std::function<bool(const std::string&)>& is_wanted);

// The device that holds it, as /proc/locks writes it. Empty if it is unknown.
std::string device_of(int pid, const OpenFile& file);

// A line of /proc/locks, which lists those of all users.
struct ListedLock {
  FileLock lock;  // without a path
  int pid = 0;    // of the process that took it; -1 for a lock of an open file
  std::string device;
  bool is_request = false;
};
// The kernel takes some milliseconds over this, and holds up all locking on the node meanwhile.
std::vector<ListedLock> list_locks();

// What the process waits for on that file, if the kernel lists one such request.
std::optional<FileLock> requested_lock(int pid, std::uint64_t inode);

}  // namespace mpiwhy
