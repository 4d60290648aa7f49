#include "values/expression.h"

#include <array>

#include "base/containers.h"
#include "base/text.h"
#include "values/tokens.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxTokens = 512;

// The loosest first.
constexpr auto kBinaryOperators =
    std::to_array<std::string_view>({"||", "&&", "== != /=", "< <= > >=", "+ -", "* / %"});
constexpr auto kSideEffects = std::to_array<std::string_view>({"=", "++", "--", "+=", "-=", "*="});
// An expression may follow these words, and no declaration.
constexpr auto kStatementWords = std::to_array<std::string_view>(
    {"return", "else", "do", "case", "delete", "throw", "sizeof", "and", "or", "not", "in", "if",
     "while", "elif", "assert", "for"});

class ExpressionParser {
 public:
  ExpressionParser(std::string_view code, Syntax syntax)
      : tokens_(tokens_in(code)), syntax_(syntax) {}

  Expression whole() {
    if (tokens_.size() > kMaxTokens) throw Error("it is too long");
    Expression expression = binary(0);
    if (tokens_[next_].kind != Token::Kind::kEnd) refuse();
    return expression;
  }

  std::vector<Mention> mentions() {
    std::vector<Mention> found;
    for (std::size_t start = 0; start < std::min(tokens_.size(), kMaxTokens); ++start) {
      if (tokens_[start].kind != Token::Kind::kWord || continues_path(start) ||
          contains(kStatementWords, tokens_[start].text))
        continue;
      next_ = start;
      Mention mention{longest_path()};
      mention.is_assigned = tokens_[next_].text == "=";
      mention.is_changed = contains(kSideEffects, tokens_[next_].text) || before(start) == "++" ||
                           before(start) == "--" ||
                           (syntax_ == Syntax::kC && tokens_[next_].text == "/=");
      const bool follows_sign =
          syntax_ == Syntax::kC && (before(start) == "*" || before(start) == "&");
      const bool is_unary = follows_sign && !ends_operand(start - 1);
      mention.has_its_address_taken = is_unary && before(start) == "&";
      mention.is_declared = syntax_ == Syntax::kC && start > 0 && is_plain_word(start - 1);
      if (is_unary && before(start) == "*")
        mention.path = node(Expression::Kind::kUnary, "*", start - 1, {mention.path});
      found.push_back(std::move(mention));
    }
    return found;
  }

  std::vector<Expression> divisors() {
    std::vector<Expression> found;
    for (std::size_t start = 1; start < std::min(tokens_.size(), kMaxTokens); ++start) {
      if (before(start) != "/" &&
          (syntax_ != Syntax::kC || (before(start) != "%" && before(start) != "/=")))
        continue;
      next_ = start;
      try {
        const Expression divisor = unary();
        found.push_back(node(divisor.kind, divisor.word, start, divisor.operands));
      } catch (const Error&) {
        continue;  // It has a cast, or the like.
      }
    }
    return found;
  }

 private:
  std::string_view before(std::size_t index) const {
    return index > 0 ? tokens_[index - 1].text : "";
  }

  bool is_plain_word(std::size_t index) const {
    return tokens_[index].kind == Token::Kind::kWord &&
           !contains(kStatementWords, tokens_[index].text);
  }

  // Whether the token before this one can be the end of a value.
  bool ends_operand(std::size_t index) const {
    return index > 0 &&
           (is_plain_word(index - 1) || tokens_[index - 1].kind == Token::Kind::kNumber ||
            before(index) == "]" || (before(index) == ")" && !closes_condition(index - 1)));
  }

  bool closes_condition(std::size_t index) const {
    for (int open = 0; index < tokens_.size(); --index) {
      open += tokens_[index].text == ")" ? 1 : tokens_[index].text == "(" ? -1 : 0;
      if (open == 0) return contains(kStatementWords, before(index));
    }
    return false;
  }

  bool continues_path(std::size_t index) const {
    if (syntax_ == Syntax::kFortran) return before(index) == "%";
    return before(index) == "." || before(index) == "->" || before(index) == "::";
  }

  Expression longest_path() {
    const std::size_t start = next_;
    Expression path = name();
    for (bool goes_on = true; goes_on;) {
      const std::size_t end = next_;
      try {
        goes_on = add_suffix(path, start);
      } catch (const Error&) {
        next_ = end;
        goes_on = false;
      }
    }
    return path;
  }

  [[noreturn]] void refuse() const {
    const Token& token = tokens_[next_];
    if (contains(kSideEffects, token.text)) throw Error("it would change the program");
    const bool is_cast = token.text == ")"
                             ? before(next_) == "*"
                             : before(next_) == ")" && token.kind != Token::Kind::kOperator;
    if (is_cast && token.kind != Token::Kind::kEnd)
      throw Error("it has a cast, and those are not read");
    if (token.kind == Token::Kind::kEnd) throw Error("it ends too early");
    throw Error("'{}' is not expected there", token.text);
  }

