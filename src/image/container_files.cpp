#include "image/container_files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace mpiwhy {
namespace {

constexpr std::string_view kRootLink = "/root";
constexpr off_t kMaxCopiedSize = 128 << 20;
constexpr long kFuseMagic = 0x65735546;  // Older headers lack it.

// Only by system calls, since it may run after a fork.
bool copy_small_file(int from, int to) {
  struct stat status {};
  if (fstat(from, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > kMaxCopiedSize)
    return false;
  for (off_t done = 0; done < status.st_size;) {
    if (sendfile(to, from, &done, status.st_size - done) <= 0) return false;
  }
  const std::array<timespec, 2> times = {status.st_atim, status.st_mtim};
  return futimens(to, times.data()) == 0;
}

// A user namespace may be entered by its owner, in a process with one thread. We enter no other
// user's: root would lend its rights to whoever has made that one.
bool copy_from_inside(const std::string& root, const std::string& path, int to) {
  const std::string process = root.substr(0, root.size() - kRootLink.size());
  const Descriptor space(open((process + "/ns/user").c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!space || stat(process.c_str(), &status) != 0 || status.st_uid != geteuid()) return false;
  const pid_t child = fork();
  if (child == 0) {
    const bool is_regular = setns(space.get(), CLONE_NEWUSER) == 0 &&
                            stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
    _exit(is_regular && copy_small_file(open(path.c_str(), O_RDONLY | O_NONBLOCK), to) ? 0 : 1);
  }
  int result = 1;
  while (child > 0 && waitpid(child, &result, 0) < 0 && errno == EINTR) continue;
  return result == 0;
}

}  // namespace

std::string container_root_of(const std::string& path) {
  constexpr std::string_view kStart = "/proc/";
  const std::size_t end = path.find('/', kStart.size());
  if (!path.starts_with(kStart) || end == std::string::npos) return "";
  const std::string root = path.substr(0, end).append(kRootLink);
  return path.starts_with(root + '/') ? root : "";
}

RegularFile open_for_mapping(const std::string& path) {
  const std::string root = container_root_of(path);
  // A file that grows past ulimit -f would raise SIGXFSZ.
  rlimit limit{};
  if (root.empty() || getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < kMaxCopiedSize)
    return open_regular_file(path);
  Descriptor copy(memfd_create("mpiwhy-copy", MFD_CLOEXEC));
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 && errno == EACCES &&
      copy_from_inside(root, path, copy.get()) && fstat(copy.get(), &status) == 0)
    return {std::move(copy), static_cast<std::uint64_t>(status.st_size), status.st_mtime};
  RegularFile file = open_regular_file(path);
  struct statfs system {};
  fstatfs(file.descriptor.get(), &system);
  if ((system.f_type == kFuseMagic || system.f_type == OVERLAYFS_SUPER_MAGIC) &&
      copy_small_file(file.descriptor.get(), copy.get()))
    file.descriptor = std::move(copy);
  return file;
}

}  // namespace mpiwhy
