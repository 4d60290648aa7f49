// Whole-container forms of the searches that the engine uses most.
#pragma once

#include <algorithm>
#include <iterator>
#include <utility>

namespace mpiwhy {

template <typename Container, typename Item>
bool contains(const Container& items, const Item& item) {
  return std::find(std::begin(items), std::end(items), item) != std::end(items);
}

// A pointer to the first item that passes the test, or null.
template <typename Container, typename Test>
auto* find_first(Container& items, Test test) {
  const auto found = std::find_if(std::begin(items), std::end(items), test);
  return found == std::end(items) ? nullptr : &*found;
}

template <typename Container, typename Item>
void add_once(Container& items, Item&& item) {
  if (!contains(items, item)) items.emplace_back(std::forward<Item>(item));
}

}  // namespace mpiwhy
