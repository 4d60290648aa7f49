// Cuts C, C++, Fortran and Python code into words, numbers and operators.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace mpiwhy {

struct Token {
  enum class Kind : std::uint8_t { kEnd, kWord, kNumber, kQuoted, kOperator };

  Kind kind = Kind::kEnd;
  std::string_view text;  // a part of the code
};

// The last is of the kind kEnd.
std::vector<Token> tokens_in(std::string_view code);

}  // namespace mpiwhy
