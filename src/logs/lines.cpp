#include "logs/lines.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "base/containers.h"
#include "logs/sixteen_bytes.h"
#include "logs/text_source.h"

namespace mpiwhy::logs {
namespace {

constexpr std::size_t kNarrowestWrap = 30;
constexpr std::size_t kWidestMail = 132;
constexpr std::size_t kWidestTerminal = 320;
constexpr std::array<std::size_t, 6> kUsualColumns = {72, 76, 78, 80, 100, 120};
constexpr std::size_t kAlikeStart = 6;
constexpr std::size_t kLinesSampled = 512;

struct Replacement {
  std::string_view pasted;
  std::string_view original;
};
constexpr auto kReplacements = std::to_array<Replacement>({
    {"\u2018", "'"},   {"\u2019", "'"},  {"\u201c", "\""}, {"\u201d", "\""}, {"\u2026/", "../"},
    {"\u2026", "..."}, {"\u2013", "-"},  {"\u2014", "--"}, {"\u2212", "-"},  {"\u00a0", " "},
    {"\u202f", " "},   {"\u00d7", "x"},  {"\u200b", ""},   {"\ufeff", ""},   {"&lt;", "<"},
    {"&gt;", ">"},     {"&quot;", "\""}, {"&amp;", "&"},   {"&#39;", "'"},   {"&nbsp;", " "},
});

// For a byte, or for sixteen at once.
template <typename T>
auto is_special(T byte) {
  return ((byte < ' ') & (byte != '\t')) | (byte > '~') | (byte == '&');
}

bool has_special(std::string_view line) {
  if (line.size() < sizeof(SixteenBytes)) {
    return std::any_of(line.begin(), line.end(),
                       [](unsigned char byte) { return is_special(byte) != 0; });
  }
  auto found = is_special(load_sixteen(line.data() + line.size() - sizeof(SixteenBytes)));
  for (std::size_t at = 0; at + sizeof(SixteenBytes) < line.size(); at += sizeof(SixteenBytes))
    found |= is_special(load_sixteen(line.data() + at));
  return is_any_set(found);
}

// ECMA-48: ESC [ parameters letter, ESC ] text BEL, or ESC intermediates letter.
std::size_t length_of_escape(std::string_view text) {
  if (text.starts_with("\x1b]")) return std::min(text.find_first_of("\a\x1b", 2), text.size());
  const bool is_sequence = text.starts_with("\x1b[");
  std::size_t end = is_sequence ? 2 : 1;
  while (end < text.size() && text[end] >= ' ' && text[end] < (is_sequence ? '@' : '0')) ++end;
  return std::min(end + 1, text.size());
}

std::string_view clean(std::string_view line, std::string& buffer) {
  if (!has_special(line)) return line;
  buffer.clear();
  while (true) {
    const std::size_t plain =
        std::find_if(line.begin(), line.end(),
                     [](unsigned char byte) { return is_special(byte) != 0; }) -
        line.begin();
    buffer += line.substr(0, plain);
    line.remove_prefix(plain);
    if (line.empty()) return buffer;
    if (static_cast<unsigned char>(line[0]) < ' ') {
      line.remove_prefix(line[0] == '\x1b' ? length_of_escape(line) : 1);
      continue;
    }
    Replacement found{line.substr(0, 1), line.substr(0, 1)};
    for (const Replacement& each : kReplacements) {
      if (line[0] != each.pasted[0] || !line.starts_with(each.pasted)) continue;
      found = each;
      break;
    }
    buffer += found.original;
    line.remove_prefix(found.pasted.size());
  }
}

std::string_view unquoted(std::string_view line) {
  if (line.starts_with("\ufeff")) line.remove_prefix(3);
  while (line.starts_with('>') || line.starts_with("&gt;")) {
    line.remove_prefix(line[0] == '>' ? 1 : 4);
    if (!line.starts_with(' ')) continue;
    line.remove_prefix(1);
    // Wrapping may have put a ">" of the text here; another level of quotation has its space.
    if (line.size() > 1 && line[1] != ' ' && line[1] != '>' && line[0] == '>') break;
  }
  return line;
}

bool is_ruler(std::string_view line) {
  return (line.starts_with("----") || line.starts_with("====")) &&
         line.find_first_not_of("-= ") == std::string_view::npos;
}

// The rows of a table fill the width too, but each begins as the one before it.
bool start_alike(std::string_view a, std::string_view b) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  return a.size() >= kAlikeStart && b.size() >= kAlikeStart &&
         std::equal(a.begin(), a.begin() + kAlikeStart, b.begin(),
                    [&](char x, char y) { return x == y || (is_digit(x) && is_digit(y)); });
}

std::size_t first_word(std::string_view line) { return std::min(line.find(' '), line.size()); }

std::size_t last_word(std::string_view line) { return line.size() - line.rfind(' ') - 1; }

// Beyond one for each character.
std::size_t extra_bytes(std::string_view line) {
  return std::count_if(line.begin(), line.end(), [](unsigned char byte) { return byte / 64 == 2; });
}

bool has_open_bracket(std::string_view line) {
  const std::size_t last = line.find_last_of("<>");
  return last != std::string_view::npos && line[last] == '<';
}

}  // namespace

