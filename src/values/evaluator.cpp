#include "values/evaluator.h"

#include "base/containers.h"
#include "base/text.h"
#include "values/operators.h"
#include "values/standard_library.h"

namespace mpiwhy {
namespace {

using Node = Expression::Kind;

constexpr auto kIntrinsics =
    std::to_array<std::string_view>({"size", "lbound", "ubound", "allocated", "associated", "len"});

[[noreturn]] void refuse_call(const Expression& callee) {
  throw Error("that would call `{}`, and mpiwhy runs no code in the program", callee.source);
}

void check_present(const Value& value, const Expression& written) {
  if (value.presence() == Value::Presence::kPresent) return;
  throw Error("`{}` is not {}", written.source,
              value.presence() == Value::Presence::kNotAllocated ? "allocated" : "associated");
}

// A last member of one element is often the start of a longer array.
void check_bounds(const Value& array, const Dimension& along, std::int64_t index,
                  const Expression& written) {
  const bool is_open =
      array.type().die && !array.call().is_fortran && along.count <= 1 && index >= 0;
  if (along.has(index) || is_open || !along.count) return;
  throw Error("the index {} is out of bounds: `{}` has {}", index, written.source,
              extent_of(array));
}

std::int64_t count_along(const Dimension& dimension) {
  if (!dimension.count) throw Error("its length is unknown");
  return *dimension.count;
}

Value characters_in_string(const Value& text) {
  return Value::array({Type::Kind::kCharacter, 1, true}, text.place(), {{1, text.size(), 1}},
                      text.call());
}

}  // namespace

std::string extent_of(const Value& array) {
  std::vector<std::string> parts;
  for (const Dimension& each : array.dimensions()) {
    if (!each.count) return "";
    parts.push_back(array.call().is_fortran ? fmt::format("{}:{}", each.lower, each.upper())
                                            : std::to_string(*each.count));
  }
  if (parts.empty()) return "";
  return array.call().is_fortran ? "bounds " + join(parts, ", ") : "size " + join(parts, " by ");
}

Evaluator::Evaluator(const Scope& scope, Reach reach)
    : Evaluator(scope.call(),
                [scope, reach](std::string_view name) { return scope.look_up(name, reach); }) {}

Value Evaluator::evaluate(const Expression& expression) const {
  const std::vector<Expression>& operands = expression.operands;
  switch (expression.kind) {
    case Node::kName: return look_up_(expression.word);
    case Node::kNumber: return literal_number(expression.word, call_);
    case Node::kMember: return member(expression);
    case Node::kSubscript:
      return subscripted(plain(operands[0]), operands[0], std::span(operands).subspan(1));
    case Node::kCall: return call(expression);
    case Node::kUnary: return unary(expression);
    case Node::kRange: throw Error("a range can only be a subscript");
    case Node::kBinary: break;
  }
  const Value left = plain(operands[0]);
  if (expression.word == "&&")
    return Value::boolean(is_true(left) && is_true(plain(operands[1])), call_);
  if (expression.word == "||")
    return Value::boolean(is_true(left) || is_true(plain(operands[1])), call_);
  return combined(expression.word, left, plain(operands[1]));
}

Value Evaluator::plain(const Expression& expression) const {
  Value value = evaluate(expression);
  check_present(value, expression);
  for (const auto unwrap : {elements_of, characters_of, wrapped_in}) {
    if (const auto inner = unwrap(value)) return *inner;
  }
  return value;
}

Value Evaluator::unary(const Expression& expression) const {
  const Expression& operand = expression.operands[0];
  if (expression.word == "-") return negated(plain(operand));
  if (expression.word == "!") return Value::boolean(!is_true(plain(operand)), call_);
  if (expression.word == "*") return follow(plain(operand), operand);
  const Value value = evaluate(operand);
  const auto address = value.place().address();
  if (!address) throw Error("`{}` is not in memory, and has no address", operand.source);
  return Value::pointer(value.kind() == Type::Kind::kArray ? Type() : value.type(), *address,
                        value.call());
}

Value Evaluator::follow(const Value& pointer, const Expression& written, std::int64_t index) const {
  if (pointer.kind() == Type::Kind::kArray) return pointer.element(0, index);
  if (pointer.kind() != Type::Kind::kPointer)
    throw Error("`{}` is no pointer or array", written.source);
  if (!pointer.place().implicit_pointer() && pointer.as_address().is_null())
    throw Error("`{}` is null", written.source);
  return pointer.pointee(index);
}

// As in a debugger, "." and "->" mean the same.
Value Evaluator::member(const Expression& expression) const {
  const Expression& written = expression.operands[0];
  Value whole = evaluate(written);
  check_present(whole, written);
  if (const auto found = whole.find_member(expression.word)) return *found;
  whole = wrapped_in(whole).value_or(whole);
  if (whole.kind() == Type::Kind::kPointer ||
      (whole.kind() == Type::Kind::kArray && !call_.is_fortran)) {
    if (const auto found = follow(whole, written).find_member(expression.word)) return *found;
  }
  throw Error("the debug information gives `{}` no member `{}`", written.source, expression.word);
}

// In C, a range leaves out its end, as in Python.
Value Evaluator::subscripted(Value base, const Expression& written,
                             std::span<const Expression> subscripts) const {
  const Value whole = base;
  std::size_t dimension = 0;
  for (const Expression& subscript : subscripts) {
    const bool is_range = subscript.kind == Node::kRange;
    if (base.kind() != Type::Kind::kArray) {
      if (!is_range) return follow(base, written, plain(subscript).as_integer());
      const Value first = follow(base, written);
      base =
          Value::array(first.type(), first.place(),
                       {{0, std::nullopt, static_cast<std::int64_t>(first.size())}}, base.call());
    }
    const Dimension along = base.dimensions().at(dimension);
    if (!is_range) {
      const std::int64_t index = plain(subscript).as_integer();
      check_bounds(whole, along, index, written);
      base = base.element(dimension, index);
      continue;
    }
    if (!subscript.operands.empty()) {
      const std::int64_t first = plain(subscript.operands[0]).as_integer();
      const std::int64_t last = Dimension::wrapping_sum(plain(subscript.operands[1]).as_integer(),
                                                        call_.is_fortran ? 0 : -1);
      for (const std::int64_t index : {first, last}) check_bounds(whole, along, index, written);
      base = base.section(dimension, first, last);
    }
    ++dimension;
  }
  return base;
}

Value Evaluator::call(const Expression& expression) const {
  const Expression& callee = expression.operands[0];
  if (!call_.is_fortran) return method(expression);
  if (const auto result = intrinsic(expression)) return *result;
  const Value base = plain(callee);
  const auto subscripts = std::span(expression.operands).subspan(1);
  if (base.kind() == Type::Kind::kString && subscripts.size() == 1) {
    const Value part = subscripted(characters_in_string(base), callee, subscripts);
    return {{Type::Kind::kString, part.size()}, part.place(), base.call()};
  }
  if (base.kind() != Type::Kind::kArray) refuse_call(callee);
  if (subscripts.size() != base.dimensions().size())
    throw Error("`{}` takes {}", callee.source, counted(base.dimensions().size(), "subscript"));
  return subscripted(base, callee, subscripts);
}

// The few methods of containers and smart pointers whose results can be read.
Value Evaluator::method(const Expression& expression) const {
  const Expression& callee = expression.operands[0];
  if (callee.kind != Node::kMember) refuse_call(callee);
  const Expression& written = callee.operands[0];
  const std::string& name = callee.word;
  Value object = evaluate(written);
  const auto pointer = wrapped_in(object);
  if (pointer && (name == "get" || name == "load")) return *pointer;
  if (pointer.value_or(object).kind() == Type::Kind::kPointer)
    object = follow(pointer.value_or(object), written);
  auto elements = elements_of(object);
  if (!elements) elements = characters_of(object);
  const auto nodes = count_of_nodes(object);
  if (!elements && !nodes) refuse_call(callee);
  const std::int64_t count = nodes ? *nodes : count_along(elements->dimensions()[0]);
  if (name == "size" || name == "length") return Value::integer(count, call_);
  if (name == "empty") return Value::boolean(count == 0, call_);
  if (!elements) refuse_call(callee);
  if (name == "at" && expression.operands.size() == 2)
    return subscripted(*elements, written, std::span(expression.operands).subspan(1));
  if ((name == "data" || name == "c_str") && elements->place().address())
    return Value::pointer(elements->element_type(), *elements->place().address(), object.call());
  if (name != "front" && name != "back") refuse_call(callee);
  if (count == 0) throw Error("`{}` is empty", written.source);
  return elements->element(0, name == "front" ? 0 : count - 1);
}

std::optional<Value> Evaluator::intrinsic(const Expression& expression) const {
  const std::vector<Expression>& operands = expression.operands;
  const std::string& name = operands[0].word;
  if (operands[0].kind != Node::kName || !contains(kIntrinsics, name) || operands.size() < 2 ||
      operands[1].kind == Node::kNumber)
    return std::nullopt;
  const Value value = evaluate(operands[1]);
  if (name == "allocated" || name == "associated")
    return Value::boolean(value.presence() == Value::Presence::kPresent, call_);
  check_present(value, operands[1]);
  if (name == "len" && value.kind() == Type::Kind::kString)
    return Value::integer(static_cast<std::int64_t>(value.size()), call_);
  if (name == "len" || value.kind() != Type::Kind::kArray) return std::nullopt;
  std::span<const Dimension> dimensions = value.dimensions();
  if (operands.size() > 2) {
    const auto index = static_cast<std::uint64_t>(plain(operands[2]).as_integer()) - 1;
    if (index >= dimensions.size())
      throw Error("`{}` has {}", operands[1].source, counted(dimensions.size(), "dimension"));
    dimensions = dimensions.subspan(index, 1);
  }
  std::uint64_t size = 1;
  for (const Dimension& each : dimensions) size *= name == "lbound" ? 1 : count_along(each);
  if (name == "size") return Value::integer(static_cast<std::int64_t>(size), call_);
  if (dimensions.size() > 1)
    throw Error("name a dimension, as in {}({}, 1)", name, operands[1].source);
  return Value::integer(name == "lbound" ? dimensions[0].lower : dimensions[0].upper(), call_);
}

}  // namespace mpiwhy
