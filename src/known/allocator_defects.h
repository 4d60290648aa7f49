// Known defects of particular versions of allocators, each with its source.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace mpiwhy {

struct AllocatorIdentity {
  std::optional<std::string> name;
  std::optional<std::string> version;
  std::optional<std::string> own_free;  // such as mi_free, if other modules can call that

  bool operator==(const AllocatorIdentity&) const = default;
};

struct AllocatorDefect {
  std::string_view allocator;
  std::string_view first_version;
  std::string_view fixed_in;
  std::string_view function;
  std::string_view effect;  // completes "its FUNCTION ..."
  std::string_view source;
  std::string_view way_around;  // may be empty
  bool fails_with_room;         // so it can explain a failed allocation
};

std::span<const AllocatorDefect> allocator_defects();

// Null if that version has none, or is unknown.
const AllocatorDefect* defect_of(const AllocatorIdentity& identity);

// What its makers advise when an allocator clashes with another. The allocator is known by its
// name, or else by a word in the path of its library. Empty if there is no such advice.
std::string_view advice_on_clash(std::string_view name, std::string_view path);

}  // namespace mpiwhy
