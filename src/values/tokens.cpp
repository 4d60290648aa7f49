#include "values/tokens.h"

#include <array>
#include <cctype>

#include "base/containers.h"

namespace mpiwhy {
namespace {

constexpr auto kPairs =
    std::to_array<std::string_view>({"->", "::", "<=", ">=", "==", "!=", "/=", "&&", "||", "++",
                                     "--", "<<", ">>", "+=", "-=", "*=", "=>"});

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

// In "1.and.x", the dot is no part of the number.
std::size_t length_of_number(std::string_view code) {
  const auto at = [&](std::size_t index) { return index < code.size() ? code[index] : '\0'; };
  const bool is_hexadecimal = code.starts_with("0x");
  std::size_t end = 1;
  for (;; ++end) {
    const bool is_sign = (at(end) == '-' || at(end) == '+') && !is_hexadecimal &&
                         std::string_view("eEdD").find(at(end - 1)) != std::string_view::npos;
    const bool is_point =
        at(end) == '.' && !(std::isalpha(at(end + 1)) != 0 && std::isalpha(at(end + 2)) != 0);
    if (!is_word_letter(at(end)) && !is_sign && !is_point) return end;
  }
}

Token first_token(std::string_view code) {
  if (is_digit(code[0]) || (code[0] == '.' && code.size() > 1 && is_digit(code[1])))
    return {Token::Kind::kNumber, code.substr(0, length_of_number(code))};
  std::size_t end = 1;
  if (is_word_letter(code[0])) {
    while (end < code.size() && is_word_letter(code[end])) ++end;
    return {Token::Kind::kWord, code.substr(0, end)};
  }
  if (code[0] == '"' || code[0] == '\'') {
    while (end < code.size() && code[end] != code[0]) end += code[end] == '\\' ? 2 : 1;
    return {Token::Kind::kQuoted, code.substr(0, end + 1)};
  }
  return {Token::Kind::kOperator, code.substr(0, contains(kPairs, code.substr(0, 2)) ? 2 : 1)};
}

}  // namespace

std::vector<Token> tokens_in(std::string_view code) {
  std::vector<Token> tokens;
  for (std::size_t start = 0;
       (start = code.find_first_not_of(" \t\r\n")) != std::string_view::npos;) {
    tokens.push_back(first_token(code.substr(start)));
    code.remove_prefix(start + tokens.back().text.size());
  }
  tokens.push_back({Token::Kind::kEnd, code.substr(code.size())});
  return tokens;
}

}  // namespace mpiwhy
