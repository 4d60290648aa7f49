#include "preload/hold/library_files.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <charconv>
#include <cstdio>
#include <optional>

#include "preload/common/guards.h"
#include "preload/hold/kept_variables.h"
#include "preload/hold/monitor_client.h"

namespace mpiwhy::preload {
namespace {

// Far above what a shell or a program on the way would open, and below the usual limit of 1024.
constexpr int kFirstDescriptor = 900;

using Path = std::array<char, PATH_MAX>;
using FileId = std::pair<dev_t, ino_t>;

constinit bool has_own_paths = true;
constinit std::array<char, 4 * PATH_MAX> real_names{};

Path terminated(std::string_view text) {
  Path path;
  path[text.copy(path.data(), path.size() - 1)] = '\0';
  return path;
}

// By system calls: glibc's stat and fcntl have versions that older ones lack.
std::optional<FileId> id_of(int file, const char* path = "") {
  struct stat status {};
  if (syscall(SYS_newfstatat, file, path, &status, AT_EMPTY_PATH) != 0) return std::nullopt;
  return FileId(status.st_dev, status.st_ino);
}

int open_library(std::string_view path) {
  const int file = has_own_paths ? open(terminated(path).data(), O_RDONLY | O_CLOEXEC) : -1;
  if (file >= 0) return file;
  const auto* served =
      std::find(kServedLibraries.begin(), kServedLibraries.end(), after(path, path.rfind('/') + 1));
  if (served == kServedLibraries.end()) return -1;
  return ask_monitor_for_library(static_cast<int>(served - kServedLibraries.begin()));
}

int inheritable_copy(int file) {
  const long copy = syscall(SYS_fcntl, file, F_DUPFD, kFirstDescriptor);
  return copy >= 0 ? static_cast<int>(copy) : dup(file);
}

// Debuggers and backtraces would open the descriptor's path, which is about to lead nowhere.
void rename_library(std::string_view loaded_as, char* name) {
  for (auto* entry = const_cast<link_map*>(recorder::list_at_start().first); entry != nullptr;
       entry = entry->l_next) {
    if (entry->l_name != nullptr && loaded_as == entry->l_name) entry->l_name = name;
  }
}

}  // namespace

void adopt_libraries(std::string_view preload) {
  char* name = real_names.data();
  if (our_libraries().size() >= real_names.size()) return;
  each_in_list(our_libraries(), [&](std::string_view path) {
    const std::string_view loaded_as(preload.data(), std::min(preload.find(':'), preload.size()));
    preload = after(preload, loaded_as.size() + 1);
    if (loaded_as == path || !loaded_as.starts_with("/proc/")) return;
    path.copy(name, path.size());
    const auto real = id_of(AT_FDCWD, name);
    has_own_paths = has_own_paths && real && real == id_of(AT_FDCWD, terminated(loaded_as).data());
    rename_library(loaded_as, name);
    name += path.size() + 1;
    if (!loaded_as.starts_with(kDescriptorFolder)) return;
    int file = -1;
    std::from_chars(loaded_as.data() + kDescriptorFolder.size(), loaded_as.end(), file);
    close(file);
  });
}

bool are_library_paths_ours() { return has_own_paths; }

bool are_libraries_in_sight() {
  bool is_in_sight = has_own_paths;
  each_in_list(our_libraries(), [&](std::string_view path) {
    is_in_sight = is_in_sight && access(terminated(path).data(), R_OK) == 0;
  });
  return is_in_sight;
}

LibraryFiles::LibraryFiles(std::string_view libraries) {
  is_whole_ = access(kDescriptorFolder.data(), X_OK) == 0;
  each_in_list(libraries, [&](std::string_view path) {
    const int file = is_whole_ && count_ < kMaxFiles ? open_library(path) : -1;
    const int copy = file >= 0 ? inheritable_copy(file) : -1;
    if (file >= 0) close(file);
    is_whole_ = copy >= 0;
    if (is_whole_) files_[count_++] = copy;
  });
  while (!is_whole_ && count_ != 0) close(files_[--count_]);
  write_paths("self");
}

LibraryFiles::~LibraryFiles() {
  const recorder::KeepErrno keep;
  while (count_ != 0) close(files_[--count_]);
}

void LibraryFiles::write_paths(const char* process) {
  std::size_t size = 0;
  for (std::size_t i = 0; i < count_ && size < paths_.size(); ++i) {
    size += std::snprintf(&paths_[size], paths_.size() - size, "%s/proc/%s/fd/%d",
                          i != 0 ? ":" : "", process, files_[i]);
  }
}

std::string_view LibraryFiles::lasting_paths(std::string_view libraries) {
  // Never destroyed. The program may have closed them since, or have forked.
  alignas(LibraryFiles) static constinit std::array<char, sizeof(LibraryFiles)> room{};
  static constinit LibraryFiles* files = nullptr;
  static constinit std::array<std::optional<FileId>, kMaxFiles> ids{};
  static constinit std::atomic<pid_t> user = 0;
  static constinit std::array<char, 16> written_for{};
  std::array<char, 16> process{};  // our pid as this /proc has it
  if (readlink("/proc/self", process.data(), process.size() - 1) <= 0) return "";
  while (user.exchange(getpid()) == getpid()) sched_yield();
  bool is_open = files != nullptr && files->is_whole_;
  for (std::size_t i = 0; is_open && i < files->count_; ++i)
    is_open = id_of(files->files_[i]) == ids[i];
  if (!is_open) files = new (room.data()) LibraryFiles(libraries);
  for (std::size_t i = 0; i < files->count_; ++i) {
    syscall(SYS_fcntl, files->files_[i], F_SETFD, FD_CLOEXEC);
    ids[i] = id_of(files->files_[i]);
  }
  if (!is_open || process != written_for) files->write_paths(process.data());
  written_for = process;
  user = 0;
  return files->paths();
}

}  // namespace mpiwhy::preload
