#include "wording/values.h"

#include <fmt/core.h>

#include "base/text.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxBriefText = 48;

std::string index_phrase(const BadAccess& access) {
  const Variable& index = *access.index;
  const std::string place =
      access.dimension != 0 ? fmt::format(", in dimension {}", access.dimension) : "";
  return index.name == index.text ? fmt::format("the index is {}{}", index.text, place)
                                  : fmt::format("`{}` is {}{}", index.name, index.text, place);
}

}  // namespace

std::string brief_value(const Variable& variable) {
  switch (variable.kind) {
    case Variable::Kind::kUnknown:
    case Variable::Kind::kOther: return "";
    case Variable::Kind::kNull: return "null";
    case Variable::Kind::kPointer: return "not null";
    case Variable::Kind::kAbsent:
      return variable.text == "<not allocated>" ? "not allocated" : "not associated";
    case Variable::Kind::kArray: return variable.extent;
    case Variable::Kind::kReal: return variable.first_nan ? "NaN" : variable.text;
    case Variable::Kind::kText: break;
    default: return variable.text;
  }
  // Fortran pads its strings.
  std::string text = variable.text;
  if (text.ends_with(" '"))
    text = text.substr(0, text.find_last_not_of(' ', text.size() - 2) + 1) + "'";
  return text.size() <= kMaxBriefText ? text : "";
}

std::string value_phrase(std::string_view name, std::string_view value) {
  const bool is_extent =
      value.starts_with("size ") || value.starts_with("bounds ") || value.starts_with("shape ");
  return fmt::format("`{}` {} {}", name, is_extent ? "has" : "is", value);
}

std::string describe(const BadAccess& access) {
  const Variable& base = access.base;
  switch (access.kind) {
    case BadAccess::Kind::kWild:
      return fmt::format("`{}` is {}, where there is no memory", base.name, base.text);
    case BadAccess::Kind::kFreed:
      return fmt::format("`{}` {} into the freed block", base.name,
                         base.kind == Variable::Kind::kOther ? "refers" : "points");
    case BadAccess::Kind::kOutOfBounds:
      return fmt::format("{}, and `{}` has {}", index_phrase(access), base.name,
                         base.extent.empty() ? "fewer elements" : base.extent);
    case BadAccess::Kind::kFarIndex:
      return fmt::format("{}, and `{}[{}]` is the address that faulted", index_phrase(access),
                         base.name, access.index->name);
    case BadAccess::Kind::kZeroDivisor: return fmt::format("the divisor, `{}`, is 0", base.name);
    default: return value_phrase(base.name, brief_value(base));
  }
}

std::string place_of(const FrameValues& frame) {
  return fmt::format("{}:{}", base_name(frame.file), frame.line);
}

}  // namespace mpiwhy
