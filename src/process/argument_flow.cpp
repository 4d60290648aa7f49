#include "process/argument_flow.h"

#include <map>
#include <set>

#include "base/containers.h"
#include "process/flow.h"

namespace mpiwhy {
namespace {

struct Reading {
  std::uint64_t value = 0;
  bool exact = true;
  bool narrow = false;
};
using Readings = std::vector<Reading>;

// False if the place may have been given a constant instead of the value.
bool is_own_content(FlowValue value, std::uint64_t content) {
  return !value.or_negative || static_cast<std::int32_t>(content - value.offset) >= 0;
}

// Gives symbols their values, from the registers that the frame really has.
class Solution {
 public:
  Solution(Memory& memory, const UnwoundFrame& frame, const FlowState& state) {
    known_.reserve(kMaxRegisters);
    known_.emplace_back(FlowValue::kConstant, Reading());
    const Architecture& architecture = memory.architecture();
    for (Register i = 0; i < architecture.general_count(); ++i) {
      const auto value = state.get(i);
      const bool survives = frame.interrupted || architecture.survives_call(i);
      if (survives && value && frame.registers[i]) learn(*value, *frame.registers[i], true);
    }
    // Cells are in the order of their loads, so a chain of pointers is solved in one pass.
    for (const FlowCell& cell : state.cells()) {
      const auto where = value_of(cell.address);
      std::uint64_t content = 0;
      const Address address(where ? where->value : 0);
      if (!where || memory.read_some(address, buffer_of(content).first(cell.size)) != cell.size) {
        continue;
      }
      const bool in_frame = frame.frame_address &&
                            (address < *frame.frame_address || cell.value.is_argument()) &&
                            address >= frame.sp() - (frame.interrupted ? architecture.red_zone : 0);
      if (in_frame || cell.address.symbol != FlowValue::kStack) {
        const bool is_fixed = in_frame || !memory.mapping_at(address)->writable;
        learn(cell.value, content, where->exact && is_fixed);
      }
    }
  }

  Readings readings(FlowValue value) const {
    Readings readings;
    for (const auto& [symbol, each] : known_) {
      if (symbol == value.symbol)
        readings.push_back({each.value + value.offset, each.exact, each.narrow || value.narrow});
    }
    return readings;
  }

  std::optional<Reading> value_of(FlowValue value) const {
    for (const Reading& each : readings(value)) {
      if (!each.narrow) return each;
    }
    return std::nullopt;
  }

 private:
  void learn(FlowValue value, std::uint64_t content, bool exact) {
    if (value.symbol != FlowValue::kConstant && is_own_content(value, content)) {
      known_.emplace_back(value.symbol, Reading{content - value.offset, exact, value.narrow});
    }
  }