void LineSplitter::add(std::string_view block) {
  const std::size_t old_size = text_.size();
  text_ += block;
  // A progress bar ends its lines with a carriage return alone.
  for (std::size_t at = old_size; (at = text_.find('\r', at)) != std::string::npos;)
    text_[at] = '\n';
  if (text_.size() < Unpacker::kBlockSize) return;

  // Some lines stay, so that the last block of a log has enough to show how it is wrapped. The
  // cut is after a short line, which cannot have been wrapped.
  const std::string_view text = text_;
  std::size_t cut = text.rfind('\n', text.size() - kLongestLine / 2) + 1;
  std::size_t shortest = text.size();
  for (std::size_t end = cut, tries = 0; end > 1 && tries < 32; ++tries) {
    const std::size_t start = text.rfind('\n', end - 2) + 1;
    if (end - start > 2 && end - start < shortest && cut - end < kLongestLine) {
      shortest = end - start;
      cut = end;
    }
    end = start;
  }
  if (shortest > kWidestTerminal) cut = text.rfind('\n') + 1;
  split(text.substr(0, cut));
  text_.erase(0, cut);
  const std::size_t last = text_.rfind('\n') + 1;
  if (text_.size() - last > kLongestLine)
    text_.erase(last + kLongestLine / 2, text_.size() - last - kLongestLine);
}

void LineSplitter::finish() {
  split(text_);
  text_.clear();
}

void LineSplitter::split(std::string_view text) {
  pieces_.clear();
  bool has_quotes = false;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find('\n'), text.size());
    // Wrapping can bring a ">" of the text to the front of a line.
    const bool is_text =
        text[0] == '>' && !pieces_.empty() && pieces_.back().width == pieces_.back().text.size() &&
        (has_open_bracket(pieces_.back().text) ||
         (!has_quotes && text.substr(0, kLongestLine / 16).find("\n>") == std::string_view::npos));
    has_quotes = has_quotes || (text[0] == '>' && !is_text);
    const std::string_view line = is_text ? text.substr(0, end) : unquoted(text.substr(0, end));
    if (!line.empty()) pieces_.push_back({line, end});
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  const Wrapping wrapping = find_wrapping();
  for (std::size_t i = 0; i < pieces_.size(); ++i) {
    std::string_view line = pieces_[i].text;
    for (bool is_joined = false; wrapping.width != 0 && i + 1 < pieces_.size(); ++i) {
      const Piece& piece = pieces_[i];
      const Piece& next = pieces_[i + 1];
      if (line.size() > kLongestLine || !is_full(piece, next, wrapping) ||
          start_alike(line, next.text) || reader_.is_start_of_line(clean(next.text, cleaned_)))
        break;
      if (!std::exchange(is_joined, true)) joined_ = line;
      // Only a word that is longer than a line is cut by a program that wraps at spaces.
      std::size_t word = last_word(line) + first_word(next.text);
      if (next.text.ends_with('-') && first_word(next.text) == next.text.size() &&
          i + 2 < pieces_.size())
        word += first_word(pieces_[i + 2].text);
      const bool is_in_word =
          ((piece.width == wrapping.column ||
            piece.width - extra_bytes(piece.text) == wrapping.column) &&
           (!wrapping.at_spaces || word > wrapping.column - (piece.width - piece.text.size()))) ||
          (line.ends_with('-') && !line.ends_with(" -")) ||
          (piece.width > wrapping.width && !wrapping.at_spaces);
      if (!is_in_word && !line.ends_with(' ') && !next.text.starts_with(' ')) joined_ += ' ';
      line = joined_ += next.text;
    }
    pass_on(line);
  }
}

bool LineSplitter::is_full(const Piece& piece, const Piece& next, Wrapping wrapping) const {
  // A space at the very end may have been dropped.
  const std::size_t needed = wrapping.at_spaces ? first_word(next.text) + 1 : 2;
  return piece.width + needed + (piece.text.ends_with(' ') && wrapping.at_spaces ? 1 : 0) >
             wrapping.width &&
         !is_ruler(piece.text) && !is_ruler(next.text);
}

