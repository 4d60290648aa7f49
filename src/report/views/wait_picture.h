// The wait-for graph, folded until it fits a picture: alike ranks and threads share a box.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/views/rank_state.h"

namespace mpiwhy {

struct WaitPicture {
  struct Box {
    std::string title;
    std::string who;  // the title in full; `title` may be shortened
    Activity activity;
    std::string place;
    bool is_blamed = false;
    std::size_t depth = 0;  // 0 for those that wait for nobody, or only within their cycle
    std::optional<std::size_t> cycle;  // a cycle's boxes are in the order of their waits
  };

  struct Arrow {
    std::size_t from = 0;
    std::size_t to = 0;
    bool is_loose = false;  // another rank may end the wait, or it is a guess
    bool is_in_deadlock = false;
  };

  std::vector<Box> boxes;
  std::vector<Arrow> arrows;
  std::size_t boxes_left_out = 0;
};

WaitPicture picture_waits(const Diagnosis& job, const std::vector<RankEntry>& entries);

}  // namespace mpiwhy
