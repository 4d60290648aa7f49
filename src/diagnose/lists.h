// base/containers.h, and the other operations on whole lists that the rules and the views share.
// A test or a key may be a pointer to a member.
#pragma once

#include <algorithm>
#include <functional>
#include <iterator>
#include <vector>

#include "base/containers.h"

namespace mpiwhy {

template <typename Container, typename Test>
bool any_of(const Container& items, Test test) {
  return std::any_of(std::begin(items), std::end(items), std::ref(test));
}

template <typename Container, typename Test>
bool all_of(const Container& items, Test test) {
  return std::all_of(std::begin(items), std::end(items), std::ref(test));
}

// Items with equal keys keep their order.
template <typename Item, typename Key, typename Order = std::less<>>
void sort_by(std::vector<Item>& items, Key key, Order order = {}) {
  std::stable_sort(items.begin(), items.end(), [&](const Item& a, const Item& b) {
    return order(std::invoke(key, a), std::invoke(key, b));
  });
}

template <typename Item>
void append(std::vector<Item>& items, std::vector<Item> more) {
  items.insert(items.end(), std::make_move_iterator(more.begin()),
               std::make_move_iterator(more.end()));
}

}  // namespace mpiwhy
