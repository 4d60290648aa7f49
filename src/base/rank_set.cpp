#include "base/rank_set.h"

#include <algorithm>
#include <span>

#include "base/containers.h"
#include "base/error.h"
#include "base/text.h"

namespace mpiwhy {
namespace {

using Run = std::pair<int, int>;

constexpr std::size_t kMaxRunsInFull = 8;
constexpr std::size_t kRunsBeforeCut = 3;

std::string text_of(std::span<const Run> runs) {
  std::string text;
  for (const auto& [first, last] : runs) {
    if (!text.empty()) text += ',';
    text += std::to_string(first);
    if (last != first) text += '-' + std::to_string(last);
  }
  return text;
}

}  // namespace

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
  if (!std::is_sorted(ranks.begin(), ranks.end())) std::sort(ranks.begin(), ranks.end());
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
  return any_of(runs_, [&](const auto& run) { return run.first <= rank && rank <= run.second; });
}

std::string RankSet::text() const { return text_of(runs_); }

std::string RankSet::brief() const {
  if (runs_.size() <= kMaxRunsInFull) return text();
  std::int64_t count = 0;
  for (const auto& [first, last] : runs_) count += std::int64_t{last} - first + 1;
  const std::span runs = runs_;
  return fmt::format("{},...,{} ({} in all)", text_of(runs.first(kRunsBeforeCut)),
                     text_of(runs.last(1)), count);
}

std::string ranks_in_words(const std::vector<int>& ranks) {
  return (ranks.size() == 1 ? "rank " : "ranks ") + RankSet::of(ranks).brief();
}

}  // namespace mpiwhy
