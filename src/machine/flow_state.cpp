#include "machine/flow_state.h"

#include <algorithm>

#include "base/containers.h"

namespace mpiwhy {
namespace {

using MaybeValue = std::optional<FlowValue>;

MaybeValue plus(MaybeValue value, std::uint64_t bytes) {
  if (!value) return std::nullopt;
  const bool is_either =
      value->symbol >= FlowValue::kArgumentOrOnEntry && value->symbol < FlowValue::kFirstFresh;
  return is_either ? std::nullopt : MaybeValue(*value + bytes);
}

// What a register holds where two paths join.
MaybeValue meet(std::uint32_t name, MaybeValue a, MaybeValue b) {
  if (!a || !b || a == b) return a == b ? a : std::nullopt;
  const FlowValue untouched{FlowValue::kOnEntry + name, 0};
  const FlowValue either{FlowValue::kArgumentOrOnEntry + name,
                         a == untouched ? b->offset : a->offset};
  const auto fits = [&](FlowValue value) {
    return value == untouched || value == either ||
           value == FlowValue{FlowValue::kArgument, either.offset};
  };
  return fits(*a) && fits(*b) ? MaybeValue(either) : std::nullopt;
}

bool on_stack(FlowValue address) { return address.symbol == FlowValue::kStack; }

bool overlaps(FlowValue cell, FlowValue start, std::uint64_t size) {
  return cell.offset - start.offset < size || start.offset - cell.offset < kWordSize;
}

}  // namespace

FlowState::FlowState(Mode mode) : mode_(mode) {
  for (std::uint32_t i = 0; i < registers_.size(); ++i) {
    registers_[i] = is_callee_saved(i) ? FlowValue{FlowValue::kOnEntry + i, 0} : fresh();
  }
  registers_[kRsp] = FlowValue{FlowValue::kStack, 0};
  // A path that begins in mid-function cannot know what has escaped before it.
  if (mode == Mode::kOnePath) escaped_from_ = INT64_MIN;
}

MaybeValue FlowState::fresh() {
  if (mode_ == Mode::kAllPaths) return std::nullopt;
  return FlowValue{next_symbol_++, 0};
}

void FlowState::set(Register name, MaybeValue value) {
  registers_.at(name) = value ? value : fresh();
}

MaybeValue FlowState::address_of(const Operand& operand) const {
  if (operand.thread_local_base || operand.index) return std::nullopt;
  return plus(operand.base ? get(*operand.base) : FlowValue(), operand.number);
}

MaybeValue FlowState::load(MaybeValue address) {
  if (!address) return fresh();
  const auto* cell =
      find_first(cells_, [&](const FlowCell& each) { return each.address == address; });
  if (cell != nullptr) return cell->value;
  const MaybeValue value = fresh();
  if (value) cells_.push_back({*address, *value});
  return value;
}

MaybeValue FlowState::read(const Operand& operand) {
  if (operand.is_immediate()) return FlowValue{FlowValue::kConstant, operand.number};
  if (operand.size != kWordSize) return std::nullopt;
  if (operand.is_register()) return get(*operand.base);
  return operand.is_memory() ? load(address_of(operand)) : std::nullopt;
}

void FlowState::store(MaybeValue address, std::uint64_t size, MaybeValue value) {
  std::erase_if(cells_, [&](const FlowCell& cell) {
    if (address && address->symbol == cell.address.symbol) {
      return overlaps(cell.address, *address, size);
    }
    return !on_stack(cell.address) ||
           static_cast<std::int64_t>(cell.address.offset) >= escaped_from_;
  });
  if (address && value && size == kWordSize && (on_stack(*address) || mode_ == Mode::kOnePath)) {
    cells_.push_back({*address, *value});
  }
}

void FlowState::forget_shared_memory() { store(std::nullopt, 0, std::nullopt); }

void FlowState::note_escape(MaybeValue value) {
  if (value && on_stack(*value)) {
    escaped_from_ = std::min(escaped_from_, static_cast<std::int64_t>(value->offset));
  }
}

void FlowState::write(const Operand& operand, MaybeValue value) {
  if (operand.is_register()) {
    if (operand.size == 4 && value && value->symbol == FlowValue::kConstant) {
      value->offset &= UINT32_MAX;
    } else if (operand.size != kWordSize) {
      value.reset();
    }
    set(*operand.base, value);
  } else if (operand.is_memory()) {
    // An indexed or repeated store reaches an unknown part of a local array.
    const bool direct = !operand.index && (operand.base == kRsp || operand.base == kRbp);
    if (!direct && operand.base) {
      note_escape(plus(get(*operand.base), operand.number));
      forget_shared_memory();
    }
    store(address_of(operand), operand.size, value);
  }
}

void FlowState::move_stack(std::uint64_t bytes) { set(kRsp, plus(get(kRsp), bytes)); }

void FlowState::clobber(const Instruction& instruction) {
  for (const Operand& operand : instruction.operands) {
    if (operand.is_register() && operand.read && !operand.written) note_escape(get(*operand.base));
    if (operand.is_memory() && operand.written) write(operand, std::nullopt);
  }
  for (const Operand& operand : instruction.operands) {
    if (operand.is_register() && operand.written) write(operand, std::nullopt);
  }
}

void FlowState::execute(const Instruction& instruction) {
  const std::vector<Operand>& operands = instruction.operands;
  switch (instruction.operation) {
    case Operation::kMove:
    case Operation::kLoadAddress: {
      const bool is_move = instruction.operation == Operation::kMove;
      const MaybeValue value = is_move ? read(operands[1]) : address_of(operands[1]);
      const bool builds_frame =
          operands[0].is_register() &&
          (operands[0].base == kRsp || (operands[0].base == kRbp && operands[1].base == kRsp));
      if (!builds_frame) note_escape(value);
      if (!is_move && operands[1].index && operands[1].base) {
        note_escape(plus(get(*operands[1].base), operands[1].number));
      }
      return write(operands[0], value);
    }
    case Operation::kAdd:
    case Operation::kSubtract: {
      if (!operands[1].is_immediate()) return clobber(instruction);
      const std::uint64_t number = operands[1].number;
      const bool adds = instruction.operation == Operation::kAdd;
      return write(operands[0], plus(read(operands[0]), adds ? number : -number));
    }
    case Operation::kPush: {
      const MaybeValue value = read(operands[0]);
      note_escape(value);
      move_stack(-kWordSize);
      return store(get(kRsp), kWordSize, value);
    }
    case Operation::kPop: {
      const MaybeValue value = load(get(kRsp));
      move_stack(kWordSize);
      return write(operands[0], value);
    }
    case Operation::kLeave:
      set(kRsp, get(kRbp));
      set(kRbp, load(get(kRsp)));
      return move_stack(kWordSize);
    case Operation::kCall:
      for (std::size_t i = 0; i < registers_.size(); ++i) {
        if (!is_callee_saved(i) && i != kRsp) registers_[i] = fresh();
      }
      return forget_shared_memory();
    case Operation::kSystemCall:
      for (const Register name : {kRax, kRcx, kR11}) set(name, std::nullopt);
      return forget_shared_memory();
    case Operation::kNothing: return;
    default: return clobber(instruction);
  }
}

bool FlowState::merge(const FlowState& other) {
  bool lost = other.escaped_from_ < escaped_from_;
  escaped_from_ = std::min(escaped_from_, other.escaped_from_);
  for (std::uint32_t i = 0; i < registers_.size(); ++i) {
    const MaybeValue both = meet(i, registers_[i], other.registers_[i]);
    lost = lost || both != registers_[i];
    registers_[i] = both;
  }
  const auto differs = [&](const FlowCell& cell) { return !contains(other.cells_, cell); };
  return std::erase_if(cells_, differs) != 0 || lost;
}

}  // namespace mpiwhy
