#include "report/page.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kHangingIndent = 2;
constexpr std::array<std::string_view, 5> kColours = {"", "\x1b[1m", "\x1b[1;31m", "\x1b[1;33m",
                                                      "\x1b[1;32m"};
constexpr std::string_view kReset = "\x1b[0m";

}  // namespace

void Page::write(std::size_t indent, Tone tone, std::string_view label, std::string_view text) {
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
    margin = indent + kHangingIndent + (indent == 0 ? kHangingIndent : 0);
  }
}

void Page::gap() {
  if (!text_.empty() && !text_.ends_with("\n\n")) text_ += '\n';
}

}  // namespace mpiwhy
