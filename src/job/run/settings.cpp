#include "job/run/settings.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace mpiwhy {

using std::chrono::milliseconds;

std::string RunSettings::encode() const {
  return fmt::format("{}:{:d}:{}", std::chrono::ceil<milliseconds>(hang_after).count(), use_replica,
                     folder);
}

RunSettings RunSettings::decode(std::string_view text) {
  const auto parts = split(text, ":");
  const auto time = parts.size() < 3 ? std::nullopt : parse_number(parts[0]);
  if (!time) throw Error("'{}' does not describe a run", text);
  return {std::string(text.substr(parts[2].data() - text.data())), milliseconds(*time),
          parts[1] == "1"};
}

Seconds RunSettings::period() const {
  constexpr int kLooks = 6;
  return std::clamp<Seconds>(hang_after / kLooks, milliseconds(250), std::chrono::minutes(1));
}

}  // namespace mpiwhy
