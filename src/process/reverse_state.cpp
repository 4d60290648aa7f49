#include "process/reverse_state.h"

#include <algorithm>
#include <utility>

#include "base/containers.h"

namespace mpiwhy {

ReverseState::ReverseState(Memory& memory, Address stack_pointer)
    : architecture_(&memory.architecture()),
      memory_(&memory),
      stack_pointer_(stack_pointer),
      bindings_(1),
      thread_pointer_(fresh()) {
  for (Register i = 0; i < architecture_->general_count(); ++i) registers_[i] = fresh();
  top() = Term::constant(stack_pointer.value());
  accesses_.push_back({MemoryAccess::Kind::kBelowStack, top()});
}

Term ReverseState::fresh() {
  return bindings_.emplace_back(Term{static_cast<std::uint32_t>(bindings_.size())});
}

Term ReverseState::find(Term term) const {
  while (bindings_[term.symbol].symbol != term.symbol) term = bindings_[term.symbol] + term.offset;
  return term;
}

bool ReverseState::unify(Term a, Term b) {
  a = find(a);
  b = find(b);
  if (a.symbol == b.symbol) return a.offset == b.offset;
  if (a.symbol < b.symbol) std::swap(a, b);
  bindings_[a.symbol] = b + -a.offset;
  return true;
}

bool ReverseState::require_saved(const Terms& saved) {
  for (Register i = 0; i < architecture_->general_count(); ++i) {
    if (architecture_->survives_call(i) && !unify(registers_[i], saved[i])) return false;
  }
  return true;
}

Term ReverseState::address_of(const Operand& operand) {
  Term address = (operand.base ? get(*operand.base) : Term()) + operand.number;
  const auto add = [&](Term index, std::uint64_t scale) {
    address = sums_.emplace_back(Sum{fresh(), address, index, scale}).result;
  };
  if (operand.index) {
    Term index = operand.index_size >= kHalfWord ? get(*operand.index) : fresh();
    if (operand.index_size == kHalfWord)
      index = sums_.emplace_back(Sum{fresh(), index, Term(), 0, true}).result;
    add(index, operand.scale);
  }
  if (operand.thread_local_base) add(thread_pointer_, 1);
  return address;
}

Term ReverseState::read(const Operand& operand) {
  if (operand.is_immediate()) return Term::constant(operand.number);
  if (operand.is_register()) return get(*operand.base);
  const Term value = fresh();
  if (operand.is_memory() && (operand.size == kWordSize || operand.size == kHalfWord))
    accesses_.push_back({MemoryAccess::Kind::kLoad, address_of(operand), value, operand.size});
  return value;
}

void ReverseState::note_store(Term address, Term value) {
  accesses_.push_back({MemoryAccess::Kind::kStore, address, value});
}

void ReverseState::note_unknown_stores() { accesses_.push_back({MemoryAccess::Kind::kAnywhere}); }

// What the instruction wrote there.
Term ReverseState::undo_write(const Operand& target) {
  if (target.is_register()) return std::exchange(registers_.at(*target.base), fresh());
  const Term value = fresh();
  if (target.is_memory())
    accesses_.push_back({MemoryAccess::Kind::kStore, address_of(target), value, target.size});
  return value;
}

bool ReverseState::equate(const Operand& target, Term written, Term source, bool is_narrow) {
  if (target.size != kWordSize && target.size != kHalfWord) return true;
  if (target.is_memory() || (target.size == kWordSize && !is_narrow)) return unify(written, source);
  source = find(source);
  if (source.is_constant() && target.size == kHalfWord)
    return unify(written, Term::constant(source.offset & UINT32_MAX));
  sums_.push_back({written, source, Term(), 0, true});
  return true;
}

bool ReverseState::undo_move(const Operand& target, const Operand& source) {
  const Term written = undo_write(target);
  return equate(target, written, read(source), !source.is_immediate() && source.size != kWordSize);
}

bool ReverseState::undo_arithmetic(const Step& step) {
  const Operand& target = step.operands[0];
  const Operand& source = step.operands[1];
  const bool shifts = step.operation == Opcode::kShiftLeft;
  if (!target.is_register() || target.size != kWordSize || (shifts && !source.is_immediate())) {
    undo_any(step);
    return true;
  }
  const Term written = undo_write(target);
  const Term before = get(*target.base);
  const std::uint64_t sign = step.operation == Opcode::kSubtract ? -1ULL : 1;
  if (shifts) {
    sums_.push_back({written, Term(), before, 1ULL << (source.number % 64)});
  } else if (source.is_immediate()) {
    return unify(written, before + sign * source.number);
  } else {
    sums_.push_back({written, before, read(source), sign});
  }
  return true;
}

Term& ReverseState::lane(std::size_t vector, std::size_t half) {
  const auto [known, is_new] = lanes_.try_emplace(2 * vector + half);
  if (is_new) known->second = fresh();
  return known->second;
}

void ReverseState::forget_vector(std::size_t vector) {
  lanes_.erase(2 * vector);
  lanes_.erase(2 * vector + 1);
}

void ReverseState::forget_constant_lanes() {
  std::erase_if(lanes_, [&](const auto& each) { return find(each.second).is_constant(); });
}

bool ReverseState::undo_lanes(const Step& step) {
  const auto word_of = [](Operand operand, std::size_t half) {
    operand.size = kWordSize;
    operand.number += half * kWordSize;
    return operand;
  };
  const Operand& target = step.operands.front();
  std::array<Term, 2> written;
  for (std::size_t half = 0; half < written.size(); ++half) {
    if (step.lanes.at(half))
      written.at(half) =
          target.vector ? lane(*target.vector, half) : undo_write(word_of(target, half));
  }
  if (target.vector) forget_vector(*target.vector);
  for (std::size_t half = 0; half < written.size(); ++half) {
    const auto from = step.lanes.at(half);
    if (!from) continue;
    const Operand& source = step.operands.at(from->operand);
    const Term value =
        source.vector ? lane(*source.vector, from->half) : read(word_of(source, from->half));
    if (!unify(written.at(half), value)) return false;
  }
  return true;
}

void ReverseState::undo_any(const Step& step) {
  for (const Operand& operand : step.operands) {
    if (operand.is_register() && operand.written) forget(*operand.base);
    if (operand.vector && operand.written) forget_vector(*operand.vector);
  }
  for (const Operand& operand : step.operands) {
    if (!operand.is_memory() || !operand.written) continue;
    // A string instruction moves its pointer, and may be repeated any number of times.
    if (step.writes(operand.base)) note_unknown_stores();
    undo_write(operand);
  }
}

bool ReverseState::undo_step(const Step& step, bool moved) {
  const std::vector<Operand>& operands = step.operands;
  switch (step.operation) {
    case Opcode::kMove: return undo_move(operands[0], operands[1]);
    case Opcode::kConditionalMove: return undo_move(operands[0], operands[moved ? 1 : 0]);
    case Opcode::kMoveLanes: return undo_lanes(step);
    case Opcode::kExchange: {
      // The register goes first, since the other operand's address may be made from it.
      const bool is_register_first = operands[0].is_register();
      const Operand& first = operands[is_register_first ? 0 : 1];
      const Operand& second = operands[is_register_first ? 1 : 0];
      if (second.is_register() && second.base == first.base && first.size != kHalfWord) return true;
      const Term in_first = undo_write(first);
      const Term in_second = undo_write(second);
      return equate(first, in_first, read(second)) && equate(second, in_second, read(first));
    }
    case Opcode::kLoadAddress: {
      const Term written = undo_write(operands[0]);
      return equate(operands[0], written, address_of(operands[1]));
    }
    case Opcode::kAdd:
    case Opcode::kSubtract:
    case Opcode::kShiftLeft: return undo_arithmetic(step);
    case Opcode::kPush: {
      const Term written = fresh();
      note_store(find(top()), written);
      top() = find(top()) + kWordSize;
      return unify(written, read(operands[0]));
    }
    case Opcode::kPop: {
      const Term written = undo_write(operands[0]);
      top() = find(top()) + -kWordSize;
      accesses_.push_back({MemoryAccess::Kind::kLoad, find(top()), written});
      return true;
    }
    case Opcode::kSystemCall:
      undo_any(step);
      note_unknown_stores();
      return true;
    case Opcode::kCall: undo_whole_call(); return true;
    case Opcode::kNothing: return true;
    default: undo_any(step); return true;
  }
}

bool ReverseState::undo(const Instruction& instruction, bool moved) {
  const auto steps = instruction.steps();
  return std::all_of(steps.rbegin(), steps.rend(),
                     [&](const Step& each) { return undo_step(each, moved); });
}

void ReverseState::undo_return() { top() = find(top()) + -architecture_->pushed_by_call(); }

void ReverseState::undo_call_entry() {
  top() = find(top()) + architecture_->pushed_by_call();
  // Even before the callee runs, the loader may have used the stack to bind its slot.
  accesses_.push_back({MemoryAccess::Kind::kBelowStack, find(top())});
}

void ReverseState::undo_whole_call() {
  for (Register i = 0; i < architecture_->general_count(); ++i) {
    if (!architecture_->survives_call(i)) registers_[i] = fresh();
  }
  lanes_.clear();
  accesses_.push_back({MemoryAccess::Kind::kBelowStack, find(top())});
  note_unknown_stores();
}

}  // namespace mpiwhy
