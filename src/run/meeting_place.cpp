#include "run/meeting_place.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "inspect/surroundings/scratch.h"

namespace mpiwhy {
namespace {

namespace fs = std::filesystem;

// The notices are numbers at fixed places in one file, which NFS checks anew at each open. A new
// file's name may take it half a minute to notice.
enum Field : std::size_t { kSamples, kRound, kClosedRound, kIsReported, kIsToEnd, kFields };

constexpr std::uint64_t kRoomWanted = 32U << 20U;

}  // namespace

std::optional<std::string> MeetingPlace::create() {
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
    if (MeetingPlace(folder).post("notices", std::string(kFields * sizeof(int), '\0')))
      return folder;
    MeetingPlace(folder).remove();
  }
  return std::nullopt;
}

void MeetingPlace::remove() const {
  // A watcher may post something between the listing and the removal.
  constexpr int kTries = 3;
  std::error_code error;
  for (int i = 0; i < kTries && fs::exists(folder_, error); ++i) fs::remove_all(folder_, error);
}

std::optional<Notices> MeetingPlace::notices() const {
  const auto fields =
      load<std::array<int, kFields>>(read_whole_file(folder_ + "/notices").value_or(""));
  if (!fields) return std::nullopt;
  return Notices{(*fields)[kRound], std::max(1, (*fields)[kSamples]), (*fields)[kClosedRound],
                 (*fields)[kIsReported] != 0, (*fields)[kIsToEnd] != 0};
}

void MeetingPlace::write_notice(std::size_t field, std::vector<int> values) const {
  const Descriptor file(open((folder_ + "/notices").c_str(), O_WRONLY | O_CLOEXEC));
  [[maybe_unused]] const auto written =
      pwrite(file.get(), values.data(), values.size() * sizeof(int),
             static_cast<off_t>(field * sizeof(int)));
}

void MeetingPlace::call_round(int round, int samples) const {
  write_notice(kSamples, {samples, round});
}
void MeetingPlace::close_round(int round) const { write_notice(kClosedRound, {round}); }
void MeetingPlace::mark_reported() const { write_notice(kIsReported, {1}); }
void MeetingPlace::mark_to_end() const { write_notice(kIsToEnd, {1}); }

bool MeetingPlace::post(const std::string& name, const std::string& text) const {
  try {
    replace_file(fmt::format("{}/{}", folder_, name), text, Durability::kNotNeeded);
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::vector<std::string> MeetingPlace::names_ending_in(const std::string& suffix) const {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder_, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.ends_with(suffix)) names.push_back(name.substr(0, name.size() - suffix.size()));
  }
  std::sort(names.begin(), names.end());
  return names;
}

void MeetingPlace::post_status(const std::string& node, const NodeStatus& status) const {
  post(node + ".status", std::string(as_text(bytes_of(status))));
}

void MeetingPlace::withdraw(const std::string& node) const {
  unlink(fmt::format("{}/{}.status", folder_, node).c_str());
}

std::map<std::string, NodeStatus> MeetingPlace::nodes() const {
  std::map<std::string, NodeStatus> nodes;
  for (const std::string& node : names_ending_in(".status")) {
    const auto text = read_whole_file(fmt::format("{}/{}.status", folder_, node));
    if (const auto status = load<NodeStatus>(text.value_or(""))) nodes[node] = *status;
  }
  return nodes;
}

bool MeetingPlace::post_answer(int round, const std::string& node, const std::string& text) const {
  return post(fmt::format("{}.{}.answer", node, round), text);
}

std::vector<std::string> MeetingPlace::who_answered(int round) const {
  return names_ending_in(fmt::format(".{}.answer", round));
}

std::string MeetingPlace::answer(int round, const std::string& node) const {
  return read_whole_file(fmt::format("{}/{}.{}.answer", folder_, node, round)).value_or("");
}

}  // namespace mpiwhy
