#include "machine/argument_flow.h"

#include <map>
#include <set>

#include "base/containers.h"
#include "machine/flow_state.h"

namespace mpiwhy {
namespace {

constexpr int kMostSteps = 200000;
constexpr std::size_t kLongestApproach = 48;  // instructions before a call
constexpr std::size_t kMostApproaches = 16;
constexpr FlowValue kFollowed{FlowValue::kArgument, 0};
constexpr std::array kArgumentRegisters = {kRdi, kRsi, kRdx, kRcx, kR8, kR9};

using Listing = std::vector<const Instruction*>;
using Predecessors = std::map<Address, Listing>;

Predecessors find_predecessors(Code& code, const Listing& listing) {
  Predecessors predecessors;
  bool reachable = true;
  for (const Instruction* each : listing) {
    // Padding after a jump falls into the next block, but is never run.
    reachable = reachable || each->operation != Operation::kNothing;
    if (each->operation != Operation::kCall) {
      if (const auto to = code.destination(*each)) predecessors[*to].push_back(each);
    }
    reachable = reachable && code.falls_through(*each);
    if (reachable) predecessors[each->next()].push_back(each);
  }
  return predecessors;
}

// A jump table's cases are taken to be all the instructions that nothing else leads to.
std::vector<Address> table_cases(Code& code, const Instruction& jump) {
  const Listing& listing = code.listing(jump.address);
  const Predecessors predecessors = find_predecessors(code, listing);
  std::vector<Address> cases;
  for (const Instruction* each : listing) {
    if (each != listing.front() && each->operation != Operation::kNothing &&
        !predecessors.contains(each->address)) {
      cases.push_back(each->address);
    }
  }
  return cases;
}

std::vector<Address> successors(Code& code, const Instruction& instruction) {
  std::vector<Address> next;
  if (instruction.operation == Operation::kJump || instruction.operation == Operation::kBranch) {
    if (const auto to = code.destination(instruction)) {
      next.push_back(*to);
    } else if (!instruction.operands.front().is_fixed_memory()) {
      next = table_cases(code, instruction);
    }
  }
  if (code.falls_through(instruction)) next.push_back(instruction.next());
  return next;
}

// What holds just before `goal` on every path from `entry`.
std::optional<FlowState> flow(Code& code, Address entry, const FlowState& start, Address goal,
                              bool stop_at_goal = false) {
  std::map<Address, FlowState> states = {{entry, start}};
  std::set<Address> work = {entry};
  for (int steps = 0; !work.empty(); ++steps) {
    if (steps == kMostSteps) return std::nullopt;
    const Address address = work.extract(work.begin()).value();
    const Instruction* instruction = code.at(address);
    if (instruction == nullptr || (stop_at_goal && address == goal)) continue;
    FlowState state = states.at(address);
    state.execute(*instruction);
    for (const Address next : successors(code, *instruction)) {
      const auto [known, is_new] = states.try_emplace(next, state);
      const auto& height = known->second.get(kRsp);
      // A compiler gives each instruction one stack height, so this edge is never taken.
      if (height && state.get(kRsp) && height != state.get(kRsp)) continue;
      if (is_new || known->second.merge(state)) work.insert(next);
    }
  }
  const auto found = states.find(goal);
  if (found == states.end()) return std::nullopt;
  return found->second;
}

// Gives symbols their values, from the registers that the frame really has.
class Solution {
 public:
  Solution(Memory& memory, const UnwoundFrame& frame, const FlowState& state) {
    known_[FlowValue::kConstant] = {{0, true}};
    for (std::size_t i = 0; i < kRip; ++i) {
      const auto& value = state.get(static_cast<Register>(i));
      const bool survives = frame.interrupted || is_callee_saved(i) || i == kRsp;
      if (survives && value && frame.registers[i]) learn(*value, *frame.registers[i], true);
    }
    // Cells are in the order of their loads, so a chain of pointers is solved in one pass.
    for (const FlowCell& cell : state.cells()) {
      const auto where = value_of(cell.address);
      const auto content = where ? memory.word(Address(where->value)) : std::nullopt;
      if (!content) continue;
      const Address address(where->value);
      const bool in_frame = frame.frame_address && address < *frame.frame_address &&
                            address >= frame.sp() - (frame.interrupted ? kRedZone : 0);
      if (in_frame || cell.address.symbol != FlowValue::kStack) {
        learn(cell.value, *content, where->exact && in_frame);
      }
    }
  }

