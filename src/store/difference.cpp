#include "store/difference.h"

#include <simdjson.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace mpiwhy::difference {
namespace {

// JSON holds only Unicode, and a path may be any bytes. So "%" and all but ASCII become %XX.
std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    if (letter == '%' || static_cast<unsigned char>(letter) > INT8_MAX) {
      result += fmt::format("%{:02X}", static_cast<unsigned char>(letter));
    } else {
      result += letter;
    }
  }
  return result;
}

std::string unescaped(std::string_view text) {
  std::string result(text);
  for (std::size_t at = result.find('%'); at != std::string::npos; at = result.find('%', at + 1)) {
    if (const auto byte = parse_number(std::string_view(result).substr(at + 1, 2), 16))
      result.replace(at, 3, 1, static_cast<char>(*byte));
  }
  return result;
}

Json json_of(Empty kind) {
  return kind == Empty::kNull ? Json() : kind == Empty::kObject ? Json::object() : Json::array();
}
Json json_of(std::string_view text) { return escaped(text); }
Json json_of(auto number) { return number; }

}  // namespace

void set(Json& json, Scalar value) {
  json = std::visit([](auto each) { return json_of(each); }, value);
}
Json& add_member(Json& object, std::string_view key) { return object[std::string(key)]; }
Json& add_item(Json& array) { return array.emplace_back(); }

bool is_null(const Parsed& json) { return json.is_null(); }
bool is_array(const Parsed& json) { return json.is_array(); }

template <typename T>
T scalar_in(const Parsed& json) {
  if constexpr (std::is_same_v<T, std::string>) {
    return unescaped(json.get_string());
  } else {
    return T(json);
  }
}
template bool scalar_in(const Parsed&);
template double scalar_in(const Parsed&);
template std::int64_t scalar_in(const Parsed&);
template std::uint64_t scalar_in(const Parsed&);
template std::string scalar_in(const Parsed&);

void each_member(const Parsed& object,
                 const std::function<void(std::string_view, const Parsed&)>& use) {
  for (const auto [key, value] : simdjson::dom::object(object)) use(key, value);
}

void each_item(const Parsed& array, const std::function<void(const Parsed&)>& use) {
  for (const Parsed item : simdjson::dom::array(array)) use(item);
}

void expect(bool holds) {
  if (!holds) throw Error("a value is of the wrong kind");
}

std::uint64_t number_in(std::string_view text) {
  const auto number = parse_literal(text);
  expect(number.has_value());
  return *number;
}

std::size_t index_in(const std::vector<std::string_view>& names, const Parsed& name) {
  const auto found = std::find(names.begin(), names.end(), std::string_view(name));
  expect(found != names.end());
  return found - names.begin();
}

}  // namespace mpiwhy::difference
