// Locks on files, and the other processes that a lock or a pipe makes a thread wait for.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mpiwhy {

struct FileLock {
  // The two record locks conflict with each other. A flock conflicts only with its own kind.
  enum class Kind : std::uint8_t {
    kPosix,     // of fcntl or lockf, which belongs to the process
    kOpenFile,  // of fcntl's F_OFD_ commands, which belongs to all who share the open file
    kFlock,     // likewise
  };

  Kind kind = Kind::kPosix;
  bool is_exclusive = true;
  std::uint64_t first = 0;            // byte
  std::optional<std::uint64_t> last;  // none for the end of the file
  std::uint64_t inode = 0;            // 0 if unknown
  std::string path;

  // Were they of two owners, and on one file.
  bool excludes(const FileLock& other) const;
  // Each node numbers devices for itself, but a shared file system keeps its inodes' numbers.
  bool is_on_same_file(const FileLock& other) const;
};

// A process on the waiter's node that has the lock, or the pipe's other end.
struct Holder {
  int pid = 0;
  std::string name;
  std::optional<int> rank;  // if it is one of the waiter's job
  bool is_stopped = false;
  std::optional<int> started_by;  // the rank of that job whose variables it has inherited
};

struct FileWait {
  enum class Kind : std::uint8_t {
    kLock,
    kData,    // in an empty pipe
    kRoom,    // in a full pipe
    kWriter,  // to open a FIFO
    kReader,
  };

  Kind kind = Kind::kLock;
  std::optional<FileLock> wanted;  // if its range could be read
  bool was_searched = false;       // for holders, which a core does not show
  std::vector<Holder> holders;
  bool needs_all = false;  // otherwise any one of them may end the wait
  bool is_own = false;     // the only holder is the waiting process itself
  bool is_standard_input = false;

  bool is_for_opening() const { return kind == Kind::kWriter || kind == Kind::kReader; }
};

// It follows the file's name: ", for a write lock on bytes 0-99, held by rank 0 (pid 4711)".
std::string describe(const FileWait& wait);

}  // namespace mpiwhy
