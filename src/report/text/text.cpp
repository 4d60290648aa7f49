#include "report/text/text.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kHangingIndent = 2;
constexpr std::array<std::string_view, 5> kColours = {"", "\x1b[1m", "\x1b[1;31m", "\x1b[1;33m",
                                                      "\x1b[1;32m"};
constexpr std::string_view kFixLabel = "Fix: ";
constexpr std::string_view kReset = "\x1b[0m";

class Printer {
 public:
  explicit Printer(const TextStyle& style) : style_(style) {}

  void operator()(Document::Gap /*gap*/) { gap(); }

  void operator()(const Document::Paragraph& each) {
    write(each.indent, each.tone, each.label, each.text);
  }

  void operator()(const Document::Headline& headline) {
    gap();
    write(0, Tone::kStrong, headline.text + ".");
  }

  void operator()(const Document::Status& status) { write(0, status.tone, status.text); }

  void operator()(const Document::Hint& hint) { write(0, Tone::kPlain, hint.text); }

  // The command is never wrapped, so that it can be pasted.
  void operator()(const Rerun& rerun) {
    write(0, Tone::kGood, rerun.purpose);
    text_ += "  " + printable(rerun.command) + "\n";
  }

  void operator()(const Document::FindingCard& card) {
    const Finding& finding = *card.finding;
    const bool is_cause = finding.is_cause();
    gap();
    write(0, is_cause ? Tone::kBad : Tone::kWarning,
          fmt::format("{} ({}{}{}): ", is_cause ? "Cause" : "Hazard", name_of(finding.certainty),
                      card.who.empty() ? "" : "; ", card.who),
          fmt::format("{} [{}]", finding.summary, finding.id));
    for (const std::string& line : finding.evidence) write(2, Tone::kPlain, line);
    if (is_cause) gap();
    const std::size_t indent = is_cause ? 0 : 2;
    const std::size_t column = indent + kFixLabel.size();
    for (const std::string& fix : finding.fix) {
      const bool is_first = &fix == finding.fix.data();
      wrap(is_first ? indent : column, column + kHangingIndent, Tone::kGood,
           is_first ? kFixLabel : "", fix);
    }
  }

  void operator()(const Document::Stack& stack) {
    gap();
    write(0, Tone::kStrong, stack.title + ":");
    for (const std::string& line : stack.lines) write(2, Tone::kPlain, line);
  }

  // Its columns are as wide as their cells need, and are never wrapped.
  void operator()(const Document::Table& table) {
    const auto& [indent, rows, has_headings] = table;
    constexpr std::size_t kGap = 2;
    const auto width_of = [](const std::string& cell) { return characters_in(printable(cell)); };
    std::vector<std::size_t> widths;
    for (const auto& row : rows) {
      widths.resize(std::max(widths.size(), row.size()));
      for (std::size_t i = 0; i < row.size(); ++i)
        widths[i] = std::max(widths[i], width_of(row[i]));
    }
    const std::size_t width = std::exchange(style_.width, 0);
    for (const auto& row : rows) {
      std::string line;
      for (std::size_t i = 0; i < row.size(); ++i)
        line += row[i] + std::string(widths[i] + kGap - width_of(row[i]), ' ');
      line.erase(line.find_last_not_of(' ') + 1);
      write(indent, has_headings && &row == &rows.front() ? Tone::kStrong : Tone::kPlain, line);
    }
    style_.width = width;
  }

  void operator()(const Document::UnreadList& list) {
    gap();
    write(0, Tone::kWarning, "Not read:");
    for (const Unread& each : list.shown) write(2, Tone::kPlain, each.source + " " + each.reason);
    if (list.left_out != 0)
      write(2, Tone::kPlain, fmt::format("and {} more; --all lists them", list.left_out));
  }

  std::string take() { return std::move(text_); }

 private:
  void gap() { wants_gap_ = !text_.empty(); }

  // Wrapped lines are indented further.
  void write(std::size_t indent, Tone tone, std::string_view label, std::string_view text = {}) {
    wrap(indent, indent + kHangingIndent + (indent == 0 ? kHangingIndent : 0), tone, label, text);
  }

  void wrap(std::size_t indent, std::size_t later_indent, Tone tone, std::string_view label,
            std::string_view text) {
    const std::string head = printable(label);
    const std::string whole = head + printable(text);
    if (!whole.empty() && std::exchange(wants_gap_, false)) text_ += '\n';
    const std::string_view colour =
        style_.colour ? kColours.at(static_cast<std::size_t>(tone)) : "";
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

  TextStyle style_;
  std::string text_;
  bool wants_gap_ = false;
};

}  // namespace

std::string print_text(const Document& document, const TextStyle& style) {
  Printer printer(style);
  for (const Document::Block& block : document.blocks()) std::visit(printer, block);
  return printer.take();
}

}  // namespace mpiwhy
