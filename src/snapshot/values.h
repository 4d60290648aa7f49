// The program's variables and source text. They are saved only with --with-values.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/boxed.h"

namespace mpiwhy {

// A variable, or an expression such as `mesh->cells`.
struct Variable {
  enum class Kind : std::uint8_t {
    kUnknown,
    kInteger,
    kReal,
    kWord,  // a truth value, a character or an enumerator
    kText,
    kPointer,
    kNull,    // a pointer
    kAbsent,  // not allocated, or not associated
    kArray,
    kOther,
  };
  // What it means to the code where its function is. The most telling is first.
  enum class Role : std::uint8_t {
    kInCondition,  // of a loop or a branch
    kInUse,
    kUnset,  // no line so far seems to give it a value
  };

  std::string name;
  Kind kind = Kind::kUnknown;
  std::string text;                      // as the language prints it, or else why it is unknown
  std::string extent;                    // "bounds 1:10", "size 4"
  std::optional<std::string> first_nan;  // its subscripts, such as "(3)"; empty for a number
  // Of the whole value, if the text is cut. It is 0 if the whole was too large to read.
  std::optional<std::uint64_t> digest;
  Role role = Role::kInUse;
  bool is_on_line = false;
  int declared_at = 0;  // the line, for a local variable

  bool is_known() const { return kind != Kind::kUnknown; }
};

// A function of the user's on a thread's stack.
struct FrameValues {
  int tid = 0;
  std::string function;  // "solve()"
  std::string file;
  int line = 0;
  std::string source;  // the statement there; empty if it is not quoted
  std::string unquoted_because;
  std::vector<Variable> variables;
};

// An access on the failing line that cannot succeed.
struct BadAccess {
  enum class Kind : std::uint8_t {
    kNull,
    kWild,   // the pointer leads to no memory
    kFreed,  // it leads into a block that was freed
    kAbsent,
    kOutOfBounds,
    kFarIndex,  // on a pointer, whose bounds are unknown
    kZeroDivisor,
  };

  Kind kind = Kind::kNull;
  Variable base;                  // the pointer, the array or the divisor
  std::optional<Variable> index;  // its name is a number if the source has that
  int dimension = 0;              // counted from 1, if the array has several
  bool is_the_fault = false;      // it leads to the very address that faulted
};

// What `mpiwhy print` found in one process.
struct Printed {
  Variable variable;
  std::string place;     // "solve() (a.c:12)"; empty for a global variable
  bool may_lag = false;  // behind a register, since optimized code was running there
};

struct Values {
  std::vector<FrameValues> frames;  // each thread's are together, innermost first
  std::vector<BadAccess> bad_accesses;
  Boxed<Printed> printed;
};

}  // namespace mpiwhy
