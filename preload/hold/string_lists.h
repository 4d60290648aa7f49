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
