#include "wording/processors.h"

#include <fmt/core.h>

#include "base/rank_set.h"

namespace mpiwhy {

std::string processors_in_words(const std::vector<int>& processors) {
  return (processors.size() == 1 ? "processor " : "processors ") + RankSet::of(processors).brief();
}

std::string share_in_words(int percent) {
  return percent <= 100 ? fmt::format("{}% of a processor", percent)
                        : fmt::format("{:.1f} processors", percent / 100.0);
}

}  // namespace mpiwhy
