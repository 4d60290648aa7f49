// What the classes of the C++ library stand for: those of libstdc++ and of libc++.
#pragma once

#include "values/value.h"

namespace mpiwhy {

// Each gives nothing for a value of any other type, and throws if the object is not sound.

// The characters of a std::string or a std::string_view, as an array.
std::optional<Value> characters_of(const Value& value);
// The elements of a std::vector or a std::array, as an array.
std::optional<Value> elements_of(const Value& value);
// The size of a map, a set or a list, whose elements are not read. Only libstdc++'s.
std::optional<std::int64_t> count_of_nodes(const Value& value);
// The plain value in a smart pointer, a std::atomic or a std::complex.
std::optional<Value> wrapped_in(const Value& value);

// Clang leaves the description of std::string to the library's debug file.
std::optional<std::uint64_t> size_of_standard_string(const Value& value);

}  // namespace mpiwhy
