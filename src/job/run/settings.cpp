#include "job/run/settings.h"

#include <algorithm>

#include "base/error.h"
#include "job/shell_word.h"

namespace mpiwhy {

using std::chrono::milliseconds;

std::string RunSettings::encode() const {
  return to_shell_word(
      {{"folder", folder}, {"hang_after", hang_after.count()}, {"replica", use_replica}});
}

RunSettings RunSettings::decode(std::string_view text) {
  try {
    const nlohmann::json fields = from_shell_word(text);
    return {fields.at("folder").get<std::string>(), Seconds(fields.at("hang_after").get<double>()),
            fields.at("replica").get<bool>()};
  } catch (const nlohmann::json::exception&) {
    throw Error("'{}' does not describe a run", text);
  }
}

Seconds RunSettings::period() const {
  constexpr int kSamplesPerWait = 6;
  return std::clamp<Seconds>(hang_after / kSamplesPerWait, milliseconds(250),
                             std::chrono::minutes(1));
}

}  // namespace mpiwhy
