#include "logs/read_log.h"

namespace mpiwhy {

void LogReader::read(int /*descriptor*/, std::string_view /*start*/,
                     const std::string& /*source*/) {
  throw Error("is not a core file");
}

LogReading LogReader::finish() { return {}; }

}  // namespace mpiwhy