  std::vector<RecoveredArgument> readings(FlowValue value) const {
    const auto found = known_.find(value.symbol);
    if (found == known_.end()) return {};
    std::vector<RecoveredArgument> readings = found->second;
    for (RecoveredArgument& each : readings) each.value += value.offset;
    return readings;
  }

  std::optional<RecoveredArgument> value_of(FlowValue value) const {
    const auto all = readings(value);
    if (all.empty()) return std::nullopt;
    return all.front();
  }

 private:
  static constexpr std::uint64_t kRedZone = 128;

  void learn(FlowValue value, std::uint64_t content, bool exact) {
    if (value.symbol != FlowValue::kConstant) {
      known_[value.symbol].push_back({content - value.offset, exact});
    }
  }

  std::map<std::uint32_t, std::vector<RecoveredArgument>> known_;
};

// A register that holds either the argument or its caller's value, and differs from the latter.
void add_changed_registers(const FlowState& state, const UnwoundFrame& frame,
                           const UnwoundFrame& caller, std::vector<RecoveredArgument>& readings) {
  for (std::uint32_t i = 0; i < kRip; ++i) {
    const auto& value = state.get(static_cast<Register>(i));
    if (value && value->symbol == FlowValue::kArgumentOrOnEntry + i && frame.registers[i] &&
        caller.registers[i] && frame.registers[i] != caller.registers[i]) {
      readings.push_back({*frame.registers[i] - value->offset, true});
    }
  }
}

// Follows the argument inwards, from the callee's entry through each frame that it passes it to.
std::vector<RecoveredArgument> readings_in_callees(Code& code, const CallOnStack& call,
                                                   Register argument) {
  std::vector<RecoveredArgument> readings;
  FlowState start(FlowState::Mode::kAllPaths);
  start.set(argument, kFollowed);
  std::optional<Address> entry = call.entry;
  for (std::size_t index = call.callee; entry; --index) {
    const UnwoundFrame& frame = call.frames[index];
    const Instruction* site =
        frame.interrupted ? code.at(frame.pc()) : code.call_before(frame.pc());
    auto state = site != nullptr ? flow(code, *entry, start, site->address) : std::nullopt;
    if (!state) break;
    if (!frame.interrupted) state->forget_shared_memory();
    const Solution solution(code.process().memory(), frame, *state);
    // If the flow and the unwind table disagree on the stack's height, the flow went astray.
    const auto top = solution.value_of({FlowValue::kStack, kWordSize});
    if (top && frame.frame_address && Address(top->value) != *frame.frame_address) break;
    readings = solution.readings(kFollowed);
    if (index + 1 < call.frames.size())
      add_changed_registers(*state, frame, call.frames[index + 1], readings);
    if (!readings.empty() || frame.interrupted || index == 0) break;

    entry.reset();
    start = FlowState(FlowState::Mode::kAllPaths);
    for (const Register name : kArgumentRegisters) {
      const auto& value = state->get(name);
      if (!value || value->symbol != FlowValue::kArgument) continue;
      start.set(name, value);
      entry = code.destination(*site);
    }
  }
  return readings;
}

// The straight runs of instructions that end at the call, one for each way to reach it. Each is
// last instruction first, and goes back to the previous call at the most.
std::vector<Listing> approaches(Code& code, const Instruction& call) {
  const Predecessors predecessors = find_predecessors(code, code.listing(call.address));
  std::vector<Listing> paths = {{&call}};
  for (std::size_t i = 0; i < paths.size(); ++i) {
    while (paths[i].size() < kLongestApproach) {
      const auto found = predecessors.find(paths[i].back()->address);
      if (found == predecessors.end()) break;
      const Listing& before = found->second;
      const auto ends_path = [&](const Instruction* each) {
        return each->operation == Operation::kCall || contains(paths[i], each);
      };
      if (paths.size() + before.size() - 1 > kMostApproaches ||
          std::any_of(before.begin(), before.end(), ends_path)) {
        break;
      }
      for (std::size_t other = 1; other < before.size(); ++other) {
        Listing fork = paths[i];
        fork.push_back(before[other]);
        paths.push_back(std::move(fork));
      }
      paths[i].push_back(before.front());
    }
  }
  return paths;
}

std::optional<RecoveredArgument> agreed(const std::vector<RecoveredArgument>& readings) {
  const auto* exact = find_first(readings, [](const auto& each) { return each.exact; });
  if (readings.empty()) return std::nullopt;
  const RecoveredArgument best = exact != nullptr ? *exact : readings.front();
  const auto contradicts = [&](const RecoveredArgument& each) {
    return each.exact == best.exact && each.value != best.value;
  };
  if (std::any_of(readings.begin(), readings.end(), contradicts)) return std::nullopt;
  return best;
}

// What an operand held at the frame's call. Which way the caller came is unknown, so every way must
// give the same value.
std::optional<RecoveredArgument> reading_at_call(Code& code, const UnwoundFrame& frame,
                                                 const Instruction& call, const Operand& operand) {
  std::optional<RecoveredArgument> result;
  for (const Listing& path : approaches(code, call)) {
    FlowState state(FlowState::Mode::kOnePath);
    std::for_each(path.rbegin(), path.rend() - 1, [&](const auto* each) { state.execute(*each); });
    const auto value = state.read(operand);
    if (!value) return std::nullopt;
    const auto reading = agreed(Solution(code.process().memory(), frame, state).readings(*value));
    if (!reading || (result && result->value != reading->value)) return std::nullopt;
    result = {reading->value, reading->exact && (!result || result->exact)};
  }
  return result;
}

// One of the caller's arguments, plus an offset.
struct Passed {
  Register from;
  std::uint64_t offset;

