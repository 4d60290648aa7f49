#include "job/run/settings.h"

#include <algorithm>

#include "base/error.h"
#include "job/shell_word.h"

namespace mpiwhy {

using std::chrono::milliseconds;

std::string RunSettings::encode() const {
  return to_shell_word({{"folder", folder},
                        {"hang_after", hang_after.count()},
                        {"replica", use_replica},
                        {"values", keeps_values}}) +
         (heap_mode.empty() ? "" : "." + heap_mode);
}

RunSettings RunSettings::decode(std::string_view text) {
  const std::size_t dot = std::min(text.find('.'), text.size());
  try {
    const nlohmann::json fields = from_shell_word(text.substr(0, dot));
    return {fields.at("folder").get<std::string>(), Seconds(fields.at("hang_after").get<double>()),
            fields.at("replica").get<bool>(),
            std::string(text.substr(std::min(dot + 1, text.size()))),
            fields.value("values", false)};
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
