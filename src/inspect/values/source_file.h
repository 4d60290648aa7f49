// A source file of the program's, cut into statements and without its comments.
#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "base/owner.h"

namespace mpiwhy {

enum class Language : std::uint8_t { kC, kFortran, kPython };

class SourceFile {
 public:
  // `built` is when the program was made from it, in nanoseconds since the epoch. A newer file may
  // have other lines, and is refused. The reason completes "FILE ...".
  static Known<SourceFile> read(const std::string& path, Language language, std::int64_t built,
                                std::optional<Owner> program_owner);
  SourceFile(std::string_view text, Language language, bool has_fixed_form = false);

  int line_count() const { return static_cast<int>(lines_.size()); }
  // Counted from 1. Empty past the end.
  std::string_view line(int number) const;
  // That line, joined with those that belong to the same statement.
  std::string statement_at(int number) const;

 private:
  bool continues(int number) const;

  Language language_;
  std::vector<std::string> lines_;
};

// In nanoseconds since the epoch.
std::optional<std::int64_t> time_of_change(const std::string& path);

}  // namespace mpiwhy
