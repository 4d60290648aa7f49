// The expressions that mpiwhy evaluates: names, members, elements and arithmetic.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace mpiwhy {

// Python's expressions are parsed as C's. In Fortran, % takes a component and case does not count.
enum class Syntax : std::uint8_t { kC, kFortran };

struct Expression {
  enum class Kind : std::uint8_t {
    kName,
    kNumber,
    kMember,     // of its operand, by ".", "->" or "%"
    kSubscript,  // in square brackets
    kCall,       // or Fortran's subscripts; the first operand is what stands before them
    kRange,      // FIRST:LAST, or no operands for a whole dimension
    kUnary,
    kBinary,
  };

  Kind kind = Kind::kName;
  std::string word;    // the name, the number, the member or the operator
  std::string source;  // as it was written
  std::vector<Expression> operands;
};

// The reason says what is wrong with the text.
Known<Expression> parse_expression(std::string_view text, Syntax syntax);

// A name in source code, with the members and subscripts that follow it.
struct Mention {
  Expression path;
  bool is_assigned = false;  // "=" follows
  bool is_changed = false;   // by that, or by an operator such as "+=" or "++"
  bool has_its_address_taken = false;
  bool is_declared = false;  // it follows what can only be a type
};

// Those in the subscripts and arguments of others too. Comments must have been removed.
std::vector<Mention> mentions_in(std::string_view code, Syntax syntax);

// What stands after each sign of division.
std::vector<Expression> divisors_in(std::string_view code, Syntax syntax);

// The name that a path starts with.
const std::string& root_of(const Expression& path);

}  // namespace mpiwhy
