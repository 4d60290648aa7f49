// The map of ranks: a tile for each node, a cell for each rank, and their legend.
#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/containers.h"
#include "base/rank_set.h"
#include "base/text.h"
#include "report/html/sections.h"
#include "report/views/grouping.h"
#include "report/views/headline.h"
#include "wording/activity.h"

namespace mpiwhy::html {
namespace {

constexpr std::size_t kMaxNumberedCells = 128;
constexpr std::size_t kMaxCellsInTile = 256;
// These keep the page small enough to mail. The legend counts every rank.
constexpr std::size_t kMaxCells = 16384;
constexpr std::size_t kMaxTiles = 640;
constexpr std::size_t kMaxKindsInLegend = 24;

// Ranks that have the same activity, and are either all to blame or all not.
struct Kind {
  const RankEntry* first = nullptr;
  std::size_t count = 0;
  std::vector<int> ranks;

  auto oddity() const { return std::pair(!first->is_blamed, count); }
};

struct Tile {
  std::string_view host;
  std::vector<std::size_t> entries;
  std::size_t oddest = 0;  // its kind that is blamed, or else rarest
};

// The numbers that pattern_of takes out, with spaces between them.
std::string numbers_in(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789";
  std::string numbers;
  for (std::size_t at = 0; (at = text.find_first_of(kDigits, at)) != std::string_view::npos;) {
    const std::size_t end = std::min(text.find_first_not_of(kDigits, at), text.size());
    numbers.append(" ").append(text.substr(at, end - at));
    at = end;
  }
  return numbers;
}

class RankMap {
 public:
  RankMap(const Diagnosis& job, const std::vector<RankEntry>& entries)
      : job_(job), entries_(entries), is_dense_(entries.size() > kMaxNumberedCells) {
    std::map<std::pair<bool, std::string_view>, std::size_t> by_words;
    for (const RankEntry& entry : entries) {
      const auto [known, is_new] =
          by_words.try_emplace({entry.is_blamed, entry.activity.words}, kinds_.size());
      if (is_new) kinds_.push_back({&entry});
      kind_of_.push_back(known->second);
      ++kinds_[known->second].count;
      if (entry.rank) kinds_[known->second].ranks.push_back(*entry.rank);
    }
    commonest_ = &*std::max_element(kinds_.begin(), kinds_.end(),
                                    [](const Kind& a, const Kind& b) { return a.count < b.count; });
  }

  Markup markup() {
    add_legend();
    markup_.add(
        "<p class='tools scripted' hidden><input id=rank-search type=search inputmode=numeric "
        "placeholder='Go to rank' aria-label='Go to rank'> <output id=rank-story aria-live=polite>"
        "Choose a rank with the pointer or the arrow keys.</output></p>\n");
    int size = 0;
    for (const RankEntry& entry : entries_)
      size = std::max({size, entry.rank.value_or(-1) + 1,
                       entry.process != nullptr ? entry.process->size.value_or(0) : 0});
    markup_.add(
        "<div id=map class={} data-size={} role=group aria-label='Ranks by node' tabindex=0>\n",
        is_dense_ ? "dense" : "roomy", size);
    std::size_t cells = 0;
    std::size_t shown = 0;
    for (const Tile& tile : tiles()) {
      if (++shown > kMaxTiles || cells >= kMaxCells) break;
      add_tile(tile);
      cells += tile.entries.size();
    }
    markup_.add("</div>");
    if (cells < entries_.size()) {
      markup_.add("<p class=note>Not drawn: {}. The nodes with the rarest states come first.</p>",
                  counted(entries_.size() - cells, "more rank"));
    }
    markup_.add("<ol id=patterns hidden>");
    for (const std::string_view pattern : patterns_) markup_.add("<li>{}</li>", pattern);
    markup_.add("</ol>\n");
    return std::move(markup_);
  }

 private:
  std::vector<Tile> tiles() const {
    std::vector<Tile> tiles;
    std::unordered_map<std::string_view, std::size_t> by_host;
    for (std::size_t index = 0; index < entries_.size(); ++index) {
      const Snapshot* process = entries_[index].process;
      const std::string_view host =
          process != nullptr && process->host ? std::string_view(*process->host) : "node unknown";
      auto [known, is_new] = by_host.try_emplace(host);
      if (is_new || tiles[known->second].entries.size() == kMaxCellsInTile) {
        known->second = tiles.size();
        tiles.push_back({host, {}, kind_of_[index]});
      }
      Tile& tile = tiles[known->second];
      tile.entries.push_back(index);
      if (kinds_[kind_of_[index]].oddity() < kinds_[tile.oddest].oddity())
        tile.oddest = kind_of_[index];
    }
    if (!is_dense_) return tiles;
    sort_by(tiles, [&](const Tile& each) { return kinds_[each.oddest].oddity(); });
    return tiles;
  }

