// The stored fields of what comes from a job log.
#pragma once

#include "model/log.h"
#include "store/fields.h"

namespace mpiwhy {

template <>
struct Stored<LogFacts> {
  static constexpr std::string_view kNames = {};
  static auto tie(auto& /*whole*/) { return std::tie(); }
};

}  // namespace mpiwhy
