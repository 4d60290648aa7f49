// Builds terminal text: wrapped, indented, coloured, and safe whatever a target's strings hold.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace mpiwhy {

struct TextStyle {
  bool colour = false;
  std::size_t width = 0;  // 0 leaves lines whole, for pipes and files
  bool all = false;       // leave nothing out to fit a screen
};

enum class Tone { kPlain, kStrong, kBad, kWarning, kGood };

// At most that many bytes, of which the last three are dots if it is cut. No character is split.
std::string shortened(std::string_view text, std::size_t most);

class Page {
 public:
  explicit Page(const TextStyle& style) : style_(style) {}

  const TextStyle& style() const { return style_; }

  // One paragraph. Only the label takes the tone; wrapped lines are indented further.
  void write(std::size_t indent, std::string_view text) { write(indent, Tone::kPlain, "", text); }
  void write(std::size_t indent, Tone tone, std::string_view label, std::string_view text = {});

  // Paragraphs that start in one column, after the label.
  void write_list(std::size_t indent, Tone tone, std::string_view label,
                  const std::vector<std::string>& items);

  // Columns as wide as their cells need, under a line of headings. They are never wrapped.
  void write_table(std::size_t indent, const std::vector<std::vector<std::string>>& rows);

  // An empty line, unless there is one already.
  void gap();

  const std::string& text() const { return text_; }

 private:
  void wrap(std::size_t indent, std::size_t later_indent, Tone tone, std::string_view label,
            std::string_view text);

  TextStyle style_;
  std::string text_;
};

}  // namespace mpiwhy