LineSplitter::Wrapping LineSplitter::find_wrapping() {
  std::array<std::size_t, kWidestTerminal + 2> with_width{};
  std::size_t widest_with_space = 0;
  std::size_t widest = 0;
  for (const Piece& piece : pieces_) {
    if (is_ruler(piece.text)) continue;
    ++with_width.at(std::min(piece.width, kWidestTerminal + 1));
    if (piece.width > widest) widest = std::max(widest, piece.width - extra_bytes(piece.text));
    if (piece.width > widest_with_space && widest_with_space <= kWidestMail &&
        first_word(piece.text) + 1 < piece.text.size()) {
      const std::size_t lost = piece.text.size() - clean(piece.text, cleaned_).size();
      widest_with_space = std::max(widest_with_space, piece.width - lost);
    }
  }
  const auto goes_on = [&](std::size_t i, Wrapping wrapping) {
    const Piece& next = pieces_[i + 1];
    return !start_alike(pieces_[i].text, next.text) && is_full(pieces_[i], next, wrapping) &&
           !reader_.is_start_of_line(clean(next.text, cleaned_));
  };
  // One line that happens to be the longest shows nothing.
  const auto is_shown = [&](Wrapping wrapping) {
    std::size_t count = 0;
    for (std::size_t i = 0; i + 1 < pieces_.size() && count < 2; ++i)
      count += goes_on(i, wrapping) ? 1 : 0;
    return count == 2;
  };

  // Where lines are cut at a column, many end there, and hardly any later: a mail's own heading
  // may.
  std::size_t column = 0;
  for (std::size_t width = kWidestTerminal, wider = with_width.back(); width >= kNarrowestWrap;
       wider += with_width.at(width--)) {
    if (with_width.at(width) >= 2 && with_width.at(width) >= 4 * wider) {
      column = width;
      break;
    }
  }
  // One line is enough if it is the longest, ends at a usual column, and goes on in lower case.
  for (std::size_t i = 0; column == 0 && i + 1 < std::min(pieces_.size(), kLinesSampled); ++i) {
    const std::size_t width = pieces_[i].width;
    if (width == widest_with_space && contains(kUsualColumns, width) &&
        std::islower(static_cast<unsigned char>(pieces_[i + 1].text[0])) != 0 &&
        goes_on(i, {width, false, width}) &&
        pieces_[i + 1].text.find(' ') == std::string_view::npos && !is_shown({width, true, width}))
      return {width, false, width};
  }
  const Wrapping hard{column, false, column};
  // A long word that was cut is a little wider than the lines that end at a space.
  constexpr std::size_t kLongWord = 16;
  const Wrapping soft{widest_with_space, true,
                      widest <= widest_with_space + kLongWord && column < widest_with_space
                          ? widest
                          : std::max(column, widest_with_space)};
  const bool may_be_hard = column != 0 && is_shown(hard);
  const bool may_be_soft = soft.width >= kNarrowestWrap && soft.width <= kWidestMail;
  if (!may_be_soft) return may_be_hard ? hard : Wrapping();

  // Both kinds fill some lines to the last column, but only one leaves others short. Libraries
  // wrap their own prose, so the lines that the grammar knows have the louder vote.
  constexpr int kVoteOfKnownLine = 8;
  int votes_for_hard = 0;
  for (std::size_t i = 0; may_be_hard && i + 1 < std::min(pieces_.size(), kLinesSampled); ++i) {
    if (!goes_on(i, soft)) continue;
    const Piece& piece = pieces_[i];
    const int vote = reader_.is_start_of_line(clean(piece.text, cleaned_)) ? kVoteOfKnownLine : 1;
    if (piece.width + 1 < column) votes_for_hard -= 2 * vote;
    if (piece.width == column && last_word(piece.text) + first_word(pieces_[i + 1].text) <= column)
      votes_for_hard += vote;
  }
  if (votes_for_hard > 0) return hard;
  return is_shown(soft) ? soft : Wrapping();
}

void LineSplitter::pass_on(std::string_view line) {
  if (line.size() > kLongestLine) {
    joined_ = std::string(line.substr(0, kLongestLine / 2)) +
              std::string(line.substr(line.size() - kLongestLine / 2));
    line = joined_;
  }
  reader_.read_line(clean(line, cleaned_));
}

}  // namespace mpiwhy::logs