  bool operator==(const Passed&) const = default;
};

// Where `entry` gets its argument from, when `called` reaches it through tail calls.
std::optional<Passed> trace_back(Code& code, Address called, Address entry, Register argument) {
  for (const Register name : kArgumentRegisters) {
    FlowState start(FlowState::Mode::kAllPaths);
    start.set(name, kFollowed);
    const auto state = flow(code, called, start, entry, true);
    if (!state) break;
    const auto& value = state->get(argument);
    if (value && value->symbol == FlowValue::kArgument) return Passed{name, value->offset};
  }
  return std::nullopt;
}

std::optional<RecoveredArgument> reading_in_caller(Code& code, const CallOnStack& call,
                                                   Register argument) {
  if (call.called.empty() || call.callee + 1 >= call.frames.size()) return std::nullopt;
  const UnwoundFrame& frame = call.frames[call.callee + 1];
  const Instruction* site = code.call_before(frame.pc());
  const auto passed = trace_back(code, call.called.front(), call.entry, argument);
  const auto differs = [&](Address other) {
    return trace_back(code, other, call.entry, argument) != passed;
  };
  if (site == nullptr || !passed ||
      std::any_of(call.called.begin() + 1, call.called.end(), differs)) {
    return std::nullopt;
  }
  Operand operand{Operand::Kind::kRegister, kWordSize};
  operand.base = passed->from;
  auto reading = reading_at_call(code, frame, *site, operand);
  if (reading) reading->value += passed->offset;
  return reading;
}

}  // namespace

std::optional<Address> called_address(Code& code, const UnwoundFrame& frame) {
  const Instruction* call = code.call_before(frame.pc());
  if (call == nullptr) return std::nullopt;
  if (const auto fixed = code.destination(*call)) return fixed;
  const auto reading = reading_at_call(code, frame, *call, call->operands.front());
  if (!reading || !code.process().is_code(Address(reading->value))) return std::nullopt;
  return Address(reading->value);
}

Known<RecoveredArgument> recover_argument(Code& code, const CallOnStack& call, Register argument) {
  std::vector<RecoveredArgument> readings = readings_in_callees(code, call, argument);
  if (const auto reading = reading_in_caller(code, call, argument)) readings.push_back(*reading);
  if (readings.empty()) return Unknown{"no register or stack slot still holds it"};
  if (const auto value = agreed(readings)) return *value;
  return Unknown{"the places that should hold it disagree"};
}

}  // namespace mpiwhy
