// Whole-container forms of the algorithms that the engine uses most. The test of any_of() and
// all_of(), and the key of sort_by(), may be a pointer to a member.
#pragma once

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>
#include <vector>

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
void sort_uniquely(std::vector<Item>& items) {
  if (!std::is_sorted(items.begin(), items.end())) std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

template <typename Item>
void append(std::vector<Item>& items, std::vector<Item> more) {
  items.insert(items.end(), std::make_move_iterator(more.begin()),
               std::make_move_iterator(more.end()));
}

}  // namespace mpiwhy
