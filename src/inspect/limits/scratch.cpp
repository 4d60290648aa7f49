#include "inspect/limits/scratch.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <filesystem>

#include "base/deadline.h"
#include "base/text.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxEntries = 20000;
constexpr std::uint64_t kBlockSize = 512;

template <typename Iterator, typename Visit>
void each_entry(const fs::path& folder, Visit visit) {
  std::error_code error;
  Iterator entry(folder, fs::directory_options::skip_permission_denied, error);
  for (std::size_t seen = 0; !error && entry != Iterator() && seen < kMaxEntries;
       entry.increment(error), ++seen)
    visit(entry->path());
}

std::uint64_t bytes_under(const fs::path& folder) {
  std::uint64_t bytes = 0;
  each_entry<fs::recursive_directory_iterator>(folder, [&](const fs::path& path) {
    if (struct stat status{}; lstat(path.c_str(), &status) == 0)
      bytes += status.st_blocks * kBlockSize;
  });
  return bytes;
}

// Open MPI 3 and 4 keep ompi.HOST.UID/pid.PID; version 5 keeps prte.HOST.PID.UID, or ompi.PID.
// Another host's pids mean nothing here.
std::vector<StaleFolder> stale_folders(const std::string& root, const std::string& folder) {
  const std::string full_name = procfs::host_name();
  const std::string host = full_name.substr(0, full_name.find('.'));
  std::vector<StaleFolder> stale;
  const auto add_if_dead = [&](const fs::path& path, std::string_view pid) {
    std::error_code error;
    if (parse_number(pid) && !fs::exists(fmt::format("/proc/{}", pid), error))
      stale.push_back({path.native().substr(root.size()), bytes_under(path)});
  };
  each_entry<fs::directory_iterator>(root + folder, [&](const fs::path& path) {
    const auto parts = split(base_name(path.native()), ".");
    if (parts.size() == 2 && parts[0] == "ompi") return add_if_dead(path, parts[1]);
    if (parts.size() < 3 || parts[1] != host) return;
    if (parts[0].starts_with("prte")) return add_if_dead(path, parts[parts.size() - 2]);
    if (parts[0] != "ompi") return;
    each_entry<fs::directory_iterator>(path, [&](const fs::path& inner) {
      const std::string_view name = base_name(inner.native());
      if (name.starts_with("pid.")) add_if_dead(inner, name.substr(name.find('.') + 1));
    });
  });
  std::sort(stale.begin(), stale.end(),
            [](const auto& a, const auto& b) { return a.path < b.path; });
  return stale;
}

std::optional<ScratchFolder> survey(ScratchFolder::Use use, const std::string& root,
                                    const std::string& path) {
  struct statvfs system {};
  if (statvfs((root + path).c_str(), &system) != 0 || system.f_blocks == 0) return std::nullopt;
  ScratchFolder folder{use, path, system.f_bavail * system.f_frsize,
                       system.f_blocks * system.f_frsize};
  if (system.f_files != 0) folder.free_inodes = system.f_favail;
  if (folder.lacks_bytes() || folder.lacks_inodes()) folder.stale = stale_folders(root, path);
  return folder;
}

}  // namespace

std::optional<ScratchFolder> survey_folder(ScratchFolder::Use use, const std::string& root,
                                           const std::string& path) {
  const auto make_worker = [&](std::size_t /*place*/) {
    return [use, root, path](std::size_t /*item*/) { return survey(use, root, path); };
  };
  return run_with_deadline<std::optional<ScratchFolder>>(1, std::chrono::seconds(1), make_worker)
      .front()
      .value_or(std::nullopt);
}

}  // namespace mpiwhy