  std::vector<std::pair<std::uint32_t, Reading>> known_;  // by symbol
};

Readings fit_to(Parameter parameter, Readings readings) {
  if (parameter.is_int) {
    for (Reading& each : readings) each.value &= UINT32_MAX;
  } else {
    std::erase_if(readings, [](const Reading& each) { return each.narrow; });
  }
  return readings;
}

std::optional<Reading> agreed(const Readings& readings) {
  const auto* exact = find_first(readings, [](const auto& each) { return each.exact; });
  if (readings.empty()) return std::nullopt;
  const Reading best = exact != nullptr ? *exact : readings.front();
  const auto contradicts = [&](const Reading& each) {
    return each.exact == best.exact && each.value != best.value;
  };
  if (any_of(readings, contradicts)) return std::nullopt;
  return best;
}

// A register that holds either the argument or its caller's value, and differs from the latter.
void add_changed_registers(const FlowState& state, const UnwoundFrame& frame,
                           const UnwoundFrame& caller, FlowValue argument, Readings& readings) {
  for (Register i = 0; i < frame.architecture->general_count(); ++i) {
    const auto value = state.get_if_touched(i);
    if (value && value->symbol == argument.symbol && frame.registers[i] && caller.registers[i] &&
        frame.registers[i] != caller.registers[i] && is_own_content(*value, *frame.registers[i])) {
      readings.push_back({*frame.registers[i] - value->offset, true, value->narrow});
    }
  }
}

// The callee's state on entry, if the call passes on an argument that has no readings yet.
std::optional<FlowState> passed_on(Code& code, FlowState& at_call,
                                   const std::vector<Readings>& readings) {
  std::optional<FlowState> start;
  for (std::size_t index = 0; index < kMaxArguments; ++index) {
    const MaybeValue value = at_call.argument_for_call(index);
    if (!value || !value->is_argument() || !readings[value->symbol - FlowValue::kArgument].empty())
      continue;
    if (!start) start.emplace(code.architecture(), FlowState::Mode::kAllPaths);
    start->set_argument(index, *value);
  }
  return start;
}

// Follows the arguments inwards, from the callee's entry through each frame that it passes them to.
std::vector<Readings> readings_in_callees(Code& code, const CallOnStack& call,
                                          const std::vector<Parameter>& parameters,
                                          bool trusts_spills = false) {
  std::vector<Readings> readings(parameters.size());
  std::optional<FlowState> start(std::in_place, code.architecture(), FlowState::Mode::kAllPaths);
  for (std::uint32_t i = 0; i < parameters.size(); ++i) {
    start->set_argument(parameters[i].index, FlowValue::argument(i));
  }
  std::optional<Address> entry = call.entry;
  for (std::size_t index = call.callee; entry; --index) {
    const UnwoundFrame& frame = call.frames[index];
    const Instruction* site = instruction_of(code, frame);
    start->trust_spilled_arguments(trusts_spills);
    auto state = site != nullptr ? flow(code, *entry, *start, site->address) : std::nullopt;
    if (!state) break;
    state->trust_spilled_arguments(false);  // The slot alone is no evidence.
    FlowState during_call = *state;
    if (!frame.interrupted) during_call.forget_shared_memory();
    const Solution solution(code.process().memory(), frame, during_call);
    // If the flow and the unwind table disagree on the stack's height, the flow went astray.
    const auto top = solution.value_of({FlowValue::kStack, code.architecture().pushed_by_call()});
    if (top && frame.frame_address && Address(top->value) != *frame.frame_address) break;
    for (std::uint32_t i = 0; i < parameters.size(); ++i) {
      if (!readings[i].empty()) continue;
      Readings found = solution.readings(FlowValue::argument(i));
      if (index + 1 < call.frames.size()) {
        add_changed_registers(*state, frame, call.frames[index + 1], FlowValue::argument(i), found);
      }
      readings[i] = fit_to(parameters[i], std::move(found));
    }
    if (frame.interrupted || index == 0) break;
    start = passed_on(code, *state, readings);
    entry = start ? called_address(code, frame) : std::nullopt;
  }
  return readings;
}

// What `pick` chooses at the frame's call. Which way the caller came is unknown, so every way must
// give the same value.
template <typename Pick>
std::optional<Reading> reading_at_call(Code& code, const UnwoundFrame& frame,
                                       std::vector<FlowState>& ways, Parameter parameter,
                                       Pick pick) {
  Memory& memory = code.process().memory();
  std::optional<Reading> result;
  for (FlowState& state : ways) {
    const MaybeValue value = pick(state);
    if (!value) return std::nullopt;
    const auto reading = agreed(fit_to(parameter, Solution(memory, frame, state).readings(*value)));
    if (!reading || (result && result->value != reading->value)) return std::nullopt;
    result = {reading->value, reading->exact && (!result || result->exact)};
  }
  return result;
}

// The arguments of `entry` in terms of those of `called`, which reaches it through tail calls.
std::vector<MaybeValue> trace_back(Code& code, Address called, Address entry,
                                   const std::vector<Parameter>& parameters) {
  FlowState start(code.architecture(), FlowState::Mode::kAllPaths);
  for (std::uint32_t index = 0; index < code.architecture().arguments.size(); ++index) {
    start.set_argument(index, FlowValue::argument(index));
  }
  auto state = flow(code, called, start, entry, true);
  std::vector<MaybeValue> values;
  for (const Parameter parameter : parameters) {
    const MaybeValue value = state ? state->argument_on_entry(parameter.index) : std::nullopt;
    const bool is_usable = value && !value->or_negative &&
                           (value->is_argument() || value->symbol == FlowValue::kConstant);
    values.push_back(is_usable ? value : std::nullopt);
  }
  return values;
}

void add_readings_in_caller(Code& code, const CallOnStack& call,
                            const std::vector<Parameter>& parameters,
                            std::vector<Readings>& readings) {
  if (call.called.empty() || call.callee + 1 >= call.frames.size()) return;
  const UnwoundFrame& frame = call.frames[call.callee + 1];
  const Instruction* site = code.call_before(frame.pc());
  if (site == nullptr) return;
  std::vector<MaybeValue> passed = trace_back(code, call.called.front(), call.entry, parameters);
  for (const Address other : std::span(call.called).subspan(1)) {
    const auto others = trace_back(code, other, call.entry, parameters);
    for (std::size_t i = 0; i < passed.size(); ++i) {
      if (others[i] != passed[i]) passed[i].reset();
    }
  }
  std::vector<FlowState> ways = flow_on_approaches(code, *site);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (!passed[i]) {  // A function between may have loaded it from one of its own arguments.
      std::vector<FlowState> further = ways;
      const auto pick = [&](FlowState& state) {
        const bool is_reached = call.called.size() == 1 &&
                                parameters[i].index < code.architecture().arguments.size() &&
                                flow_into_tail_call(code, call.called.front(), call.entry, state);
        return is_reached ? state.argument_on_entry(parameters[i].index) : std::nullopt;
      };
      const auto reading = reading_at_call(code, frame, further, parameters[i], pick);
      if (reading) readings[i].push_back(*reading);
      continue;
    }
    const auto pick = [&](FlowState& state) -> MaybeValue {
      if (!passed[i]->is_argument()) return passed[i];
      const MaybeValue given = state.argument_for_call(passed[i]->symbol - FlowValue::kArgument);
      if (!given) return std::nullopt;
      return FlowValue{given->symbol, given->offset + passed[i]->offset,
                       given->narrow || passed[i]->narrow};
    };
    const auto reading = reading_at_call(code, frame, ways, parameters[i], pick);
    if (reading) readings[i].push_back(*reading);
  }
}

}  // namespace

