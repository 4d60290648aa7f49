#include "values/stack_entry.h"

#include <bit>
#include <cmath>

#include "values/place.h"

namespace mpiwhy {
namespace {

[[noreturn]] void refuse_operation(unsigned operation) {
  throw Error("its place is given by the DWARF operation {:#x}, which is not read", operation);
}

template <typename Number>
std::optional<bool> compare_entries(unsigned operation, Number left, Number right) {
  switch (operation) {
    case DW_OP_eq: return left == right;
    case DW_OP_ne: return left != right;
    case DW_OP_lt: return left < right;
    case DW_OP_le: return left <= right;
    case DW_OP_gt: return left > right;
    case DW_OP_ge: return left >= right;
    default: return std::nullopt;
  }
}

}  // namespace

StackEntry StackEntry::of_type(Dwarf_Die& base_type, std::uint64_t bits) {
  const Dwarf_Word encoding = number_attribute(base_type, DW_AT_encoding).value_or(0);
  const Dwarf_Word size = number_attribute(base_type, DW_AT_byte_size).value_or(0);
  const Kind kind = encoding == DW_ATE_float                                      ? Kind::kFloat
                    : encoding == DW_ATE_signed || encoding == DW_ATE_signed_char ? Kind::kSigned
                                                                                  : Kind::kUnsigned;
  if (size == 0 || size > sizeof bits || (kind == Kind::kFloat && size < sizeof(float)))
    throw Error("it is computed with numbers of {} bytes, which is not read", size);
  return StackEntry{0, kind, size}.with(bits);
}

std::int64_t StackEntry::as_signed() const {
  return sign_extended(bits, kind == Kind::kUnsigned ? 64 : 8 * size);
}

double StackEntry::as_float() const {
  if (kind == Kind::kUnsigned) return static_cast<double>(bits);
  if (kind != Kind::kFloat) return static_cast<double>(as_signed());
  return size == sizeof(float) ? std::bit_cast<float>(static_cast<std::uint32_t>(bits))
                               : std::bit_cast<double>(bits);
}

StackEntry StackEntry::with(std::uint64_t number) const {
  return {size < sizeof bits ? number & ((1ULL << (8 * size)) - 1) : number, kind, size};
}

StackEntry StackEntry::with(double number) const {
  return with(size == sizeof(float) ? std::bit_cast<std::uint32_t>(static_cast<float>(number))
                                    : std::bit_cast<std::uint64_t>(number));
}

StackEntry StackEntry::converted_to(StackEntry model) const {
  if (model.kind == Kind::kFloat) return model.with(as_float());
  return model.with(static_cast<std::uint64_t>(
      kind == Kind::kFloat ? std::llrint(std::trunc(as_float())) : as_signed()));
}

StackEntry StackEntry::apply(unsigned operation) const {
  if (operation == DW_OP_not) return with(~bits);
  const bool negates = operation == DW_OP_neg || as_float() < 0;
  if (!negates) return *this;
  return kind == Kind::kFloat ? with(-as_float()) : with(-bits);
}

StackEntry StackEntry::apply(unsigned operation, StackEntry right) const {
  const auto compared =
      kind == Kind::kFloat      ? compare_entries(operation, as_float(), right.as_float())
      : kind == Kind::kUnsigned ? compare_entries(operation, bits, right.bits)
                                : compare_entries(operation, as_signed(), right.as_signed());
  if (compared) return {*compared ? 1U : 0U};
  if (kind == Kind::kFloat) {
    switch (operation) {
      case DW_OP_plus: return with(as_float() + right.as_float());
      case DW_OP_minus: return with(as_float() - right.as_float());
      case DW_OP_mul: return with(as_float() * right.as_float());
      case DW_OP_div: return with(as_float() / right.as_float());
      default: refuse_operation(operation);
    }
  }
  const bool divides = operation == DW_OP_div || operation == DW_OP_mod;
  if (divides && right.bits == 0) throw Error("{}", kOptimizedOut);
  const auto divide_with_sign = [&](bool wants_rest) {
    if (right.as_signed() == -1) return with(wants_rest ? 0 : -bits);
    return with(static_cast<std::uint64_t>(wants_rest ? as_signed() % right.as_signed()
                                                      : as_signed() / right.as_signed()));
  };
  switch (operation) {
    case DW_OP_plus: return with(bits + right.bits);
    case DW_OP_minus: return with(bits - right.bits);
    case DW_OP_mul: return with(bits * right.bits);
    case DW_OP_div:
      return kind == Kind::kUnsigned ? with(bits / right.bits) : divide_with_sign(false);
    case DW_OP_mod: return kind == Kind::kSigned ? divide_with_sign(true) : with(bits % right.bits);
    case DW_OP_and: return with(bits & right.bits);
    case DW_OP_or: return with(bits | right.bits);
    case DW_OP_xor: return with(bits ^ right.bits);
    case DW_OP_shl: return with(right.bits < 64 ? bits << right.bits : 0);
    case DW_OP_shr: return with(right.bits < 64 ? bits >> right.bits : 0);
    case DW_OP_shra:
      return with(static_cast<std::uint64_t>(sign_extended(bits, 8 * size) >>
                                             std::min<std::uint64_t>(right.bits, 63)));
    default: refuse_operation(operation);
  }
}

}  // namespace mpiwhy
