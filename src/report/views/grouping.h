// Lines of text, each shown once with the ranks that it is true of.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/containers.h"
#include "diagnose/diagnosis.h"
#include "report/document.h"

namespace mpiwhy {

// Replaces each number by 0, so that lines which differ only in peers, tags or tids become equal.
std::string pattern_of(std::string_view text);

// The ranks of these processes, shortened unless `all` is set. Empty if none is a rank.
std::string rank_list(const Job& job, const std::vector<std::size_t>& processes, bool all = false);

// Collects the items that have the same key. Groups are in the order of their first items.
template <typename Key, typename Item>
class Groups {
 public:
  void add(Key key, Item item) {
    const auto [known, is_new] = by_key_.try_emplace(std::move(key), groups_.size());
    if (is_new) groups_.push_back({known->first, {}});
    groups_[known->second].second.push_back(item);
  }

  auto take() { return std::move(groups_); }

  auto take_rarest_first() {
    sort_by(groups_, [](const auto& each) { return each.second.size(); });
    return take();
  }

 private:
  std::vector<std::pair<Key, std::vector<Item>>> groups_;
  std::map<Key, std::size_t> by_key_;
};

class Grouping {
 public:
  enum class Order { kOddFirst, kAsAdded };

  explicit Grouping(Order order = Order::kOddFirst) : order_(order) {}

  void add(std::size_t process, const std::string& text);

  // Writes nothing, not even the title, if there are no lines. If there are too many, those that
  // differ only in their numbers are merged.
  void write(Document& document, const Diagnosis& job, std::string_view title);

 private:
  struct Group {
    std::string_view text;  // the first of its lines
    std::vector<std::size_t> processes;
    bool is_mixed = false;
  };

  // Groups the lines by text or by pattern. Stops early once there are more than `most` groups.
  std::vector<Group> groups(bool by_pattern, std::size_t most) const;

  Order order_;
  // In a large job nearly every line may be new, and a table of them all would be slow.
  std::vector<std::string> texts_;
  std::vector<std::pair<std::size_t, std::size_t>> lines_;  // a process, and the index of a text
};

}  // namespace mpiwhy
