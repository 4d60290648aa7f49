#include "inspect/threads/open_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

// "1: [->] POSIX ADVISORY WRITE 4711 fe:01:1234 0 EOF". Leases are left out.
std::optional<ListedLock> parse_lock(std::string_view line) {
  constexpr std::size_t kFields = 8;
  std::vector<std::string_view> fields = split(line, " \t");
  ListedLock listed;
  listed.is_request = std::erase(fields, "->") != 0;
  if (fields.size() != kFields) return std::nullopt;
  const std::string_view kind = fields[1];
  if (kind != "POSIX" && kind != "OFDLCK" && kind != "FLOCK") return std::nullopt;
  const std::size_t colon = fields[5].rfind(':');
  listed.lock = {kind == "POSIX"   ? FileLock::Kind::kPosix
                 : kind == "FLOCK" ? FileLock::Kind::kFlock
                                   : FileLock::Kind::kOpenFile,
                 fields[3] == "WRITE", parse_number(fields[6]).value_or(0), parse_number(fields[7]),
                 parse_number(fields[5].substr(colon + 1)).value_or(0)};
  listed.pid = parse_int(fields[4]).value_or(0);
  listed.device = fields[5].substr(0, colon);
  return listed;
}

// Linux before 5.14 does not give the inode in fdinfo.
std::uint64_t cached_inode(int pid, int descriptor) {
  struct statx status {};
  const std::string path = fmt::format("/proc/{}/fd/{}", pid, descriptor);
  return statx(AT_FDCWD, path.c_str(), AT_STATX_DONT_SYNC, STATX_INO, &status) == 0 ? status.stx_ino
                                                                                    : 0;
}

std::optional<OpenFile> read_fdinfo(int pid, int descriptor) {
  const auto text = procfs::read(pid, fmt::format("fdinfo/{}", descriptor));
  if (!text) return std::nullopt;
  OpenFile file;
  for (const std::string_view line : split(*text, "\n")) {
    const std::string_view key = line.substr(0, line.find(':'));
    const std::string_view value = trim(line.substr(std::min(key.size() + 1, line.size())));
    if (key == "pos") file.position = parse_number(value).value_or(0);
    if (key == "ino") file.inode = parse_number(value).value_or(0);
    if (key == "mnt_id") file.mount = parse_int(value);
    if (key == "flags") {
      const std::uint64_t flags = parse_number(value, 8).value_or(O_PATH);
      file.can_read = (flags & O_PATH) == 0 && (flags & O_ACCMODE) != O_WRONLY;
      file.can_write = (flags & O_PATH) == 0 && (flags & O_ACCMODE) != O_RDONLY;
    }
    if (const auto listed = key == "lock" ? parse_lock(value) : std::nullopt)
      file.locks.push_back(listed->lock);
  }
  return file;
}

}  // namespace

std::optional<OpenFile> read_open_file(int pid, int descriptor) {
  auto file = read_fdinfo(pid, descriptor);
  if (file && file->inode == 0) file->inode = cached_inode(pid, descriptor);
  return file;
}

std::vector<std::pair<int, std::string>> list_open_files(int pid) {
  std::vector<std::pair<int, std::string>> files;
  for (const int descriptor : numbered_entries(fmt::format("/proc/{}/fd", pid))) {
    if (auto path = procfs::open_file(pid, descriptor))
      files.emplace_back(descriptor, std::move(*path));
  }
  return files;
}

std::vector<FileLock> locks_held_by(int pid) {
  constexpr std::size_t kMaxLocksKept = 64;
  std::vector<FileLock> locks;
  for (const auto& [descriptor, path] : list_open_files(pid)) {
    const auto file = path.starts_with('/') ? read_fdinfo(pid, descriptor) : std::nullopt;
    for (FileLock lock : file ? file->locks : std::vector<FileLock>()) {
      lock.path = path;
      if (locks.size() < kMaxLocksKept) locks.push_back(std::move(lock));
    }
  }
  return locks;
}

std::vector<OpenedFile> search_node_for(const std::function<bool(const std::string&)>& is_wanted) {
  std::vector<OpenedFile> found;
  for (const int pid : numbered_entries("/proc")) {
    for (const auto& [descriptor, path] : list_open_files(pid)) {
      if (auto file = is_wanted(path) ? read_open_file(pid, descriptor) : std::nullopt)
        found.push_back({pid, path, std::move(*file)});
    }
  }
  return found;
}

// stat would give another number on Btrfs and overlays.
std::string device_of(int pid, const OpenFile& file) {
  const std::string mounts = procfs::read(pid, "mountinfo").value_or("");
  for (const std::string_view line : split(mounts, "\n")) {
    const std::vector<std::string_view> fields = split(line, " :");  // "36 35 98:0 / /mnt ..."
    if (fields.size() > 3 && parse_int(fields[0]) == file.mount)
      return fmt::format("{:02x}:{:02x}", parse_int(fields[2]).value_or(0),
                         parse_int(fields[3]).value_or(0));
  }
  return "";
}

std::vector<ListedLock> list_locks() {
  const std::string text = read_whole_file("/proc/locks").value_or("");
  std::vector<ListedLock> locks;
  for (const std::string_view line : split(text, "\n")) {
    if (auto listed = parse_lock(line)) locks.push_back(std::move(*listed));
  }
  return locks;
}

std::optional<FileLock> requested_lock(int pid, std::uint64_t inode) {
  std::vector<ListedLock> requests = list_locks();
  std::erase_if(requests, [&](const ListedLock& each) {
    return !each.is_request || each.pid != pid || each.lock.inode != inode;
  });
  return requests.size() == 1 ? std::optional(requests.front().lock) : std::nullopt;
}

}  // namespace mpiwhy
