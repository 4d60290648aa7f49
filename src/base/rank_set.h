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
  std::string text() const;

 private:
  std::vector<std::pair<int, int>> runs_;  // first and last, inclusive
};

// "rank 2", "ranks 0-1,3".
std::string ranks_in_words(const std::vector<int>& ranks);

}  // namespace mpiwhy
