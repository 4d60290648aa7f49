// The functions that together make up an allocator's interface.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace mpiwhy {

enum class Role : std::uint8_t { kAllocate, kRelease, kResize, kMeasure };

struct FamilyFunction {
  std::string_view symbol;
  Role role;
  std::string_view spelling;  // for operators, whose symbols are mangled

  bool is_operator() const { return !spelling.empty(); }
  bool takes_pointer() const { return role != Role::kAllocate; }
  bool gives_pointer() const { return role == Role::kAllocate || role == Role::kResize; }
  std::string name() const { return std::string(is_operator() ? spelling : symbol); }
};

// In the order in which they are shown.
std::span<const FamilyFunction> allocator_family();

// Stands for an allocator's function that is given a block, but has none of the family's names.
const FamilyFunction& unnamed_release();

// Null if the symbol is not in the family.
const FamilyFunction* family_function(std::string_view symbol);

inline bool is_family_symbol(std::string_view symbol) { return family_function(symbol) != nullptr; }

}  // namespace mpiwhy
