#include "report/document.h"

namespace mpiwhy {
namespace {

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80; }

}  // namespace

std::size_t characters_in(std::string_view text) {
  return std::count_if(text.begin(), text.end(), starts_character);
}

std::string shortened(std::string_view text, std::size_t most) {
  constexpr std::string_view kDots = "...";
  if (text.size() <= most) return std::string(text);
  std::size_t end = most - kDots.size();
  while (end != 0 && !starts_character(text[end])) --end;
  return std::string(text.substr(0, end)).append(kDots);
}

void Document::write(std::size_t indent, Tone tone, std::string_view label, std::string_view text) {
  add(Paragraph{indent, tone, std::string(label), std::string(text)});
}

void Document::heading(std::string_view label, std::string_view text) {
  gap();
  write(0, Tone::kStrong, label, text);
}

}  // namespace mpiwhy
