#include "process/fixed_addresses.h"

#include <set>

#include "base/containers.h"

namespace mpiwhy {
namespace {

struct Held {
  std::uint64_t number = 0;
  bool is_slot = false;  // the register has the word at that address, and not the address

  bool operator==(const Held&) const = default;
};
using Holdings = std::array<std::optional<Held>, kMaxRegisters>;

std::optional<Held> base_of(const Holdings& held, const Operand& operand) {
  const auto base = operand.base ? held.at(*operand.base) : Held();
  return base && !base->is_slot && !operand.thread_local_base ? base : std::nullopt;
}

std::optional<Held> result_of(const Holdings& held, const Step& step) {
  if (step.operands.size() < 2 || step.operands[0].size != kWordSize) return std::nullopt;
  const Operand& source = step.operands[1];
  const bool moves = step.operation == Opcode::kMove;
  if (moves && source.is_immediate()) return Held{source.number};
  if (moves && source.size != kWordSize) return std::nullopt;
  if (moves && source.is_register()) return held.at(*source.base);
  const bool adds = step.operation == Opcode::kAdd && source.is_immediate();
  if (!adds && (source.index || (!moves && step.operation != Opcode::kLoadAddress)))
    return std::nullopt;
  const auto base = base_of(held, adds ? step.operands[0] : source);
  return base ? std::optional(Held{base->number + source.number, moves}) : std::nullopt;
}

void follow_step(const Architecture& architecture, const Step& step, Holdings& held) {
  const auto result = result_of(held, step);
  for (const Operand& operand : step.operands) {
    if (operand.is_register() && operand.written) held.at(*operand.base) = result;
  }
  if (step.operation != Opcode::kCall) return;
  for (Register i = 0; i < architecture.general_count(); ++i) {
    if (!architecture.survives_call(i) || (held[i] && held[i]->is_slot)) held[i].reset();
  }
}

class AddressFlow {
 public:
  AddressFlow(const Architecture& architecture, Address start, Bytes function)
      : architecture_(architecture) {
    for (Address at = start; auto each = architecture.decode(at, slice(function, at - start));) {
      at = each->next();
      listing_.push_back(std::move(*each));
    }
    states_.resize(listing_.size());
  }

  FixedAddresses run() {
    // What no jump leads to is a table's case, or else a landing pad.
    for (std::size_t index = 0; index < listing_.size(); ++index) {
      if (states_[index] || (index != 0 && listing_[index].operation == Opcode::kNothing)) continue;
      enter(index, at_open_jumps_.value_or(Holdings()));
      while (!work_.empty()) visit(work_.extract(work_.begin()).value());
    }
    FixedAddresses found;
    for (std::size_t index = 0; index < listing_.size(); ++index) {
      if (states_[index]) note(listing_[index], *states_[index], found);
    }
    return found;
  }

 private:
  static bool merge(std::optional<Holdings>& known, const Holdings& other) {
    const std::optional<Holdings> before = std::exchange(known, other);
    for (std::size_t i = 0; before && i < other.size(); ++i) {
      if ((*before)[i] != other[i]) (*known)[i].reset();
    }
    return known != before;
  }

  void enter(std::size_t index, const Holdings& held) {
    if (index < listing_.size() && merge(states_[index], held)) work_.insert(index);
  }

  void visit(std::size_t index) {
    const Instruction& each = listing_[index];
    Holdings held = *states_[index];
    for (const Step& step : each.steps()) follow_step(architecture_, step, held);
    if (!contains(std::array{Opcode::kJump, Opcode::kReturn, Opcode::kTrap}, each.operation))
      enter(index + 1, held);
    if (!each.transfers_control() || each.operation == Opcode::kCall) return;
    if (each.operands.front().is_register()) merge(at_open_jumps_, held);
    const Address to(each.operands.front().number);
    const auto place = std::partition_point(
        listing_.begin(), listing_.end(), [&](const Instruction& one) { return one.address < to; });
    if (place != listing_.end() && place->address == to) enter(place - listing_.begin(), held);
  }

  static void note(const Instruction& each, const Holdings& held, FixedAddresses& found) {
    for (const Operand& operand : each.operands) {
      if (!operand.base) continue;
      const auto value = held.at(*operand.base);
      const bool is_base =
          operand.is_memory() || (each.operation == Opcode::kAdd && operand.written);
      if (value && value->is_slot && each.transfers_control())
        found.slots[each.address] = Address(value->number);
      if (value && !value->is_slot && is_base) found.bases[each.address] = Address(value->number);
    }
  }

  const Architecture& architecture_;
  std::vector<Instruction> listing_;
  std::vector<std::optional<Holdings>> states_;  // just before each instruction
  std::optional<Holdings> at_open_jumps_;
  std::set<std::size_t> work_;
};

}  // namespace

FixedAddresses find_fixed_addresses(const Architecture& architecture, Address start,
                                    Bytes function) {
  return AddressFlow(architecture, start, function).run();
}

}  // namespace mpiwhy
