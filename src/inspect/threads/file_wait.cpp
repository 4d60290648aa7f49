#include "inspect/threads/file_wait.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/containers.h"
#include "inspect/threads/open_files.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

// struct flock, on a 64-bit machine.
struct RecordLock {
  std::int16_t type, whence;
  std::int64_t start, length;
};

// Where a thread sleeps in the kernel, in the names that its releases have had. Asking the file for
// its type instead could block on a file system that hangs.
constexpr auto kPipeSleeps = std::to_array<std::string_view>(
    {"pipe_wait", "pipe_read", "pipe_write", "anon_pipe_read", "anon_pipe_write", "fifo_open",
     "fifo_pipe_read", "fifo_pipe_write", "wait_for_partner"});

bool sleeps_on_pipe(const Process& process, int tid) {
  if (process.state().dumped_at) return false;
  const std::string place = procfs::read_task(process.state().pid, tid, "wchan").value_or("");
  return contains(kPipeSleeps, place.substr(0, place.find('.')));  // as in "pipe_wait.isra.0"
}

std::optional<FileLock> wanted_record(Memory& memory, Address address, FileLock::Kind kind,
                                      const std::optional<OpenFile>& file) {
  const auto record = memory.read<RecordLock>(address);
  if (!record) return std::nullopt;
  const std::optional<std::uint64_t> origin = record->whence == SEEK_SET ? std::optional(0UL)
                                              : !file                    ? std::nullopt
                                              : record->whence == SEEK_CUR
                                                  ? std::optional(file->position)
                                                  : std::nullopt;  // The end may have moved.
  if (!origin) return std::nullopt;
  const std::uint64_t start = *origin + record->start;
  FileLock lock{kind, record->type == F_WRLCK, start};
  if (record->length > 0) lock.last = start + record->length - 1;
  if (record->length < 0)
    std::tie(lock.first, lock.last) = std::pair(start + record->length, start - 1);
  return lock;
}

std::optional<FileWait> wait_for_lock(Process& process, int tid, const SystemCall& call,
                                      const std::string& path) {
  const auto command = static_cast<std::uint32_t>(call.arguments[1].value_or(0));
  const bool is_flock = call.name == "flock";
  if (is_flock ? command != LOCK_SH && command != LOCK_EX
               : command != F_SETLKW && command != F_OFD_SETLKW)
    return std::nullopt;
  const auto file = process.state().dumped_at
                        ? std::nullopt
                        : read_open_file(tid, static_cast<int>(call.arguments[0].value_or(0)));
  FileWait wait{FileWait::Kind::kLock};
  wait.wanted = is_flock ? FileLock{FileLock::Kind::kFlock, command == LOCK_EX}
                         : wanted_record(process.memory(), Address(call.arguments[2].value_or(0)),
                                         command == F_SETLKW ? FileLock::Kind::kPosix
                                                             : FileLock::Kind::kOpenFile,
                                         file);
  if (!wait.wanted && file) wait.wanted = requested_lock(process.state().pid, file->inode);
  if (wait.wanted && file) {
    wait.wanted->inode = file->inode;
    wait.wanted->path = path;
  }
  return wait;
}

}  // namespace

std::optional<FileWait> find_file_wait(Process& process, int tid, const SystemCall& call,
                                       const std::string& file) {
  if (call.name == "flock" || call.name == "fcntl") return wait_for_lock(process, tid, call, file);
  const bool reads = call.name == "read" || call.name == "readv";
  if (reads || call.name == "write" || call.name == "writev") {
    if (!file.starts_with("pipe:") && !sleeps_on_pipe(process, tid)) return std::nullopt;
    return FileWait{reads ? FileWait::Kind::kData : FileWait::Kind::kRoom};
  }
  if ((call.name != "open" && call.name != "openat") || !sleeps_on_pipe(process, tid))
    return std::nullopt;
  const std::uint64_t flags = call.arguments[call.name == "open" ? 1 : 2].value_or(0);
  return FileWait{(flags & O_ACCMODE) == O_RDONLY ? FileWait::Kind::kWriter
                                                  : FileWait::Kind::kReader};
}

}  // namespace mpiwhy
