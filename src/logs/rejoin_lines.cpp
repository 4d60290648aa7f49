// Joins the lines that a mail program or a terminal has wrapped.
#include <algorithm>
#include <array>
#include <cctype>

#include "base/containers.h"
#include "logs/lines.h"

namespace mpiwhy::logs {
namespace {

constexpr std::size_t kMinWrapWidth = 30;
constexpr std::size_t kMaxMailWidth = 132;
constexpr std::array<std::size_t, 6> kUsualColumns = {72, 76, 78, 80, 100, 120};
constexpr std::size_t kAlikeStart = 6;

struct Wrapping {
  std::size_t width = 0;
  bool at_spaces = false;
  std::size_t column = 0;  // where words are cut
};

bool is_ruler(std::string_view line) {
  return (line.starts_with("----") || line.starts_with("====")) &&
         line.find_first_not_of("-= ") == std::string_view::npos;
}

// The rows of a table fill the width too, but each begins like the row before it.
bool start_alike(std::string_view a, std::string_view b) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  return a.size() >= kAlikeStart && b.size() >= kAlikeStart &&
         std::equal(a.begin(), a.begin() + kAlikeStart, b.begin(),
                    [&](char x, char y) { return x == y || (is_digit(x) && is_digit(y)); });
}

std::size_t first_word(std::string_view line) { return std::min(line.find(' '), line.size()); }

std::size_t last_word(std::string_view line) { return line.size() - line.rfind(' ') - 1; }

// UTF-8's continuation bytes, which take no column.
std::size_t extra_bytes(std::string_view line) {
  return std::count_if(line.begin(), line.end(), [](unsigned char byte) { return byte / 64 == 2; });
}

// Whether the start of `next` would not have fitted at the end of `piece`.
bool is_full(const RawLine& piece, const RawLine& next, Wrapping wrapping) {
  // A space at the very end may have been dropped.
  const std::size_t needed = wrapping.at_spaces ? first_word(next.text) + 1 : 2;
  return piece.width + needed + (piece.text.ends_with(' ') && wrapping.at_spaces ? 1 : 0) >
             wrapping.width &&
         !is_ruler(piece.text) && !is_ruler(next.text);
}

// The ways in which the text may have been wrapped, judged by the widths of its lines.
std::vector<Wrapping> possible_wrappings(std::span<const RawLine> lines) {
  std::string buffer;
  std::array<std::size_t, kMaxTerminalWidth + 2> with_width{};
  std::size_t widest_with_space = 0;
  std::size_t widest = 0;
  for (const RawLine& piece : lines) {
    if (is_ruler(piece.text)) continue;
    ++with_width.at(std::min(piece.width, kMaxTerminalWidth + 1));
    if (piece.width > widest) widest = std::max(widest, piece.width - extra_bytes(piece.text));
    if (piece.width > widest_with_space && widest_with_space <= kMaxMailWidth &&
        first_word(piece.text) + 1 < piece.text.size()) {
      const std::size_t lost = piece.text.size() - clean(piece.text, buffer).size();
      widest_with_space = std::max(widest_with_space, piece.width - lost);
    }
  }

  // Where lines are cut at a column, many end there, and hardly any later (a mail's header may).
  std::size_t column = 0;
  for (std::size_t width = kMaxTerminalWidth, wider = with_width.back(); width >= kMinWrapWidth;
       wider += with_width.at(width--)) {
    if (with_width.at(width) >= 2 && with_width.at(width) >= 4 * wider) {
      column = width;
      break;
    }
  }
  // A long word that was cut is a little wider than the lines that end at a space.
  constexpr std::size_t kLongWord = 16;
  const Wrapping soft{widest_with_space, true,
                      widest <= widest_with_space + kLongWord && column < widest_with_space
                          ? widest
                          : std::max(column, widest_with_space)};
  std::vector<Wrapping> wrappings;
  if (soft.width >= kMinWrapWidth && soft.width <= kMaxMailWidth) wrappings.push_back(soft);
  // One line is enough if it is the longest, ends at a usual column, and a word's tail follows.
  const auto is_cut = [&](const RawLine& line, const RawLine& next) {
    return line.width == widest_with_space && first_word(next.text) == next.text.size() &&
           std::islower(static_cast<unsigned char>(next.text[0])) != 0;
  };
  if (column == 0 && contains(kUsualColumns, widest_with_space) &&
      std::adjacent_find(lines.begin(), lines.end(), is_cut) != lines.end())
    column = widest_with_space;
  if (column != 0) wrappings.push_back({column, false, column});
  return wrappings;
}

std::vector<JoinedLine> join_lines(std::span<const RawLine> lines, Wrapping wrapping,
                                   LineReader& reader) {
  std::vector<JoinedLine> result;
  std::string buffer;
  for (std::size_t i = 0; i + 1 < lines.size(); ++i) {
    const RawLine& piece = lines[i];
    const RawLine& next = lines[i + 1];
    const bool is_joined = !result.empty() && result.back().first + result.back().count > i;
    const std::string_view line = is_joined ? result.back().text : piece.text;
    if (line.size() > kMaxLineBytes || !is_full(piece, next, wrapping) ||
        start_alike(line, next.text) || reader.is_start_of_line(clean(next.text, buffer)))
      continue;
    // A program that wraps at spaces cuts only a word that is longer than a line.
    std::size_t word = last_word(line) + first_word(next.text);
    if (next.text.ends_with('-') && first_word(next.text) == next.text.size() &&
        i + 2 < lines.size())
      word += first_word(lines[i + 2].text);
    const bool is_in_word =
        ((piece.width == wrapping.column ||
          piece.width - extra_bytes(piece.text) == wrapping.column) &&
         (!wrapping.at_spaces || word > wrapping.column - (piece.width - piece.text.size()))) ||
        (line.ends_with('-') && !line.ends_with(" -")) ||
        (piece.width > wrapping.width && !wrapping.at_spaces);
    JoinedLine& joined =
        is_joined ? result.back() : result.emplace_back(JoinedLine{i, 1, std::string(line)});
    if (!is_in_word && !joined.text.ends_with(' ') && !next.text.starts_with(' '))
      joined.text += ' ';
    joined.text += next.text;
    ++joined.count;
  }
  return result;
}

}  // namespace

std::vector<JoinedLine> unwrap(std::span<const RawLine> lines, LineReader& reader) {
  std::string buffer;
  const auto score = [&](std::string_view line) {
    return reader.score(clean(line.substr(0, kMaxLineBytes), buffer));
  };
  std::vector<JoinedLine> best;
  int best_gain = 0;
  for (const Wrapping wrapping : possible_wrappings(lines)) {
    std::vector<JoinedLine> joined = join_lines(lines, wrapping, reader);
    int gain = 0;
    for (const JoinedLine& line : joined) gain += score(line.text);
    for (const JoinedLine& line : joined) {
      for (std::size_t i = 0; i < line.count && gain > best_gain; ++i)
        gain -= score(lines[line.first + i].text);
    }
    if (gain <= best_gain) continue;
    best = std::move(joined);
    best_gain = gain;
  }
  return best;
}

}  // namespace mpiwhy::logs
