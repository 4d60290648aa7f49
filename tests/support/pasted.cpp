#include "support/pasted.h"

#include "base/text.h"

namespace mpiwhy::test {
namespace {

std::string replaced(std::string text, const std::string& old, const std::string& with) {
  for (std::size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += with.size())
    text.replace(at, old.size(), with);
  return text;
}

std::string around_lines(const std::string& log, const std::string& before,
                         const std::string& after = "") {
  std::string text;
  for (const std::string_view line : split(log, "\n"))
    text.append(before).append(line).append(after).append("\n");
  return text;
}

enum class Wrap { kAtColumn, kAtSpaces, kAtSpacesAndInLongWords };

std::string wrapped(const std::string& log, std::size_t width, Wrap how) {
  std::string text;
  for (std::string_view line : split(log, "\n")) {
    while (line.size() > width) {
      std::size_t end = how == Wrap::kAtColumn ? std::string::npos : line.rfind(' ', width);
      if (end == std::string::npos && how == Wrap::kAtSpaces) end = line.find(' ');
      if (end == std::string::npos && how == Wrap::kAtSpaces) break;
      const bool at_space = end != std::string::npos;
      text.append(line.substr(0, at_space ? end : width)).append("\n");
      line.remove_prefix(at_space ? end + 1 : width);
    }
    text.append(line).append("\n");
  }
  return text;
}

std::string utf16(const std::string& log, bool is_little_endian) {
  std::string bytes;
  for (const char letter : log)
    bytes += is_little_endian ? std::string{letter, 0} : std::string{0, letter};
  return bytes;
}

}  // namespace

std::vector<std::pair<std::string, std::string>> pasted_forms(const std::string& log) {
  const std::string crlf = replaced(log, "\n", "\r\n");
  std::vector<std::pair<std::string, std::string>> forms = {
      {"CRLF", crlf},
      {"blank lines", replaced(log, "\n", "\n\n")},
      {"no last newline", log.substr(0, log.find_last_not_of('\n') + 1)},
      {"indented", around_lines(log, "    ")},
      {"quoted", around_lines(log, "> ")},
      {"quoted twice", around_lines(log, "> > ")},
      {"coloured",
       around_lines(replaced(log, "rank", "\x1b[1mrank\x1b[22m"), "\x1b[0;31m", "\x1b[0m")},
      {"ISO time stamps", around_lines(log, "2026-03-01T10:00:01.1234567Z ")},
      {"time stamps in brackets", around_lines(log, "[2026-03-01 10:00:01,123] ")},
      {"time stamps of ts", around_lines(log, "Mar 01 10:00:01 ")},
      {"curly quotes",
       replaced(replaced(replaced(log, "\"", "\u201d"), "'", "\u2019"), "../", "\u2026/")},
      {"eaten stars", replaced(log, "***", "")},
      {"HTML", replaced(replaced(log, "<", "&lt;"), ">", "&gt;")},
      {"UTF-8 with a mark", "\ufeff" + log},
      {"UTF-16LE with a mark", "\xff\xfe" + utf16(crlf, true)},
      {"UTF-16BE with a mark", "\xfe\xff" + utf16(log, false)},
      {"wrapped and quoted", around_lines(wrapped(log, 72, Wrap::kAtSpaces), "> ", "\r")}};
  for (const std::size_t width : {60, 72, 80}) {
    const std::string at = " at " + std::to_string(width);
    forms.emplace_back("cut" + at, wrapped(log, width, Wrap::kAtColumn));
    forms.emplace_back("wrapped" + at, wrapped(log, width, Wrap::kAtSpaces));
    forms.emplace_back("wrapped and cut" + at, wrapped(log, width, Wrap::kAtSpacesAndInLongWords));
  }
  return forms;
}

}  // namespace mpiwhy::test
