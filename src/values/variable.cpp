#include "values/variable.h"

#include "base/text.h"
#include "values/format.h"
#include "values/standard_library.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kElementsInBrief = 16;
constexpr std::size_t kElementsInWhole = 200;
constexpr std::size_t kMaxElementsCompared = 50'000;
constexpr std::uint64_t kBytesSurveyedInSummary = 8 * 1024;
constexpr std::uint64_t kBytesSurveyedInWhole = 256U << 20U;
constexpr std::uint64_t kSurveyBlock = 64 * 1024;

// From the one that runs fastest.
std::vector<Dimension> in_memory_order(const Value& array) {
  std::vector<Dimension> dimensions = array.dimensions();
  if (!array.call().is_fortran) std::reverse(dimensions.begin(), dimensions.end());
  return dimensions;
}

// The bytes that it fills, if it is an array of numbers without gaps.
std::optional<std::uint64_t> packed_size(const Value& array) {
  std::uint64_t size = array.element_type().size;
  if (!array.element_type().is_number() || size == 0) return std::nullopt;
  for (const Dimension& each : in_memory_order(array)) {
    if (!each.count || each.stride != static_cast<std::int64_t>(size)) return std::nullopt;
    size *= *each.count;
  }
  return size;
}

std::string subscripts_of(const Value& array, std::uint64_t position) {
  std::vector<std::string> indexes;
  for (const Dimension& each : in_memory_order(array)) {
    indexes.push_back(std::to_string(Dimension::wrapping_sum(each.lower, position % *each.count)));
    position /= *each.count;
  }
  if (array.call().is_fortran) return "(" + join(indexes, ",") + ")";
  std::reverse(indexes.begin(), indexes.end());
  return "[" + join(indexes, "][") + "]";
}

// Looks for a NaN. Returns a hash of the bytes, or 0 if there are more than `most`.
std::uint64_t survey(const Value& array, std::uint64_t size, std::uint64_t most,
                     Variable& variable) {
  const Type& element = array.element_type();
  std::uint64_t hash = 1;
  for (std::uint64_t done = 0; done < std::min(size, most); done += kSurveyBlock) {
    const std::string block =
        array.place()
            .from(static_cast<std::int64_t>(done))
            .read(array.call().process(), std::min(kSurveyBlock, std::min(size, most) - done));
    hash = hash * 31 + std::hash<std::string>()(block);
    for (std::size_t at = 0;
         element.kind == Type::Kind::kFloat && !variable.first_nan && at < block.size();
         at += element.size) {
      if (is_computed_nan(slice(block, at, element.size)))
        variable.first_nan = subscripts_of(array, (done + at) / element.size);
    }
  }
  return size <= most ? hash : 0;
}

Variable::Kind kind_of_plain(const Value& value, std::string_view text) {
  using Kind = Variable::Kind;
  if (value.presence() != Value::Presence::kPresent) return Kind::kAbsent;
  if (text.starts_with('"') || text.starts_with('\'')) return Kind::kText;
  switch (value.kind()) {
    case Type::Kind::kInteger: return Kind::kInteger;
    case Type::Kind::kFloat: return Kind::kReal;
    case Type::Kind::kPointer: return value.as_address().is_null() ? Kind::kNull : Kind::kPointer;
    case Type::Kind::kArray: return Kind::kArray;
    default: return value.type().is_integral() ? Kind::kWord : Kind::kOther;
  }
}

void describe_value(const Value& value, Thoroughness thoroughness, Variable& variable) {
  const bool is_whole = thoroughness == Thoroughness::kWhole;
  const Value plain = elements_of(value).value_or(wrapped_in(value).value_or(value));
  const bool is_array =
      plain.kind() == Type::Kind::kArray && plain.presence() == Value::Presence::kPresent;
  const bool is_large = is_array ? plain.element_type().name() != "char"
                                 : plain.kind() == Type::Kind::kRecord && !characters_of(plain);
  Formatted formatted{"...", true};
  if (!is_large || thoroughness != Thoroughness::kSummary)
    formatted = format_value(value, is_whole ? kElementsInWhole : kElementsInBrief);
  variable.kind = kind_of_plain(plain, formatted.text);
  variable.text = std::move(formatted.text);
  if (variable.kind == Variable::Kind::kReal && is_computed_nan(plain.bytes()))
    variable.first_nan = "";
  if (variable.kind == Variable::Kind::kArray) variable.extent = extent_of(plain);
  if (const auto count = count_of_nodes(plain)) {
    variable.kind = Variable::Kind::kArray;
    variable.extent = fmt::format("size {}", *count);
  }
  if (formatted.is_cut) variable.digest = 0;
  try {
    if (const auto size = is_array && variable.kind == Variable::Kind::kArray ? packed_size(plain)
                                                                              : std::nullopt) {
      const std::uint64_t hash = survey(
          plain, *size, is_whole ? kBytesSurveyedInWhole : kBytesSurveyedInSummary, variable);
      if (formatted.is_cut && is_whole) variable.digest = hash;
    } else if (formatted.is_cut && is_whole) {
      const Formatted longer = format_value(value, kMaxElementsCompared);
      variable.digest = longer.is_cut ? 0 : std::hash<std::string>()(longer.text);
    }
  } catch (const Error&) {
    return;  // Its start is still right, and a digest of 0 says that the rest was not compared.
  }
}

}  // namespace

bool is_computed_nan(Bytes number) {
  constexpr std::uint32_t kQuietSingle = 0x7fc0'0000;
  constexpr std::uint64_t kQuietDouble = 0x7ff8'0000'0000'0000;
  if (number.size() == sizeof(float))
    return (*load<std::uint32_t>(number) & INT32_MAX) == kQuietSingle;
  return number.size() == sizeof(double) &&
         (*load<std::uint64_t>(number) & INT64_MAX) == kQuietDouble;
}

Variable read_expression(const Evaluator& evaluator, const Expression& expression,
                         Thoroughness thoroughness) {
  Variable variable{expression.source};
  try {
    describe_value(evaluator.evaluate(expression), thoroughness, variable);
  } catch (const NotInScope&) {
    throw;
  } catch (const Error& error) {
    return {expression.source, Variable::Kind::kUnknown, error.what()};
  }
  return variable;
}

}  // namespace mpiwhy
