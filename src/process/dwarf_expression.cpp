#include "process/dwarf_expression.h"

#include <dwarf.h>

#include <array>

namespace mpiwhy {
namespace {

using Number = std::optional<std::uint64_t>;

class ValueStack {
 public:
  bool push(Number value) {
    if (!value || size_ == values_.size()) return false;
    values_[size_++] = *value;
    return true;
  }
  Number pop() { return size_ == 0 ? Number() : values_[--size_]; }

 private:
  std::array<std::uint64_t, 16> values_;
  std::size_t size_ = 0;
};

Number combine(std::uint8_t code, Number left, Number right) {
  if (!left || !right) return std::nullopt;
  switch (code) {
    case DW_OP_plus: return *left + *right;
    case DW_OP_minus: return *left - *right;
    case DW_OP_mul: return *left * *right;
    case DW_OP_and: return *left & *right;
    case DW_OP_or: return *left | *right;
    case DW_OP_shl: return *right < 64 ? *left << *right : 0;
    case DW_OP_shr: return *right < 64 ? *left >> *right : 0;
    case DW_OP_ge: return static_cast<std::int64_t>(*left) >= static_cast<std::int64_t>(*right);
    default: return std::nullopt;
  }
}

Number register_plus(const Registers& registers, std::uint64_t number, std::uint64_t offset) {
  if (number >= registers.size() || !registers[number]) return std::nullopt;
  return *registers[number] + offset;
}

}  // namespace

Number evaluate(const DwarfExpression& expression, ExpressionKind kind, const Registers& registers,
                std::uint64_t frame_address, Memory& memory) {
  ValueStack stack;
  const auto dereference = [&](Number address) {
    return address ? memory.word(Address(*address)) : std::nullopt;
  };
  for (const auto& [code, first, second] : expression) {
    Number result;
    if (code == DW_OP_call_frame_cfa) {
      result = frame_address;
    } else if (code == DW_OP_plus_uconst) {
      result = combine(DW_OP_plus, stack.pop(), first);
    } else if (code == DW_OP_bregx) {
      result = register_plus(registers, first, second);
    } else if (code >= DW_OP_breg0 && code <= DW_OP_breg31) {
      result = register_plus(registers, code - DW_OP_breg0, first);
    } else if (code == DW_OP_regx) {
      return register_plus(registers, first, 0);
    } else if (code == DW_OP_stack_value) {
      return stack.pop();
    } else if (code >= DW_OP_lit0 && code <= DW_OP_lit31) {
      result = code - DW_OP_lit0;
    } else if (code >= DW_OP_const1u && code <= DW_OP_consts) {
      result = first;
    } else if (code == DW_OP_deref) {
      result = dereference(stack.pop());
    } else if (code == DW_OP_drop) {
      stack.pop();
      continue;
    } else {
      const Number right = stack.pop();
      result = combine(code, stack.pop(), right);
    }
    if (!stack.push(result)) return std::nullopt;
  }
  return kind == ExpressionKind::kLocation ? dereference(stack.pop()) : stack.pop();
}

}  // namespace mpiwhy