  // In a dense map the commonest kind has no letter, so that the others stand out.
  std::string_view letter_for(const Kind& kind) const {
    return is_dense_ && &kind == commonest_ ? "" : letter_of(kind.first->activity.state);
  }

  std::string class_for(const Kind& kind) const {
    const bool is_usual = is_dense_ && &kind == commonest_;
    return std::string(class_of(kind.first->activity.state)) + (is_usual                ? " usual"
                                                                : kind.first->is_blamed ? " blamed"
                                                                                        : "");
  }

  void add_legend() {
    std::vector<const Kind*> kinds;
    kinds.reserve(kinds_.size());
    for (const Kind& kind : kinds_) kinds.push_back(&kind);
    sort_by(kinds, &Kind::oddity);
    markup_.add("<ul class=legend>");
    for (const Kind* kind : kinds) {
      if (kind != commonest_ && kinds.size() > kMaxKindsInLegend &&
          kind->oddity() >= kinds[kMaxKindsInLegend - 1]->oddity())
        continue;
      markup_.add("<li><i class='{}'>{}</i> <b>{} {}</b> <span>{}</span>", class_for(*kind),
                  letter_for(*kind), kind->count, kind->first->activity.words,
                  kind->ranks.empty() ? "" : ranks_in_words(kind->ranks));
      if (kind->first->is_blamed) markup_.add(" <b class=tag>to blame</b>");
      markup_.add("</li>");
    }
    if (kinds.size() > kMaxKindsInLegend) markup_.add("<li>and other states</li>");
    markup_.add("</ul>\n");
  }

  std::string story_of(std::size_t index) const {
    const RankEntry& entry = entries_[index];
    if (entry.absent != nullptr)
      return fmt::format("Rank {} {}.", entry.absent->rank, entry.absent->detail);
    const Snapshot& process = *entry.process;
    const Thread* leader = process.leading_thread();
    const RankState state = entry.activity.state;
    if (leader == nullptr || state == RankState::kEnded || state == RankState::kStopped ||
        state == RankState::kUnknown)
      return fmt::format("{}: {}.", subject(job_, {index}), entry.activity.words);
    return fmt::format("{} {}.", subject(job_, {index}), activity(process, *leader));
  }

  // A cell stores only the numbers of its sentence. page.js fills them into the shared pattern.
  void add_cell(std::size_t index) {
    const RankEntry& entry = entries_[index];
    const Kind& kind = kinds_[kind_of_[index]];
    const std::string story = printable(story_of(index));
    const auto [known, is_new] = by_pattern_.try_emplace(pattern_of(story), patterns_.size());
    if (is_new) patterns_.push_back(known->first);
    markup_.add("<i class='{}' data-story='{}{}'", class_for(kind), known->second,
                numbers_in(story));
    if (entry.rank) markup_.add(" data-rank={}", *entry.rank);
    if (is_dense_) return markup_.add(">{}</i>", letter_for(kind));
    markup_.add(" title='{}'><small>{}</small> {} </i>", story, letter_for(kind),
                entry.rank ? std::to_string(*entry.rank) : "");
  }

  void add_tile(const Tile& tile) {
    const Kind& oddest = kinds_[tile.oddest];
    std::vector<int> ranks;
    for (const std::size_t index : tile.entries) {
      if (entries_[index].rank) ranks.push_back(*entries_[index].rank);
    }
    markup_.add("<div class='node{}'><p><b>{}</b> {}</p><div>",
                oddest.first->is_blamed && &oddest != commonest_ ? " blamed" : "", tile.host,
                RankSet::of(ranks).brief());
    for (const std::size_t index : tile.entries) add_cell(index);
    markup_.add("</div></div>\n");
  }

  const Diagnosis& job_;
  const std::vector<RankEntry>& entries_;
  bool is_dense_;
  std::vector<Kind> kinds_;
  std::vector<std::size_t> kind_of_;
  const Kind* commonest_ = nullptr;
  std::unordered_map<std::string, std::size_t> by_pattern_;
  std::vector<std::string_view> patterns_;
  Markup markup_;
};

}  // namespace

Markup map_section(const Diagnosis& job, const std::vector<RankEntry>& entries) {
  if (entries.empty() || (entries.size() == 1 && !entries.front().rank)) return {};
  return RankMap(job, entries).markup();
}

}  // namespace mpiwhy::html
