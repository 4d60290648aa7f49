#include "values/operators.h"

#include <cstdlib>

#include "base/text.h"

namespace mpiwhy {
namespace {

template <typename Number>
std::optional<bool> comparison(std::string_view sign, Number left, Number right) {
  if (sign == "==") return left == right;
  if (sign == "!=" || sign == "/=") return left != right;
  if (sign == "<") return left < right;
  if (sign == "<=") return left <= right;
  if (sign == ">") return left > right;
  if (sign == ">=") return left >= right;
  return std::nullopt;
}

std::int64_t whole_result(std::string_view sign, std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  const bool divides = sign == "/" || sign == "%";
  if (divides && right == 0) throw Error("it divides by zero");
  const bool overflows = sign == "+"   ? __builtin_add_overflow(left, right, &result)
                         : sign == "-" ? __builtin_sub_overflow(left, right, &result)
                         : sign == "*" ? __builtin_mul_overflow(left, right, &result)
                                       : left == INT64_MIN && right == -1;
  if (overflows) throw Error("its result does not fit in 64 bits");
  return !divides ? result : sign == "/" ? left / right : left % right;
}

Value combined_with_pointer(std::string_view sign, const Value& left, const Value& right) {
  const Activation& call = left.call();
  const bool has_two = right.kind() == Type::Kind::kPointer;
  const Address other = has_two ? right.as_address() : Address(right.as_integer());
  if (const auto truth = comparison(sign, left.as_address(), other))
    return Value::boolean(*truth, call);
  const auto stride = static_cast<std::int64_t>(left.pointee().size());
  if (has_two && sign == "-")
    return Value::integer(
        whole_result("/", static_cast<std::int64_t>(left.as_address() - other), stride), call);
  if (has_two || (sign != "+" && sign != "-"))
    throw Error("'{}' does not apply to a pointer", sign);
  const std::int64_t bytes = whole_result("*", whole_result(sign, 0, right.as_integer()), stride);
  return Value::pointer(left.type().target(), left.as_address() + bytes, call);
}

}  // namespace

Value literal_number(std::string_view text, const Activation& call) {
  const std::string_view whole = text.substr(0, text.find_last_not_of("uUlL") + 1);
  if (const auto number = parse_literal(whole))
    return Value::integer(static_cast<std::int64_t>(*number), call);
  std::string digits(text.substr(0, std::min(text.find('_'), text.find_last_not_of('f') + 1)));
  std::replace(digits.begin(), digits.end(), 'd', 'e');
  char* end = nullptr;
  const double number = std::strtod(digits.c_str(), &end);
  if (*end != '\0') throw Error("{} is no number", text);
  return Value::real(number, call);
}

Value negated(const Value& operand) {
  if (operand.kind() == Type::Kind::kFloat)
    return Value::real(-static_cast<double>(operand.as_real()), operand.call());
  return Value::integer(whole_result("-", 0, operand.as_integer()), operand.call());
}

bool is_true(const Value& operand) {
  if (operand.kind() == Type::Kind::kPointer) return !operand.as_address().is_null();
  return operand.as_real() != 0;
}

Value combined(std::string_view sign, const Value& left, const Value& right) {
  if (left.kind() == Type::Kind::kPointer) return combined_with_pointer(sign, left, right);
  const Activation& call = left.call();
  if (const auto truth = comparison(sign, left.as_real(), right.as_real()))
    return Value::boolean(*truth, call);
  if (left.kind() != Type::Kind::kFloat && right.kind() != Type::Kind::kFloat)
    return Value::integer(whole_result(sign, left.as_integer(), right.as_integer()), call);
  if (sign == "%") throw Error("'%' needs whole numbers");
  const auto a = static_cast<double>(left.as_real());
  const auto b = static_cast<double>(right.as_real());
  return Value::real(sign == "+" ? a + b : sign == "-" ? a - b : sign == "*" ? a * b : a / b, call);
}

}  // namespace mpiwhy
