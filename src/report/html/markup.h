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
 public:
  // The pattern is markup, and only a literal will do. The values for its {} are escaped.
  template <typename... Values>
  void add(fmt::format_string<const Values&...> pattern, const Values&... values) {
    fill(pattern, safe(values)...);
  }

  const std::string& text() const { return text_; }

 private:
  template <typename Value>
  static auto safe(const Value& value) {
    if constexpr (std::is_arithmetic_v<Value>) {
      return value;
    } else {
      return escaped(value);
    }
  }

  template <typename... Values>
  void fill(fmt::string_view pattern, const Values&... values) {
    text_ += fmt::vformat(pattern, fmt::make_format_args(values...));
  }

  std::string text_;
};

}  // namespace mpiwhy::html
