#include "snapshot/log.h"

#include "base/containers.h"

namespace mpiwhy {

const LogClue* LogFacts::clue(LogClue::Kind kind) const {
  return find_first(clues, [&](const LogClue& each) { return each.kind == kind; });
}

}  // namespace mpiwhy
