#include "base/rank_set.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace mpiwhy {

RankSet RankSet::parse(std::string_view text) {
  RankSet set;
  for (const std::string_view item : split(text, ", ")) {
    const std::size_t dash = item.find('-');
    const auto first = parse_int(item.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : parse_int(item.substr(dash + 1));
    if (!first || !last || *last < *first) {
      throw Error("'{}' is not a rank or a range of ranks; write them like 0-3,8", item);
    }
    set.runs_.emplace_back(*first, *last);
  }
  if (set.runs_.empty()) throw Error("no ranks are named; write them like 0-3,8");
  return set;
}

RankSet RankSet::of(std::vector<int> ranks) {
  std::sort(ranks.begin(), ranks.end());
  RankSet set;
  for (const int rank : ranks) {
    if (!set.runs_.empty() && rank - 1 <= set.runs_.back().second) {
      set.runs_.back().second = rank;
    } else {
      set.runs_.emplace_back(rank, rank);
    }
  }
  return set;
}

bool RankSet::contains(int rank) const {
  return std::any_of(runs_.begin(), runs_.end(),
                     [&](const auto& run) { return run.first <= rank && rank <= run.second; });
}

std::string RankSet::text() const {
  std::vector<std::string> items;
  items.reserve(runs_.size());
  for (const auto& [first, last] : runs_) {
    items.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
  }
  return join(items, ",");
}

std::string ranks_in_words(const std::vector<int>& ranks) {
  return (ranks.size() == 1 ? "rank " : "ranks ") + RankSet::of(ranks).text();
}

}  // namespace mpiwhy
