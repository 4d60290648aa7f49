#include "report/text/page.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kHangingIndent = 2;
constexpr std::array<std::string_view, 5> kColours = {"", "\x1b[1m", "\x1b[1;31m", "\x1b[1;33m",
                                                      "\x1b[1;32m"};
constexpr std::string_view kReset = "\x1b[0m";

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80; }

std::size_t characters_in(std::string_view text) {
  return std::count_if(text.begin(), text.end(), starts_character);
}

}  // namespace

std::string shortened(std::string_view text, std::size_t most) {
  constexpr std::string_view kDots = "...";
  if (text.size() <= most) return std::string(text);
  std::size_t end = most - kDots.size();
  while (end != 0 && !starts_character(text[end])) --end;
  return std::string(text.substr(0, end)).append(kDots);
}

void Page::write(std::size_t indent, Tone tone, std::string_view label, std::string_view text) {
  wrap(indent, indent + kHangingIndent + (indent == 0 ? kHangingIndent : 0), tone, label, text);
}

void Page::write_list(std::size_t indent, Tone tone, std::string_view label,
                      const std::vector<std::string>& items) {
  const std::size_t column = indent + label.size();
  for (const std::string& item : items) {
    const bool is_first = &item == &items.front();
    wrap(is_first ? indent : column, column + kHangingIndent, tone, is_first ? label : "", item);
  }
}

void Page::wrap(std::size_t indent, std::size_t later_indent, Tone tone, std::string_view label,
                std::string_view text) {
  const std::string head = printable(label);
  const std::string whole = head + printable(text);
  const std::string_view colour = style_.colour ? kColours.at(static_cast<std::size_t>(tone)) : "";
  std::size_t margin = indent;
  for (std::size_t at = 0; at < whole.size();) {
    std::size_t end = whole.size();
    if (style_.width > margin && end - at > style_.width - margin) {
      // A word that is longer than the line, such as a path, stays whole.
      end = whole.rfind(' ', at + style_.width - margin);
      if (end == std::string::npos || end <= at)
        end = std::min(whole.find(' ', at + 1), whole.size());
    }
    const std::size_t toned = std::clamp(head.size(), at, end);
    text_.append(margin, ' ');
    if (toned > at && !colour.empty()) {
      text_.append(colour).append(whole, at, toned - at).append(kReset);
    } else {
      text_.append(whole, at, toned - at);
    }
    text_.append(whole, toned, end - toned).append("\n");
    at = std::min(whole.find_first_not_of(' ', end), whole.size());
    margin = later_indent;
  }
}

void Page::write_table(std::size_t indent, const std::vector<std::vector<std::string>>& rows) {
  constexpr std::size_t kGap = 2;
  const auto width_of = [](const std::string& cell) { return characters_in(printable(cell)); };
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  const std::size_t width = std::exchange(style_.width, 0);
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i)
      line += row[i] + std::string(widths[i] + kGap - width_of(row[i]), ' ');
    line.erase(line.find_last_not_of(' ') + 1);
    write(indent, &row == &rows.front() ? Tone::kStrong : Tone::kPlain, line);
  }
  style_.width = width;
}

void Page::gap() {
  if (!text_.empty() && !text_.ends_with("\n\n")) text_ += '\n';
}

}  // namespace mpiwhy
