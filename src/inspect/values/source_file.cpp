#include "inspect/values/source_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/file.h"
#include "base/text.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMaxSourceSize = 16U << 20U;
constexpr int kMaxLinesOfStatement = 6;  // on either side
constexpr std::size_t kContinuationColumn = 5;

// Line breaks stay, so that lines keep their numbers.
std::string without_comments(std::string_view text, Language language) {
  const std::string_view to_line_end = language == Language::kC         ? "//"
                                       : language == Language::kFortran ? "!"
                                                                        : "#";
  std::string code;
  char quote = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = text.substr(at);
    if (quote == 0 && rest.starts_with(to_line_end)) {
      at += std::min(rest.find('\n'), rest.size()) - 1;
    } else if (quote == 0 && language == Language::kC && rest.starts_with("/*")) {
      const std::string_view comment =
          rest.substr(0, std::min(rest.find("*/", 2), rest.size()) + 2);
      code.append(std::count(comment.begin(), comment.end(), '\n'), '\n');
      at += comment.size() - 1;
    } else if (quote != 0 && rest[0] == '\\' && language != Language::kFortran) {
      code += rest.substr(0, 2);
      ++at;
    } else {
      if (rest[0] == quote || rest[0] == '\n') {
        quote = 0;
      } else if (quote == 0 && (rest[0] == '"' || rest[0] == '\'')) {
        quote = rest[0];
      }
      code += rest[0];
    }
  }
  return code;
}

// Debug information may name any file, and another user's program must not make root read theirs.
bool may_be_read_for(int descriptor, std::optional<Owner> owner) {
  struct stat file {};
  if (fstat(descriptor, &file) != 0) return false;
  return geteuid() != 0 || !owner || owner->uid == 0 || file.st_uid == owner->uid ||
         (file.st_mode & S_IROTH) != 0 ||
         (file.st_gid == owner->gid && (file.st_mode & S_IRGRP) != 0);
}

}  // namespace

std::optional<std::int64_t> time_of_change(const std::string& path) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0) return std::nullopt;
  return file.st_mtim.tv_sec * 1'000'000'000 + file.st_mtim.tv_nsec;
}

Known<SourceFile> SourceFile::read(const std::string& path, Language language, std::int64_t built,
                                   std::optional<Owner> program_owner) {
  try {
    const RegularFile file = open_regular_file(path);
    if (file.size > kMaxSourceSize || !may_be_read_for(file.descriptor.get(), program_owner))
      return Unknown{"cannot be read"};
    if (time_of_change(path) > built)
      return Unknown{language == Language::kPython ? "has changed since the process started"
                                                   : "is newer than the program"};
    const bool has_fixed_form =
        path.ends_with(".f") || path.ends_with(".F") || path.ends_with(".for");
    return SourceFile(read_to_end(file.descriptor.get()).value_or(""), language, has_fixed_form);
  } catch (const Error&) {
    return Unknown{"cannot be read"};
  }
}

SourceFile::SourceFile(std::string_view text, Language language, bool has_fixed_form)
    : language_(language) {
  const std::string code = without_comments(text, language);
  for (std::size_t start = 0; start < code.size();) {
    std::string_view line = std::string_view(code).substr(start, code.find('\n', start) - start);
    start += line.size() + 1;
    if (has_fixed_form && line.find_first_of("cC*") == 0) line = "";
    const bool goes_on =
        has_fixed_form && !lines_.empty() && line.find_first_not_of(' ') == kContinuationColumn;
    if (goes_on) lines_.back() += "&";
    lines_.emplace_back(trim(goes_on ? line.substr(kContinuationColumn + 1) : line));
  }
}

std::string_view SourceFile::line(int number) const {
  return number >= 1 && number <= line_count() ? std::string_view(lines_[number - 1]) : "";
}

// Whether the statement on this line goes on in the next.
bool SourceFile::continues(int number) const {
  const std::string_view here = line(number);
  const std::string_view next = line(number + 1);
  if (here.empty() || next.empty()) return false;
  if (language_ == Language::kFortran) return here.ends_with('&');
  const auto is_among = [](char letter, std::string_view letters) {
    return letters.find(letter) != std::string_view::npos;
  };
  if (language_ == Language::kPython) return is_among(here.back(), ",([\\");
  if (here.starts_with('#') || next.starts_with('#') || is_among(here.back(), ";{}") ||
      next.starts_with('{'))
    return false;
  // A label, the head of a loop or a macro may end a line without any of those.
  const bool may_end = here.ends_with(')') ||
                       (here.ends_with(':') && here.find('?') == std::string_view::npos) ||
                       here.ends_with("else") || here == "do";
  return !may_end || is_among(next.front(), "?:.|/<>%^=,)") || next.starts_with("&&") ||
         next.starts_with("->") ||
         (next.size() > 1 && next[1] == ' ' && is_among(next.front(), "+-*&"));
}

std::string SourceFile::statement_at(int number) const {
  int first = number;
  int last = number;
  while (number - first < kMaxLinesOfStatement && continues(first - 1)) --first;
  while (last - number < kMaxLinesOfStatement && continues(last)) ++last;
  std::vector<std::string> words;
  for (int each = first; each <= last; ++each) {
    std::string_view part = line(each);
    if (language_ == Language::kFortran && part.ends_with('&')) part.remove_suffix(1);
    if (language_ == Language::kFortran && part.starts_with('&')) part.remove_prefix(1);
    for (const std::string_view word : split(part, " \t\r")) words.emplace_back(word);
  }
  return join(words, " ");
}

}  // namespace mpiwhy
