// How a type of the model lists its fields, and an enumeration its values, for a saved snapshot.
#pragma once

#include <string_view>

namespace mpiwhy {

template <typename T>
struct Stored;

// The names are the file's keys, so they never change. They follow the order of the members; one
// that is left out does not compile.
#define MPIWHY_STORED(Type, ...)                             \
  template <>                                                \
  struct Stored<Type> {                                      \
    static constexpr std::string_view kNames = #__VA_ARGS__; \
    static auto with_fields(auto& whole, auto with) {        \
      auto& [__VA_ARGS__] = whole;                           \
      return with(__VA_ARGS__);                              \
    }                                                        \
  }

// In the order of the enumeration, as one string: "first, second".
#define MPIWHY_STORED_ENUM(Type, names)               \
  template <>                                         \
  struct Stored<Type> {                               \
    static constexpr std::string_view kNames = names; \
  }

}  // namespace mpiwhy
