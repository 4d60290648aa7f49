// Argument lists, environments and views of them, without allocating or throwing.
#pragma once

#include <algorithm>
#include <cstring>
#include <string_view>

namespace mpiwhy::preload {

using Strings = char* const*;

inline std::string_view after(std::string_view text, std::size_t count) {
  text.remove_prefix(std::min(count, text.size()));
  return text;
}

inline std::size_t count_of(Strings strings) {
  std::size_t count = 0;
  while (strings != nullptr && strings[count] != nullptr) ++count;
  return count;
}

// Calls visit(item) for each item of a list such as LD_PRELOAD.
template <typename Visit>
void each_in_list(std::string_view list, Visit visit) {
  while (!list.empty()) {
    const std::size_t length = std::min(list.find(':'), list.size());
    if (length != 0) visit(std::string_view(list.data(), length));
    list = after(list, length + 1);
  }
}

inline std::string_view after_items(std::string_view list, std::string_view as_many) {
  each_in_list(as_many,
               [&](auto) { list = after(list, std::min(list.find(':'), list.size()) + 1); });
  return list;
}

inline std::string_view or_empty(const char* text) { return text != nullptr ? text : ""; }

// Null if it is not set.
inline const char* value_in(Strings environment, std::string_view name) {
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    if (std::strncmp(*environment, name.data(), name.size()) == 0 &&
        (*environment)[name.size()] == '=')
      return *environment + name.size() + 1;
  }
  return nullptr;
}

}  // namespace mpiwhy::preload
