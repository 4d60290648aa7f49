// What the parts of the JSON report are built from.
#pragma once

#include <nlohmann/json.hpp>

#include "diagnose/diagnosis.h"

namespace mpiwhy {

using Json = nlohmann::ordered_json;

template <typename Names, typename Enum>
Json named(const Names& names, Enum value) {
  const std::string_view name = names.at(static_cast<std::size_t>(value));
  return name == "unknown" ? Json() : Json(name);
}

template <typename T>
Json maybe(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

inline Json hex(std::optional<Address> address) {
  return address ? Json(fmt::format("{}", *address)) : Json();
}

template <typename Items, typename Convert>
Json array_of(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

inline Json frame_json(const Frame& frame) {
  Json json = Json::object();
  json["function"] = maybe(frame.function);
  json["module"] = maybe(frame.module);
  json["offset"] = frame.offset ? hex(Address(*frame.offset)) : Json();
  json["file"] = maybe(frame.file);
  json["line"] = maybe(frame.line);
  json["pc"] = hex(frame.pc);
  json["inlined"] = frame.inlined;
  json["folded"] = frame.folded;
  json["python"] = frame.is_python;
  return json;
}

Json wait_graph_json(const Diagnosis& job);
Json cuda_json(const Snapshot& process);
Json heap_json(const Snapshot& process);
Json site_json(const Snapshot& process, const std::optional<HeapSite>& site);
Json surroundings_json(const Snapshot& process);
Json resources_json(const Boxed<Resources>& resources);
Json exit_json(const std::optional<Exit>& exit);

}  // namespace mpiwhy
