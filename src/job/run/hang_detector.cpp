#include "job/run/hang_detector.h"

#include <utility>

namespace mpiwhy {

bool HangDetector::is_dead(const std::string& node, Seconds now) const {
  const auto known = heard_.find(node);
  return known != heard_.end() && now > known->second.at + 3 * period_ + kMaxSilence;
}

bool HangDetector::is_new_hang(const std::map<std::string, NodeStatus>& nodes, Seconds now) {
  bool some_wait = false;
  bool some_progress = false;
  for (const auto& [node, status] : nodes) {
    const auto [known, is_new] = heard_.try_emplace(node);
    if (is_new || known->second.serial != status.serial) known->second = {status.serial, now};
    if (is_dead(node, now)) continue;
    some_wait = some_wait || status.longest_wait >= hang_after_;
    some_progress = some_progress || status.since_progress < hang_after_;
  }
  if (some_progress || nodes.empty()) is_in_known_hang_ = false;
  if (!some_wait || some_progress || (suspended_at_ && now < *suspended_at_ + hang_after_))
    return false;
  return !std::exchange(is_in_known_hang_, true);
}

}  // namespace mpiwhy
