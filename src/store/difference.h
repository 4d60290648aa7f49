// A value of the model as JSON that says only how it differs from another, and the way back.
#pragma once

#include <simdjson.h>

#include <functional>
#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <variant>

#include "base/address.h"
#include "base/boxed.h"
#include "base/text.h"
#include "store/fields.h"

namespace mpiwhy::difference {

using Json = nlohmann::json;
// A large job is hundreds of megabytes of JSON, which simdjson parses many times faster.
using Parsed = simdjson::dom::element;

// The templates below reach JSON only through these, since the libraries' inline code compiles
// slowly.
enum class Empty : std::uint8_t { kNull, kObject, kArray };
using Scalar = std::variant<Empty, bool, std::int64_t, std::uint64_t, double, std::string_view>;
void set(Json& json, Scalar value);
Json& add_member(Json& object, std::string_view key);
Json& add_item(Json& array);

// All of these throw if the JSON is not of the value's shape.
bool is_null(const Parsed& json);
bool is_array(const Parsed& json);
template <typename T>
T scalar_in(const Parsed& json);
void each_member(const Parsed& object,
                 const std::function<void(std::string_view, const Parsed&)>& use);
void each_item(const Parsed& array, const std::function<void(const Parsed&)>& use);
std::uint64_t number_in(std::string_view text);
std::size_t index_in(const std::vector<std::string_view>& names, const Parsed& name);
void expect(bool holds);

template <typename T, template <typename...> typename Template>
inline constexpr bool kIsA = false;
template <template <typename...> typename Template, typename... Arguments>
inline constexpr bool kIsA<Template<Arguments...>, Template> = true;

template <typename T>
concept Struct = std::is_class_v<T> && requires {
  Stored<T>::kNames;
};
template <typename T>
concept Nullable = kIsA<T, std::optional> || kIsA<T, Boxed> || kIsA<T, std::shared_ptr>;
template <typename T>
concept List = kIsA<T, std::vector> || kIsA<T, SharedVector>;
template <typename T>
using Inner = std::remove_cvref_t<decltype(*std::declval<T>())>;
// The type of JSON's that holds a T.
template <typename T>
using Widened =
    std::conditional_t<!std::is_integral_v<T> || std::is_same_v<T, bool>, T,
                       std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>>;

template <typename T>
const std::vector<std::string_view>& names_of() {
  static const std::vector<std::string_view> names = split(Stored<T>::kNames, ", ");
  return names;
}

template <typename T>
const T& default_value() {
  static const T value{};
  return value;
}

template <typename T>
bool is_same(const T& a, const T& b) {
  if constexpr (Struct<T>) {
    return Stored<T>::with_fields(a, [&](const auto&... x) {
      return Stored<T>::with_fields(b, [&](const auto&... y) { return (is_same(x, y) && ...); });
    });
  } else if constexpr (Nullable<T>) {
    return a && b ? &*a == &*b || is_same(*a, *b) : !a && !b;
  } else if constexpr (List<T>) {
    bool same = a.size() == b.size();
    for (std::size_t i = 0; same && a.data() != b.data() && i < a.size(); ++i)
      same = is_same(a[i], b[i]);
    return same;
  } else {
    return a == b;
  }
}

template <typename T>
void write(Json& json, const T& base, const T& value);

template <typename T>
[[gnu::noinline]] void add_if_differs(Json& object, std::string_view key, const T& base,
                                      const T& value) {
  if (!is_same(base, value)) write(add_member(object, key), base, value);
}

// A list of the same length gives the items that differ, by their index. Any other is given whole.
template <List T, typename Item = std::ranges::range_value_t<T>>
void write_list(Json& json, const T& base, const T& value) {
  const bool by_index = Struct<Item> && base.size() == value.size() && !value.empty();
  set(json, by_index ? Empty::kObject : Empty::kArray);
  for (std::size_t i = 0; i < value.size(); ++i) {
    if (by_index) {
      add_if_differs(json, std::to_string(i), base[i], value[i]);
    } else {
      write(add_item(json), default_value<Item>(), value[i]);
    }
  }
}

template <typename T>
void write(Json& json, const T& base, const T& value) {
  if constexpr (Struct<T>) {
    set(json, Empty::kObject);
    const std::string_view* name = names_of<T>().data();
    Stored<T>::with_fields(base, [&](const auto&... x) {
      Stored<T>::with_fields(value,
                             [&](const auto&... y) { (add_if_differs(json, *name++, x, y), ...); });
    });
  } else if constexpr (Nullable<T>) {
    value ? write(json, base ? *base : default_value<Inner<T>>(), *value) : set(json, Empty::kNull);
  } else if constexpr (List<T>) {
    write_list(json, base, value);
  } else if constexpr (kIsA<T, std::map>) {
    set(json, Empty::kObject);
    for (const auto& [number, text] : value) set(add_member(json, std::to_string(number)), text);
  } else if constexpr (std::is_enum_v<T>) {
    set(json, names_of<T>().at(static_cast<std::size_t>(value)));
  } else if constexpr (std::is_same_v<T, Address>) {
    set(json, fmt::format("{}", value));
  } else {
    set(json, Widened<T>(value));
  }
}

template <typename T>
[[gnu::noinline]] void read(const Parsed& json, T& value) {
  if constexpr (Struct<T>) {
    each_member(json, [&](std::string_view key, const Parsed& member) {
      const std::string_view* name = names_of<T>().data();
      Stored<T>::with_fields(value, [&](auto&... field) {
        std::ignore = ((key == *name++ && (read(member, field), true)) || ...);
      });
    });
  } else if constexpr (Nullable<T>) {
    if (is_null(json)) return value.reset();
    if constexpr (kIsA<T, std::shared_ptr>) {
      const auto changed = std::make_shared<Inner<T>>(value ? *value : default_value<Inner<T>>());
      read(json, *changed);
      value = changed;
    } else {
      read(json, value ? *value : value.emplace());
    }
  } else if constexpr (kIsA<T, SharedVector>) {
    if (is_array(json)) value = {};
    read(json, value.edit());
  } else if constexpr (kIsA<T, std::vector>) {
    if (!is_array(json))
      return each_member(json, [&](std::string_view key, const Parsed& item) {
        read(item, value.at(number_in(key)));
      });
    value.clear();
    each_item(json, [&](const Parsed& item) { read(item, value.emplace_back()); });
  } else if constexpr (kIsA<T, std::map>) {
    value.clear();
    each_member(
        json, [&](std::string_view key, const Parsed& item) { read(item, value[number_in(key)]); });
  } else if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(index_in(names_of<T>(), json));
  } else if constexpr (std::is_same_v<T, Address>) {
    value = Address(number_in(scalar_in<std::string>(json)));
  } else {
    value = static_cast<T>(scalar_in<Widened<T>>(json));
  }
}

}  // namespace mpiwhy::difference
