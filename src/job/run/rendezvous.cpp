#include "job/run/rendezvous.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/file.h"
#include "inspect/limits/scratch.h"

namespace mpiwhy {
namespace {

namespace fs = std::filesystem;

constexpr const char* kControlFile = "control";
constexpr std::uint64_t kRoomWanted = 32U << 20U;

// On a node that does not share the directory, another user could create it, and have our ranks
// killed through its control file. So we check its owner, and then use only the descriptor that was
// checked.
class PrivateDirectory {
 public:
  explicit PrivateDirectory(const std::string& path)
      : folder_(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) {
    struct stat status {};
    if (fstat(folder_.get(), &status) != 0 || status.st_uid != geteuid() ||
        (status.st_mode & (S_IWGRP | S_IWOTH)) != 0)
      folder_ = Descriptor();
  }

  Descriptor open(const std::string& name, int flags) const {
    return Descriptor(openat(folder_.get(), name.c_str(), flags | O_CLOEXEC, S_IRUSR | S_IWUSR));
  }

  std::string read(const std::string& name) const {
    return read_to_end(open(name, O_RDONLY).get()).value_or("");
  }

  // Readers see the whole text or no file.
  bool write(const std::string& name, std::string_view text) const {
    const std::string draft = fmt::format("{}.{}.part", name, getpid());
    if (write_all(open(draft, O_WRONLY | O_CREAT | O_TRUNC).get(), text) &&
        renameat(folder_.get(), draft.c_str(), folder_.get(), name.c_str()) == 0)
      return true;
    remove(draft);
    return false;
  }

  void remove(const std::string& name) const { unlinkat(folder_.get(), name.c_str(), 0); }

  // The names are returned without the suffix.
  std::vector<std::string> names_ending_in(const std::string& suffix) const {
    std::vector<std::string> names;
    std::error_code error;
    for (fs::directory_iterator entry(fmt::format("/proc/self/fd/{}", folder_.get()), error);
         !error && entry != fs::directory_iterator(); entry.increment(error)) {
      const std::string name = entry->path().filename();
      if (name.ends_with(suffix)) names.push_back(name.substr(0, name.size() - suffix.size()));
    }
    std::sort(names.begin(), names.end());
    return names;
  }

 private:
  Descriptor folder_;
};

std::string snapshot_suffix(int round) { return fmt::format(".{}.answer", round); }

std::string first_ending_in(const PrivateDirectory& folder, const std::string& suffix) {
  const std::vector<std::string> names = folder.names_ending_in(suffix);
  return names.empty() ? "" : folder.read(names.front() + suffix);
}

}  // namespace

std::optional<std::string> RendezvousDirectory::create() {
  std::error_code ignored;
  const char* home = std::getenv("HOME");
  for (const std::string& parent :
       {fs::current_path(ignored).native(), std::string(home != nullptr ? home : ""),
        std::string("/tmp"), std::string("/dev/shm")}) {
    const auto room = survey_folder(ScratchFolder::Use::kTemporary, "", parent);
    if (!parent.starts_with('/') ||
        (room && (room->free_bytes < kRoomWanted || room->lacks_inodes())))
      continue;
    std::string folder = parent + "/.mpiwhy-XXXXXX";
    if (mkdtemp(folder.data()) == nullptr) continue;
    if (PrivateDirectory(folder).write(kControlFile, as_text(bytes_of(RunControl()))))
      return folder;
    rmdir(folder.c_str());
  }
  return std::nullopt;
}

void RendezvousDirectory::remove() const {
  // The parent directory's owner may have renamed another of our directories to this name.
  const PrivateDirectory folder(folder_);
  if (!folder.open(kControlFile, O_RDONLY)) return;
  // A monitor may post something between the listing and the removal.
  constexpr int kTries = 3;
  for (int i = 0; i < kTries; ++i) {
    for (const std::string& name : folder.names_ending_in("")) folder.remove(name);
    if (rmdir(folder_.c_str()) == 0) return;
  }
}

std::optional<RunControl> RendezvousDirectory::control() const {
  return load<RunControl>(PrivateDirectory(folder_).read(kControlFile));
}

void RendezvousDirectory::set(int RunControl::*field, int value) const {
  const RunControl layout;
  const auto offset = bytes_of(layout.*field).data() - bytes_of(layout).data();
  const Descriptor file = PrivateDirectory(folder_).open(kControlFile, O_WRONLY);
  [[maybe_unused]] const auto written = pwrite(file.get(), &value, sizeof value, offset);
}

void RendezvousDirectory::start_round(int round, int samples) const {
  set(&RunControl::samples, samples);  // first, since a new round number sets the nodes to work
  set(&RunControl::round, round);
}

void RendezvousDirectory::post_status(const std::string& node, const NodeStatus& status) const {
  PrivateDirectory(folder_).write(node + ".status", as_text(bytes_of(status)));
}

void RendezvousDirectory::withdraw(const std::string& node) const {
  PrivateDirectory(folder_).remove(node + ".status");
}

std::map<std::string, NodeStatus> RendezvousDirectory::nodes() const {
  const PrivateDirectory folder(folder_);
  std::map<std::string, NodeStatus> nodes;
  for (const std::string& node : folder.names_ending_in(".status")) {
    if (const auto status = load<NodeStatus>(folder.read(node + ".status"))) nodes[node] = *status;
  }
  return nodes;
}

bool RendezvousDirectory::post_snapshot(int round, const std::string& node,
                                        const std::string& text) const {
  return PrivateDirectory(folder_).write(node + snapshot_suffix(round), text);
}

std::vector<std::string> RendezvousDirectory::nodes_with_snapshot(int round) const {
  return PrivateDirectory(folder_).names_ending_in(snapshot_suffix(round));
}

std::string RendezvousDirectory::snapshot(int round, const std::string& node) const {
  return PrivateDirectory(folder_).read(node + snapshot_suffix(round));
}

void RendezvousDirectory::discard_snapshots(int round) const {
  const PrivateDirectory folder(folder_);
  for (const std::string& node : folder.names_ending_in(snapshot_suffix(round)))
    folder.remove(node + snapshot_suffix(round));
}

void RendezvousDirectory::post_signal(int round, const std::string& node,
                                      const std::string& text) const {
  PrivateDirectory(folder_).write(fmt::format("{}.{}.signal", node, round), text);
}

std::string RendezvousDirectory::signal(int round) const {
  return first_ending_in(PrivateDirectory(folder_), fmt::format(".{}.signal", round));
}

void RendezvousDirectory::post_warning(const std::string& node, const std::string& text) const {
  if (PrivateDirectory(folder_).write(node + ".warning", text)) set(&RunControl::has_warning, 1);
}

std::string RendezvousDirectory::warning() const {
  return first_ending_in(PrivateDirectory(folder_), ".warning");
}

}  // namespace mpiwhy
