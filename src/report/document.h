// What a view builds. It holds all the wording; the text and the HTML only print it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "diagnose/finding.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

enum class Tone : std::uint8_t { kPlain, kStrong, kBad, kWarning, kGood };

// How much a document may leave out.
enum class Detail : std::uint8_t { kScreen, kPage, kAll };

class Document {
 public:
  struct Gap {};
  // Only the label takes the tone.
  struct Paragraph {
    std::size_t indent = 0;
    Tone tone = Tone::kPlain;
    std::string label;
    std::string text;
  };
  // How a group of processes failed.
  struct Headline {
    std::string text;
  };
  // What the other processes do.
  struct Status {
    Tone tone = Tone::kPlain;
    std::string text;
  };
  // A command to try next. The HTML page leaves it out, since it is often read on another machine.
  struct Hint {
    std::string text;
  };
  struct FindingCard {
    const Finding* finding = nullptr;
    std::string who;    // empty if the text around it names them
    std::string ranks;  // to blame
    std::string title;  // the summary, as a sentence
  };
  struct Stack {
    std::string title;
    std::vector<std::string> lines;
  };
  struct Table {
    std::size_t indent = 0;
    std::vector<std::vector<std::string>> rows;
    bool has_headings = true;  // in its first row
  };
  struct UnreadList {
    std::span<const Unread> shown;
    std::size_t left_out = 0;
  };
  using Block = std::variant<Gap, Paragraph, Headline, Status, Hint, Rerun, FindingCard, Stack,
                             Table, UnreadList>;

  explicit Document(Detail detail = Detail::kScreen) : detail_(detail) {}

  bool shows_all() const { return detail_ == Detail::kAll; }
  // How many of `count` items to show.
  std::size_t shown(std::size_t count, std::size_t on_screen, std::size_t on_page) const {
    return shows_all() ? count : std::min(count, detail_ == Detail::kPage ? on_page : on_screen);
  }

  void add(Block block) { blocks_.push_back(std::move(block)); }
  void write(std::size_t indent, std::string_view text) { write(indent, Tone::kPlain, "", text); }
  void write(std::size_t indent, Tone tone, std::string_view label, std::string_view text = {});
  void gap() { add(Gap()); }
  // A gap, and then a line with a strong label.
  void heading(std::string_view label, std::string_view text = {});
  const std::vector<Block>& blocks() const { return blocks_; }

  std::string title;  // the answer in one sentence

 private:
  Detail detail_;
  std::vector<Block> blocks_;
};

}  // namespace mpiwhy
