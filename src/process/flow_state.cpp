#include "process/flow_state.h"

#include <algorithm>

#include "base/containers.h"

namespace mpiwhy {
namespace {

MaybeValue plus(MaybeValue value, std::uint64_t bytes) {
  return value ? MaybeValue(*value + bytes) : std::nullopt;
}

MaybeValue at_size(MaybeValue value, std::uint64_t size) {
  if (!value || (size != kWordSize && size != kHalfWord)) return std::nullopt;
  value->narrow = value->narrow || size == kHalfWord;
  return value;
}

bool is_whole_constant(MaybeValue value) {
  return value && value->symbol == FlowValue::kConstant && !value->narrow;
}

bool is_small_negative(FlowValue value) {
  constexpr std::int32_t kLowest = -16;
  const auto number = static_cast<std::int32_t>(value.offset);
  return value.symbol == FlowValue::kConstant && number < 0 && number >= kLowest;
}

// What is known of a place that holds one or the other.
MaybeValue either(MaybeValue a, MaybeValue b) {
  if (!a || !b) return std::nullopt;
  if (a->symbol == b->symbol && a->offset == b->offset) {
    return FlowValue{a->symbol, a->offset, a->narrow || b->narrow,
                     a->or_untouched || b->or_untouched, a->or_negative || b->or_negative};
  }
  if (is_small_negative(*a)) std::swap(a, b);
  if (!is_small_negative(*b) || !a->is_argument() || a->offset != 0) return std::nullopt;
  a->narrow = a->or_negative = true;
  return a;
}

// What a register holds where two paths join.
MaybeValue meet(std::uint32_t name, MaybeValue a, MaybeValue b) {
  if (const MaybeValue both = either(a, b); both || !a || !b) return both;
  const FlowValue untouched{FlowValue::kOnEntry + name};
  if (a == untouched) std::swap(a, b);
  if (b != untouched || !a->is_argument()) return std::nullopt;
  a->or_untouched = true;
  return a;
}

bool on_stack(FlowValue address) { return address.symbol == FlowValue::kStack; }

bool is_below_start(FlowValue address) {
  return on_stack(address) && static_cast<std::int64_t>(address.offset) < 0;
}

bool overlaps(const FlowCell& cell, FlowValue start, std::uint64_t size) {
  return cell.address.offset - start.offset < size ||
         start.offset - cell.address.offset < cell.size;
}

}  // namespace

FlowState::FlowState(const Architecture& architecture, Mode mode)
    : architecture_(&architecture), mode_(mode), registers_(architecture.general_count()) {
  for (Register i = 0; i < architecture_->general_count(); ++i) {
    registers_[i] =
        architecture.is_callee_saved(i) ? FlowValue{FlowValue::kOnEntry + i, 0} : fresh();
  }
  registers_[architecture_->stack_pointer] = FlowValue{FlowValue::kStack, 0};
  if (const auto link = architecture.link_register)
    registers_[*link] = FlowValue{FlowValue::kOnEntry + *link};
  // A path that begins in mid-function cannot know what has escaped before it.
  if (mode == Mode::kOnePath) {
    escaped_from_ = INT64_MIN;
    arguments_escaped_ = true;
  }
}

MaybeValue FlowState::fresh() {
  if (mode_ == Mode::kAllPaths) return std::nullopt;
  return FlowValue{next_symbol_++, 0};
}

MaybeValue FlowState::get(Register name) const {
  const MaybeValue& value = registers_.at(name);
  return value && value->or_untouched ? std::nullopt : value;
}

MaybeValue FlowState::get_if_touched(Register name) const {
  const MaybeValue& value = registers_.at(name);
  return value && value->or_untouched ? value : std::nullopt;
}

void FlowState::set_argument(std::size_t index, FlowValue value) {
  const auto names = architecture_->arguments;
  if (index < names.size()) return set(names[index], value);
  store(plus(stack_pointer(), architecture_->pushed_by_call() + (index - names.size()) * kWordSize),
        kWordSize, value);
}

// `pushed` is how many bytes lie on top of the stack's arguments.
MaybeValue FlowState::argument(std::size_t index, std::uint64_t pushed) {
  const auto names = architecture_->arguments;
  if (index < names.size()) return get(names[index]);
  return load(plus(stack_pointer(), pushed + (index - names.size()) * kWordSize));
}

MaybeValue FlowState::argument_on_entry(std::size_t index) {
  return argument(index, architecture_->pushed_by_call());
}

void FlowState::set(Register name, MaybeValue value) {
  registers_.at(name) = value ? value : fresh();
}

MaybeValue FlowState::address_of(const Operand& operand) const {
  const MaybeValue index = operand.index ? get(*operand.index) : FlowValue();
  if (operand.thread_local_base || !is_whole_constant(index)) return std::nullopt;
  const std::uint64_t distance =
      extended(index->offset, operand.index_size, operand.index_is_signed) * operand.scale;
  return plus(operand.base ? get(*operand.base) : FlowValue(), operand.number + distance);
}

MaybeValue FlowState::load(MaybeValue address, std::uint64_t size) {
  if (!address || address->narrow) return fresh();
  const auto* cell =
      find_first(cells_, [&](const FlowCell& each) { return each.address == address; });
  if (cell != nullptr) return cell->value;
  const MaybeValue value = at_size(fresh(), size);
  if (value) cells_.push_back({*address, *value, size});
  return value;
}

MaybeValue FlowState::read(const Operand& operand) {
  if (operand.is_immediate()) return FlowValue{FlowValue::kConstant, operand.number};
  if (operand.is_register()) return at_size(get(*operand.base), operand.size);
  if (!operand.is_memory()) return std::nullopt;
  return at_size(load(address_of(operand), operand.size), operand.size);
}

bool FlowState::has_escaped(const FlowCell& cell) const {
  const FlowValue address = cell.address;
  if (!on_stack(address)) return true;
  if (trusts_spills_ && cell.value.is_argument()) return contains(escaped_offsets_, address.offset);
  return is_below_start(address) ? static_cast<std::int64_t>(address.offset) >= escaped_from_
                                 : arguments_escaped_;
}

void FlowState::store(MaybeValue address, std::uint64_t size, MaybeValue value) {
  if (address && address->narrow) address.reset();
  std::erase_if(cells_, [&](const FlowCell& cell) {
    if (address && address->symbol == cell.address.symbol) return overlaps(cell, *address, size);
    // No pointer from before the start can lead to stack that was not in use then.
    return has_escaped(cell) && !(address && is_below_start(*address));
  });
  value = at_size(value, size);
  if (address && value && (on_stack(*address) || mode_ == Mode::kOnePath)) {
    cells_.push_back({*address, *value, size});
  }
}

void FlowState::forget_shared_memory() { store(std::nullopt, 0, std::nullopt); }

void FlowState::note_escape(MaybeValue value) {
  if (!value || !on_stack(*value)) return;
  escaped_from_ = std::min(escaped_from_, static_cast<std::int64_t>(value->offset));
  arguments_escaped_ = arguments_escaped_ || !is_below_start(*value);
  if (trusts_spills_) add_once(escaped_offsets_, value->offset);
}

void FlowState::write(const Operand& operand, MaybeValue value) {
  if (operand.is_register()) {
    const bool is_constant = value && value->symbol == FlowValue::kConstant;
    // Writing the low half clears the high one.
    set(*operand.base, is_constant && operand.size == kHalfWord
                           ? FlowValue{FlowValue::kConstant, value->offset & UINT32_MAX}
                           : at_size(value, operand.size));
  } else if (operand.is_memory()) {
    // An indexed or repeated store reaches an unknown part of a local array.
    const bool direct = !operand.index && architecture_->locates_frame(operand.base);
    if (!direct && operand.base) {
      note_escape(plus(get(*operand.base), operand.number));
      forget_shared_memory();
    }
    store(address_of(operand), operand.size, value);
  }
}

void FlowState::move_stack(std::uint64_t bytes) {
  set(architecture_->stack_pointer, plus(stack_pointer(), bytes));
}

void FlowState::step_out_of_call(const FlowState& before) {
  for (Register i = 0; i < architecture_->general_count(); ++i) {
    if (architecture_->survives_call(i)) registers_[i] = before.registers_[i];
  }
}

void FlowState::clobber(const Step& step) {
  for (const Operand& operand : step.operands) {
    if (operand.is_register() && operand.read && !operand.written) note_escape(get(*operand.base));
    if (operand.is_memory() && operand.written) write(operand, std::nullopt);
  }
  for (const Operand& operand : step.operands) {
    if (operand.is_register() && operand.written) write(operand, std::nullopt);
  }
}

void FlowState::execute_step(const Step& step) {
  const std::vector<Operand>& operands = step.operands;
  switch (step.operation) {
    case Opcode::kMove:
    case Opcode::kLoadAddress: {
      const bool is_move = step.operation == Opcode::kMove;
      const MaybeValue value = is_move ? read(operands[1]) : address_of(operands[1]);
      const bool builds_frame =
          operands[0].is_register() && (operands[0].base == architecture_->stack_pointer ||
                                        (operands[0].base == architecture_->frame_pointer &&
                                         operands[1].base == architecture_->stack_pointer));
      if (!builds_frame) note_escape(value);
      if (!is_move && operands[1].index && operands[1].base) {
        note_escape(plus(get(*operands[1].base), operands[1].number));
      }
      return write(operands[0], value);
    }
    case Opcode::kAdd:
    case Opcode::kSubtract: {
      // A large offset or frame size may not fit in the instruction, and then comes in a register.
      const MaybeValue term = operands[1].is_memory() ? std::nullopt : read(operands[1]);
      if (!is_whole_constant(term)) return clobber(step);
      const bool adds = step.operation == Opcode::kAdd;
      return write(operands[0], plus(read(operands[0]), adds ? term->offset : -term->offset));
    }
    case Opcode::kSetBits: {
      MaybeValue value = get(*operands[0].base);
      if (!is_whole_constant(value)) return clobber(step);
      value->offset = (value->offset & ~operands[2].number) | operands[1].number;
      return write(operands[0], value);
    }
    case Opcode::kConditionalMove: {
      const MaybeValue value = either(read(operands[0]), read(operands[1]));
      return value && value->or_negative ? write(operands[0], value) : clobber(step);
    }
    case Opcode::kPush: {
      const MaybeValue value = read(operands[0]);
      note_escape(value);
      move_stack(-kWordSize);
      return store(stack_pointer(), kWordSize, value);
    }
    case Opcode::kPop: {
      const MaybeValue value = load(stack_pointer());
      move_stack(kWordSize);
      return write(operands[0], value);
    }
    case Opcode::kCall:
      for (Register i = 0; i < architecture_->general_count(); ++i) {
        if (!architecture_->survives_call(i)) registers_[i] = fresh();
      }
      return forget_shared_memory();
    case Opcode::kSystemCall: clobber(step); return forget_shared_memory();
    case Opcode::kNothing: return;
    default: return clobber(step);
  }
}

void FlowState::execute(const Instruction& instruction) {
  for (const Step& step : instruction.steps()) execute_step(step);
}

bool FlowState::merge(const FlowState& other) {
  bool lost =
      other.escaped_from_ < escaped_from_ || (other.arguments_escaped_ && !arguments_escaped_);
  arguments_escaped_ = arguments_escaped_ || other.arguments_escaped_;
  escaped_from_ = std::min(escaped_from_, other.escaped_from_);
  for (const std::uint64_t offset : other.escaped_offsets_) {
    lost = lost || !contains(escaped_offsets_, offset);
    add_once(escaped_offsets_, offset);
  }
  for (Register i = 0; i < architecture_->general_count(); ++i) {
    const MaybeValue both = meet(i, registers_[i], other.registers_[i]);
    lost = lost || both != registers_[i];
    registers_[i] = both;
  }
  std::vector<FlowCell> kept;
  for (const FlowCell& cell : cells_) {
    const auto* same = find_first(other.cells_, [&](const FlowCell& each) {
      return each.address == cell.address && each.size == cell.size;
    });
    const MaybeValue both = same != nullptr ? either(cell.value, same->value) : std::nullopt;
    lost = lost || both != cell.value;
    if (both) kept.push_back({cell.address, *both, cell.size});
  }
  cells_ = std::move(kept);
  return lost;
}

}  // namespace mpiwhy
