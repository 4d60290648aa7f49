// Gives back the lines that a job wrote, whatever a terminal or a mail program has done to them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace mpiwhy::logs {

// Of a longer line, the start and the end are kept.
inline constexpr std::size_t kLongestLine = 16384;

class LineReader {
 public:
  virtual ~LineReader() = default;

  // Whether a job would begin a line like this, so that it is not the rest of the one before.
  virtual bool is_start_of_line(std::string_view line) = 0;
  virtual void read_line(std::string_view line) = 0;
};

class LineSplitter {
 public:
  explicit LineSplitter(LineReader& reader) : reader_(reader) {}

  void add(std::string_view block);
  void finish();

 private:
  struct Piece {
    std::string_view text;  // without the marks of quotation
    std::size_t width = 0;  // with them
  };
  // How the text at hand was wrapped; the width is 0 if it was not.
  struct Wrapping {
    std::size_t width = 0;
    bool at_spaces = false;
    std::size_t column = 0;  // where words are cut
  };

  void split(std::string_view text);
  Wrapping find_wrapping();
  bool is_full(const Piece& piece, const Piece& next, Wrapping wrapping) const;
  void pass_on(std::string_view line);

  LineReader& reader_;
  std::string text_;  // begins with the lines of the last block that may go on in this one
  std::vector<Piece> pieces_;
  std::string joined_;
  std::string cleaned_;
};

}  // namespace mpiwhy::logs
