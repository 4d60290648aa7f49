// Finds the rows of the grammar that a line fits.
//
// A pattern with captures costs microseconds, and a log has millions of lines. But it has few
// shapes of line, a shape being the line with every digit made 0, so each is matched once.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "logs/grammar.h"

namespace mpiwhy::logs {

// Where a pattern and its fields were found, counted from the start of the text.
struct Places {
  std::uint16_t end = 0;
  std::uint16_t start = 0;
  std::array<std::array<std::uint16_t, 2>, kFieldCount> fields{};  // start and length
};

struct Match {
  std::string_view text;
  const Places& places;

  // Empty if the pattern did not capture it.
  std::string_view operator[](Field field) const {
    const auto [start, length] = places.fields[static_cast<std::size_t>(field)];
    return {text.data() + start, length};
  }
  std::optional<int> number(Field field) const;
  std::optional<std::uint64_t> hex(Field field) const;
};

// A piece of a line, and the same piece of its shape.
struct Shaped {
  std::string_view text;
  std::string_view shape;

  // The shape lives in the buffer.
  static Shaped of(std::string_view text, std::string& buffer);
  Shaped from(std::size_t start) const { return {text.substr(start), shape.substr(start)}; }
  Shaped first(std::size_t size) const { return {text.substr(0, size), shape.substr(0, size)}; }
  Shaped trimmed() const;
};

// What the start of a piece is: a prefix, or else the text that follows the prefixes.
struct Reading {
  const PrefixRow* prefix = nullptr;
  const LineRow* line = nullptr;
  const ClueRow* clue = nullptr;
  std::uint16_t next_prefix = 0;  // one in the middle; if so, nothing else has been looked for
  bool is_incomplete = false;     // it has a row's keyword, but does not fit it
  Places places;
  std::array<std::uint16_t, 2> clue_count{};
};

class Matcher {
 public:
  Matcher();
  ~Matcher();

  // The result lasts until the next call.
  const Reading& read(Shaped piece);

 private:
  class Patterns;
  struct KnownPrefix {
    std::string shape;
    Reading reading;
  };

  std::unique_ptr<Patterns> patterns_;
  std::vector<KnownPrefix> prefixes_;
  std::size_t oldest_prefix_ = 0;
  std::vector<std::uint64_t> plain_shapes_;  // the hashes of those that fit nothing
  std::vector<std::pair<std::uint64_t, Reading>> shapes_;
};

}  // namespace mpiwhy::logs
