// Writes a value as its language would.
#pragma once

#include "values/value.h"

namespace mpiwhy {

struct Formatted {
  std::string text;
  bool is_cut = false;
};

// With at most so many elements and members in all. Throws if nothing of it is known.
Formatted format_value(const Value& value, std::size_t most);

// In quotes, with C's escapes.
std::string quoted_text(std::string_view text, char quote = '"');
// The shortest text that gives this very number again.
std::string real_text(long double number, std::uint64_t size);

}  // namespace mpiwhy
