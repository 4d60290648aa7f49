// Adds one list to the end of another.
#pragma once

#include <iterator>
#include <vector>

namespace mpiwhy {

template <typename Item>
void append(std::vector<Item>& items, std::vector<Item> more) {
  items.insert(items.end(), std::make_move_iterator(more.begin()),
               std::make_move_iterator(more.end()));
}

}  // namespace mpiwhy