  bool take(std::string_view text) {
    if (tokens_[next_].text != text) return false;
    ++next_;
    return true;
  }

  void expect(std::string_view text) {
    if (!take(text)) refuse();
  }

  std::string word() {
    if (tokens_[next_].kind != Token::Kind::kWord) refuse();
    std::string text(tokens_[next_++].text);
    for (char& letter : text) {
      if (syntax_ == Syntax::kFortran) letter = static_cast<char>(std::tolower(letter));
    }
    return text;
  }

  Expression node(Expression::Kind kind, std::string text, std::size_t start,
                  std::vector<Expression> operands = {}) const {
    const std::string_view last = tokens_[next_ - 1].text;
    return {kind, std::move(text),
            std::string(tokens_[start].text.data(), last.data() + last.size()),
            std::move(operands)};
  }

  Expression name() {
    const std::size_t start = next_;
    std::string text = take("::") ? "::" : "";
    text += word();
    while (tokens_[next_].text == "::" && tokens_[next_ + 1].kind == Token::Kind::kWord) {
      ++next_;
      text += "::" + word();
    }
    return node(Expression::Kind::kName, std::move(text), start);
  }

  Expression binary(std::size_t level) {
    if (level == kBinaryOperators.size()) return unary();
    const std::size_t start = next_;
    Expression left = binary(level + 1);
    while (contains(split(kBinaryOperators.at(level), " "), tokens_[next_].text)) {
      if (tokens_[next_].text == "/=" && syntax_ == Syntax::kC)
        throw Error("it would change the program");
      std::string sign(tokens_[next_++].text);
      Expression right = binary(level + 1);
      left = node(Expression::Kind::kBinary, std::move(sign), start,
                  {std::move(left), std::move(right)});
    }
    return left;
  }

  Expression unary() {
    const std::size_t start = next_;
    for (const char* sign : {"*", "&", "-", "!"}) {
      if (!take(sign)) continue;
      Expression operand = unary();
      return node(Expression::Kind::kUnary, sign, start, {std::move(operand)});
    }
    Expression path = primary();
    while (add_suffix(path, start)) {
    }
    return path;
  }

  Expression primary() {
    if (take("(")) {
      Expression inner = binary(0);
      expect(")");
      return inner;
    }
    if (tokens_[next_].kind != Token::Kind::kNumber) return name();
    const std::size_t start = next_++;
    return node(Expression::Kind::kNumber, std::string(tokens_[start].text), start);
  }

  Expression subscript() {
    const std::size_t start = next_;
    if (take(":")) return node(Expression::Kind::kRange, "", start);
    Expression first = binary(0);
    if (!take(":")) return first;
    Expression last = binary(0);
    return node(Expression::Kind::kRange, "", start, {std::move(first), std::move(last)});
  }

  // The path stays as it is if this throws.
  bool add_suffix(Expression& path, std::size_t start) {
    if (syntax_ == Syntax::kFortran ? take("%") : take(".") || take("->")) {
      std::string member = word();
      path = node(Expression::Kind::kMember, std::move(member), start, {path});
    } else if (syntax_ == Syntax::kC && take("[")) {
      Expression index = subscript();
      expect("]");
      path = node(Expression::Kind::kSubscript, "", start, {path, std::move(index)});
    } else if (take("(")) {
      std::vector<Expression> operands = {path};
      while (!take(")")) {
        if (operands.size() > 1) expect(",");
        operands.push_back(subscript());
      }
      path = node(Expression::Kind::kCall, "", start, std::move(operands));
    } else {
      return false;
    }
    return true;
  }

  std::vector<Token> tokens_;
  Syntax syntax_;
  std::size_t next_ = 0;
};

}  // namespace

Known<Expression> parse_expression(std::string_view text, Syntax syntax) {
  try {
    return ExpressionParser(text, syntax).whole();
  } catch (const Error& error) {
    return Unknown{error.what()};
  }
}

std::vector<Mention> mentions_in(std::string_view code, Syntax syntax) {
  return ExpressionParser(code.substr(0, 2 * kMaxTokens), syntax).mentions();
}

std::vector<Expression> divisors_in(std::string_view code, Syntax syntax) {
  return ExpressionParser(code.substr(0, 2 * kMaxTokens), syntax).divisors();
}

const std::string& root_of(const Expression& path) {
  return path.operands.empty() ? path.word : root_of(path.operands.front());
}

}  // namespace mpiwhy
