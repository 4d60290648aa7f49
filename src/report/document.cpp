#include "report/document.h"

namespace mpiwhy {

void Document::write(std::size_t indent, Tone tone, std::string_view label, std::string_view text) {
  add(Paragraph{indent, tone, std::string(label), std::string(text)});
}

void Document::heading(std::string_view label, std::string_view text) {
  gap();
  write(0, Tone::kStrong, label, text);
}

}  // namespace mpiwhy