std::optional<Address> called_address(Code& code, const UnwoundFrame& frame) {
  const Instruction* call = code.call_before(frame.pc());
  if (call == nullptr) return std::nullopt;
  if (const auto fixed = code.destination(*call)) return fixed;
  std::vector<FlowState> ways = flow_on_approaches(code, *call);
  const auto callee = [&](FlowState& state) { return state.read(call->operands.front()); };
  const auto reading = reading_at_call(code, frame, ways, {}, callee);
  if (!reading || !code.process().is_code(Address(reading->value))) return std::nullopt;
  return Address(reading->value);
}

std::optional<int> system_call_number(Code& code, const Instruction& call) {
  std::vector<FlowState> ways = flow_on_approaches(code, call);
  const auto reading = reading_at_call(
      code, UnwoundFrame{&code.architecture()}, ways, {0, true},
      [&](FlowState& state) { return state.get(code.architecture().system_call_number); });
  return reading ? std::optional(static_cast<int>(reading->value)) : std::nullopt;
}

std::optional<std::uint64_t> replaced_system_call_argument(Code& code, UnwoundFrame frame,
                                                           const Instruction& call) {
  const Register first = code.architecture().system_call_arguments.front();
  frame.registers[first].reset();
  std::vector<FlowState> ways = flow_on_approaches(code, call);
  const auto reading =
      reading_at_call(code, frame, ways, {}, [&](FlowState& state) { return state.get(first); });
  return reading && reading->exact ? std::optional(reading->value) : std::nullopt;
}

std::optional<std::uint64_t> spilled_first_argument(Code& code, const CallOnStack& call) {
  const UnwoundFrame& frame = call.frames[call.callee];
  const auto function = code.function_at(call.entry);
  if (!frame.frame_address || !function || !function->contains(frame.site())) return std::nullopt;
  FlowState start(code.architecture(), FlowState::Mode::kAllPaths);
  start.set_argument(0, FlowValue::argument(0));
  std::map<Address, std::uint64_t> by_slot;
  for (const Instruction* each : code.listing(call.entry)) {
    const auto spills = [&](const Step& step) {
      return step.operation == Opcode::kMove && step.operands[0].is_memory() &&
             code.architecture().locates_frame(step.operands[0].base);
    };
    if (!any_of(each->steps(), spills)) continue;
    const auto state = flow(code, call.entry, start, each->next());
    for (const FlowCell& cell : state ? state->cells() : std::vector<FlowCell>()) {
      const Address slot =
          *frame.frame_address - code.architecture().pushed_by_call() + cell.address.offset;
      const auto word = code.process().memory().word(slot);
      if (word && cell.value.is_argument() && !cell.value.narrow && slot >= frame.sp())
        by_slot[slot] = *word - cell.value.offset;
    }
  }
  std::set<std::uint64_t> seen;
  for (const auto& [slot, value] : by_slot) {
    if (!seen.insert(value).second) return value;
  }
  return std::nullopt;
}

std::vector<Known<RecoveredArgument>> recover_arguments(Code& code, const CallOnStack& call,
                                                        const std::vector<Parameter>& parameters) {
  std::vector<Readings> readings = readings_in_callees(code, call, parameters);
  add_readings_in_caller(code, call, parameters, readings);
  std::vector<Readings> reloaded;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (!parameters[i].is_constant || !readings[i].empty()) continue;
    if (reloaded.empty()) reloaded = readings_in_callees(code, call, parameters, true);
    readings[i] = reloaded[i];
  }
  std::vector<Known<RecoveredArgument>> arguments;
  for (const Readings& each : readings) {
    if (const auto reading = agreed(each)) {
      const Address value = code.process().memory().without_tag(Address(reading->value));
      arguments.emplace_back(RecoveredArgument{value.value(), reading->exact});
    } else {
      arguments.emplace_back(Unknown{each.empty() ? "no register or stack slot still holds it"
                                                  : "the places that should hold it disagree"});
    }
  }
  return arguments;
}

}  // namespace mpiwhy
