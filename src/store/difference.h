// A value of the model as JSON that says only how it differs from another, and the way back.
#pragma once

#include <limits>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/address.h"
#include "base/boxed.h"
#include "base/error.h"
#include "base/text.h"
#include "store/fields.h"

namespace mpiwhy::difference {

using Json = nlohmann::json;

// JSON holds only Unicode, and a path may be any bytes. So "%" and all but ASCII become %XX.
std::string escaped(std::string_view text);
std::string unescaped(std::string_view text);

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
using Inner = std::remove_cvref_t<decltype(*std::declval<T>())>;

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

// Calls visit(name, field of a, field of b).
template <typename T, typename A, typename B, typename Visit>
void each_field(A& a, B& b, Visit visit) {
  const auto first = Stored<T>::tie(a);
  const auto second = Stored<T>::tie(b);
  [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    (visit(names_of<T>()[Index], std::get<Index>(first), std::get<Index>(second)), ...);
  }
  (std::make_index_sequence<std::tuple_size_v<decltype(first)>>());
}

template <typename T>
bool is_same(const T& a, const T& b) {
  if constexpr (Struct<T>) {
    bool same = true;
    each_field<T>(a, b, [&](std::string_view, auto& x, auto& y) { same = same && is_same(x, y); });
    return same;
  } else if constexpr (Nullable<T>) {
    return a && b ? &*a == &*b || is_same(*a, *b) : !a && !b;
  } else if constexpr (kIsA<T, std::vector>) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), is_same<typename T::value_type>);
  } else {
    return a == b;
  }
}

template <typename T>
Json between(const T& base, const T& value);

template <typename T>
[[gnu::noinline]] void add_if_differs(Json& object, std::string_view key, const T& base,
                                      const T& value) {
  if (!is_same(base, value)) object[std::string(key)] = between(base, value);
}

// A list of the same length gives the items that differ, by their index. Any other is given whole.
template <typename Item>
Json between_lists(const std::vector<Item>& base, const std::vector<Item>& value) {
  const bool by_index = Struct<Item> && base.size() == value.size() && !value.empty();
  Json json = by_index ? Json::object() : Json::array();
  for (std::size_t i = 0; i < value.size(); ++i) {
    if (by_index) {
      add_if_differs(json, std::to_string(i), base[i], value[i]);
    } else {
      json.push_back(between(default_value<Item>(), value[i]));
    }
  }
  return json;
}

template <typename T>
Json between(const T& base, const T& value) {
  if constexpr (Struct<T>) {
    Json json = Json::object();
    each_field<T>(base, value,
                  [&](std::string_view key, auto& x, auto& y) { add_if_differs(json, key, x, y); });
    return json;
  } else if constexpr (Nullable<T>) {
    return value ? between(base ? *base : default_value<Inner<T>>(), *value) : Json();
  } else if constexpr (kIsA<T, std::vector>) {
    return between_lists(base, value);
  } else if constexpr (kIsA<T, std::map>) {
    Json json = Json::object();
    for (const auto& [number, text] : value) json[std::to_string(number)] = escaped(text);
    return json;
  } else if constexpr (std::is_enum_v<T>) {
    return names_of<T>().at(static_cast<std::size_t>(value));
  } else if constexpr (std::is_same_v<T, Address>) {
    return fmt::format("{}", value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    return escaped(value);
  } else {
    return value;
  }
}

// All of these throw if the JSON is not of the value's shape.
void expect(bool holds);
std::uint64_t number_in(std::string_view text);
std::size_t index_in(const std::vector<std::string_view>& names, const Json& name);

template <typename T>
void apply(const Json& json, T& value);

template <typename T>
[[gnu::noinline]] void apply_if_there(const Json& object, std::string_view key, T& value) {
  const auto found = object.find(key);
  if (found != object.end()) difference::apply(*found, value);
}

template <typename Item>
void apply_to_list(const Json& json, std::vector<Item>& list) {
  expect(json.is_structured());
  if (json.is_array()) list.clear();
  for (auto item = json.begin(); item != json.end(); ++item)
    difference::apply(*item,
                      json.is_array() ? list.emplace_back() : list.at(number_in(item.key())));
}

template <typename T>
void apply(const Json& json, T& value) {
  if constexpr (Struct<T>) {
    expect(json.is_object());
    each_field<T>(value, value,
                  [&](std::string_view key, auto& x, auto&) { apply_if_there(json, key, x); });
  } else if constexpr (Nullable<T>) {
    if (json.is_null()) return value.reset();
    Inner<T> inner = value ? *value : Inner<T>();
    difference::apply(json, inner);
    if constexpr (!kIsA<T, std::shared_ptr>) {
      value = std::move(inner);
    } else {
      value = std::make_shared<const Inner<T>>(std::move(inner));
    }
  } else if constexpr (kIsA<T, std::vector>) {
    apply_to_list(json, value);
  } else if constexpr (kIsA<T, std::map>) {
    value.clear();
    for (auto item = json.begin(); item != json.end(); ++item)
      difference::apply(*item, value[number_in(item.key())]);
  } else if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(index_in(names_of<T>(), json));
  } else if constexpr (std::is_same_v<T, Address>) {
    value = Address(number_in(json.get_ref<const std::string&>()));
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = unescaped(json.get_ref<const std::string&>());
  } else {
    value = json.get<T>();
  }
}

}  // namespace mpiwhy::difference
