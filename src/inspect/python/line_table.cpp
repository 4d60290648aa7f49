#include "inspect/python/line_table.h"

namespace mpiwhy {
namespace {

using Line = std::int64_t;  // A damaged table must not overflow it.

// Pairs of steps: the new line starts once the address has moved on.
Line in_pairs(Bytes table, Line line, std::int64_t offset) {
  for (std::size_t at = 0; at + 1 < table.size(); at += 2) {
    offset -= static_cast<std::uint8_t>(table[at]);
    if (offset < 0) break;
    line += static_cast<std::int8_t>(table[at + 1]);
  }
  return line;
}

// In 3.10, each pair is the length of a range and the step to its line.
std::optional<Line> in_ranges(Bytes table, Line line, std::int64_t offset) {
  for (std::size_t at = 0; at + 1 < table.size(); at += 2) {
    const auto step = static_cast<std::int8_t>(table[at + 1]);
    if (step != INT8_MIN) line += step;
    offset -= static_cast<std::uint8_t>(table[at]);
    if (offset < 0) return step != INT8_MIN ? std::optional(line) : std::nullopt;
  }
  return std::nullopt;
}

// Six bits a byte, the lowest first, and the sign in the lowest of all.
Line signed_number(Bytes bytes) {
  constexpr unsigned kMore = 64;
  std::uint64_t value = 0;
  for (std::size_t at = 0; at < bytes.size() && at < 6; ++at) {
    const auto byte = static_cast<std::uint8_t>(bytes[at]);
    value |= std::uint64_t{byte % kMore} << (6 * at);
    if ((byte & kMore) == 0) break;
  }
  return static_cast<Line>(value / 2) * (value % 2 != 0 ? -1 : 1);
}

// From 3.11, only an entry's first byte has its top bit set. It holds a form and a length.
std::optional<Line> in_locations(Bytes table, Line line, std::int64_t offset) {
  enum Form { kSameLine = 10, kTwoLinesOn = 12, kNoColumns = 13, kLong = 14, kNone = 15 };
  for (std::size_t at = 0; at < table.size(); ++at) {
    const auto byte = static_cast<std::uint8_t>(table[at]);
    if (byte < 128) continue;
    const int form = byte / 8 % 16;
    if (form >= kSameLine && form <= kTwoLinesOn) line += form - kSameLine;
    if (form == kNoColumns || form == kLong) line += signed_number(table.subspan(at + 1));
    offset -= 2 * (byte % 8 + 1);
    if (offset < 0) return form != kNone ? std::optional(line) : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace

std::optional<int> python_line(int minor, Bytes table, int first_line, std::int64_t offset) {
  if (offset < 0) return first_line;  // It has not begun to run.
  const std::optional<Line> line = minor < 10    ? in_pairs(table, first_line, offset)
                                   : minor == 10 ? in_ranges(table, first_line, offset)
                                                 : in_locations(table, first_line, offset);
  return line >= 0 && line <= INT32_MAX ? std::optional(static_cast<int>(*line)) : std::nullopt;
}

}  // namespace mpiwhy
