// Gives back the lines that a job wrote, whatever a terminal or a mail program has done to them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace mpiwhy::logs {

// A longer line loses its middle.
inline constexpr std::size_t kMaxLineBytes = 16384;
inline constexpr std::size_t kMaxTerminalWidth = 320;

struct RawLine {
  std::string_view text;  // without a mail's quotation marks
  std::size_t width = 0;  // with them
};

// Removes colour codes and control characters, and undoes curly quotes and HTML entities.
// The result is `line` itself, or lives in `buffer`.
std::string_view clean(std::string_view line, std::string& buffer);

class LineReader {
 public:
  virtual ~LineReader() = default;

  // Whether a job would begin a line like this, so that it does not continue the previous line.
  virtual bool is_start_of_line(std::string_view line) = 0;
  // How much the grammar finds in the line. Only a comparison of two scores has a meaning.
  virtual int score(std::string_view line) = 0;
  virtual void read_line(std::string_view line) = 0;
};

class LineSplitter {
 public:
  explicit LineSplitter(LineReader& reader) : reader_(reader) {}

  void add(std::string_view block);
  void finish();

 private:
  void split(std::string_view text);
  void pass_on(std::string_view line);

  LineReader& reader_;
  std::string text_;  // the lines held back from the previous block, and then the new block
  std::vector<RawLine> lines_;
  std::string shortened_;
  std::string cleaned_;
};

}  // namespace mpiwhy::logs
