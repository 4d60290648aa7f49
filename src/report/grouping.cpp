#include "report/grouping.h"

#include <algorithm>

#include "base/rank_set.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMostLines = 16;

}  // namespace

void Grouping::add(std::size_t process, const std::string& text) {
  const auto [known, is_new] = by_text_.try_emplace(text, groups_.size());
  if (is_new) groups_.push_back({text, {}});
  std::vector<std::size_t>& processes = groups_[known->second].second;
  if (processes.empty() || processes.back() != process) processes.push_back(process);
}

void Grouping::write(Page& page, const Job& job, std::string_view title) {
  if (groups_.empty()) return;
  if (order_ == Order::kOddFirst) {
    std::stable_sort(groups_.begin(), groups_.end(), [](const auto& a, const auto& b) {
      return a.second.size() < b.second.size();
    });
  }
  page.gap();
  page.write(0, Tone::kStrong, title);
  const std::size_t shown =
      page.style().all ? groups_.size() : std::min(groups_.size(), kMostLines);
  for (const auto& [text, processes] : std::span(groups_).first(shown)) {
    const std::vector<int> ranks = job.ranks_of(processes);
    page.write(2, Tone::kStrong,
               ranks.empty() ? "" : fmt::format("[{}] ", RankSet::of(ranks).text()), text);
  }
  if (shown < groups_.size())
    page.write(2, fmt::format("and {} more; --all or --ranks shows them", groups_.size() - shown));
}

}  // namespace mpiwhy
