// Sets of ranks, written as 0-3,8.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace mpiwhy {

// A job size comes from the target, so nothing is done for each rank of a larger one.
inline constexpr int kLargestJob = 1 << 22;

class RankSet {
 public:
  // Throws if the text is no list of ranks and ranges.
  static RankSet parse(std::string_view text);
  static RankSet of(std::vector<int> ranks);

  bool contains(int rank) const;
  // Exact, as parse takes it.
  std::string text() const;
  // For people. A list that is too long for a line becomes "0,2,4,...,998 (500 in all)".
  std::string brief() const;

 private:
  std::vector<std::pair<int, int>> runs_;  // first and last, inclusive
};

// "rank 2", "ranks 0-1,3". A long list is cut, as by RankSet::brief.
std::string ranks_in_words(const std::vector<int>& ranks);

}  // namespace mpiwhy
