// Builds HTML, and escapes every value that is filled in.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <type_traits>

namespace mpiwhy::html {

// Safe as an element's content, and as an attribute's value in quotes.
std::string escaped(std::string_view text);

class Markup {
  template <typename Value>
  using Safe = std::conditional_t<std::is_arithmetic_v<Value>, Value, std::string>;

 public:
  // The pattern is markup, and only a literal will do. The values for its {} are escaped.
  template <typename... Values>
  void add(fmt::format_string<Safe<Values>...> pattern, const Values&... values) {
    text_ += fmt::format(pattern, safe(values)...);
  }

  const std::string& text() const { return text_; }

 private:
  template <typename Value>
  static Safe<Value> safe(const Value& value) {
    if constexpr (std::is_arithmetic_v<Value>) {
      return value;
    } else {
      return escaped(value);
    }
  }

  std::string text_;
};

}  // namespace mpiwhy::html
