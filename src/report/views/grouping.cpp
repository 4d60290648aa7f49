#include "report/views/grouping.h"

#include <algorithm>
#include <unordered_map>

#include "base/containers.h"
#include "base/rank_set.h"
#include "wording/activity.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxLines = 16;
constexpr std::size_t kLinesBeforeCut = 8;

bool is_digit(char each) { return each >= '0' && each <= '9'; }

}  // namespace

std::string pattern_of(std::string_view text) {
  std::string pattern;
  pattern.reserve(text.size());
  for (const char each : text) {
    if (!is_digit(each)) {
      pattern += each;
    } else if (!pattern.ends_with('0')) {
      pattern += '0';
    }
  }
  return pattern;
}

std::string rank_list(const Job& job, const std::vector<std::size_t>& processes, bool all) {
  const RankSet ranks = RankSet::of(job.ranks_of(processes));
  return all ? ranks.text() : ranks.brief();
}

void Grouping::add(std::size_t process, const std::string& text) {
  const bool is_repeated = !lines_.empty() && text == texts_.back();
  if (!is_repeated) texts_.push_back(text);
  lines_.emplace_back(process, texts_.size() - 1);
}

std::vector<Grouping::Group> Grouping::groups(bool by_pattern, std::size_t most) const {
  std::vector<Group> found;
  std::unordered_map<std::string, std::size_t> by_key;
  std::vector<std::size_t> group_of_text;
  for (const std::string& text : texts_) {
    const auto [known, is_new] =
        by_key.try_emplace(by_pattern ? pattern_of(text) : text, found.size());
    if (is_new) found.push_back({text});
    if (found.size() > most) return found;
    Group& group = found[known->second];
    group.is_mixed = group.is_mixed || group.text != text;
    group_of_text.push_back(known->second);
  }
  for (const auto& [process, text] : lines_) {
    std::vector<std::size_t>& processes = found[group_of_text[text]].processes;
    if (processes.empty() || processes.back() != process) processes.push_back(process);
  }
  return found;
}

void Grouping::write(Document& document, const Diagnosis& job, std::string_view title) {
  if (lines_.empty()) return;
  const bool all = document.shows_all();
  std::vector<Group> found = groups(false, all ? lines_.size() : kMaxLines);
  const bool is_crowded = !all && found.size() > kMaxLines;
  if (is_crowded) found = groups(true, lines_.size());
  if (order_ == Order::kOddFirst)
    sort_by(found, [](const Group& each) { return each.processes.size(); });
  document.heading(title);
  const std::size_t shown = is_crowded ? std::min(found.size(), kLinesBeforeCut) : found.size();
  for (const auto& [text, processes, is_mixed] : std::span(found).first(shown)) {
    const std::string ranks = rank_list(job, processes, all);
    document.write(2, Tone::kStrong, ranks.empty() ? "" : fmt::format("[{}] ", ranks),
                   is_mixed ? fmt::format("alike but for the numbers; {}: {}",
                                          process_name(job.processes[processes.front()]), text)
                            : std::string(text));
  }
  if (shown < found.size())
    document.write(2,
                   fmt::format("and {} more; --all or --ranks shows them", found.size() - shown));
}

}  // namespace mpiwhy
