// Joins the lines that a mail program or a terminal has wrapped.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "logs/lines.h"

namespace mpiwhy::logs {

struct JoinedLine {
  std::size_t first = 0;  // the index of its first piece
  std::size_t count = 0;
  std::string text;
};

// Wrapping can only be guessed from the widths of the lines. So nothing is joined unless the
// grammar then finds more in the text than it does in the lines as they stand.
std::vector<JoinedLine> unwrap(std::span<const RawLine> lines, LineReader& reader);

}  // namespace mpiwhy::logs
