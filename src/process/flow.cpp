#include "process/flow.h"

#include <map>
#include <set>

#include "base/containers.h"
#include "process/jump_tables.h"

namespace mpiwhy {
namespace {

constexpr int kMaxSteps = 200000;
constexpr std::size_t kMaxApproachLength = 48;  // instructions before a call
constexpr std::size_t kMaxApproaches = 16;
constexpr int kMaxAccessorDepth = 4;

using Listing = std::vector<const Instruction*>;
using Predecessors = std::map<Address, Listing>;

Predecessors find_predecessors(Code& code, const Listing& listing) {
  Predecessors predecessors;
  bool reachable = true;
  for (const Instruction* each : listing) {
    // Padding after a jump falls into the next block, but is never run.
    reachable = reachable || each->operation != Opcode::kNothing;
    if (each->operation != Opcode::kCall) {
      if (const auto to = code.destination(*each)) predecessors[*to].push_back(each);
    }
    reachable = reachable && code.falls_through(*each);
    if (reachable) predecessors[each->next()].push_back(each);
  }
  return predecessors;
}

// A jump table's cases are the instructions that it names. If it is not found, they are taken to be
// all those that nothing else leads to.
std::vector<Address> table_cases(Code& code, const Instruction& jump) {
  const Listing& listing = code.listing(jump.address);
  const Predecessors predecessors = find_predecessors(code, listing);
  std::vector<Address> cases;
  for (const Instruction* each : listing) {
    if (each != listing.front() && each->operation != Opcode::kNothing &&
        !predecessors.contains(each->address)) {
      cases.push_back(each->address);
    }
  }
  const std::set<Address> targets = targets_in_table(code, jump);
  if (targets.empty()) return cases;
  // With the table, those that are also reached in another way need not be missed.
  cases.clear();
  for (const Instruction* each : listing) {
    if (targets.contains(each->address)) cases.push_back(each->address);
  }
  return cases;
}

// Clang may take the address of a local array's item in two steps: the stack pointer plus the
// index, and then plus the array's offset. The variables below that offset do not escape by it.
void execute_with_later_offset(Code& code, const Instruction& instruction, FlowState& state) {
  const bool is_indexed = instruction.operation == Opcode::kLoadAddress &&
                          instruction.parts.empty() && instruction.operands[1].index;
  const Instruction* next = is_indexed ? code.at(instruction.next()) : nullptr;
  if (next == nullptr || next->operation != Opcode::kAdd || !next->operands[1].is_immediate() ||
      !next->operands[0].is_register() || next->operands[0].base != instruction.operands[0].base)
    return state.execute(instruction);
  Instruction whole = instruction;
  whole.operands[1].number += next->operands[1].number;
  state.execute(whole);  // Its result is unknown either way.
}

// The instructions from `start` to a return or to `end`, if there is one short way without
// branches.
Listing straight_run(Code& code, std::optional<Address> start, std::optional<Address> end = {}) {
  Listing run;
  for (std::optional<Address> at = start; at && run.size() < kMaxApproachLength;) {
    const Instruction* each = code.at(*at);
    if (each == nullptr || each->operation == Opcode::kBranch || each->operation == Opcode::kTrap)
      break;
    run.push_back(each);
    if (end ? at == end : each->operation == Opcode::kReturn) return run;
    if (each->operation == Opcode::kReturn ||
        (each->operation == Opcode::kCall && !code.falls_through(*each)))
      break;
    at = each->operation == Opcode::kJump ? code.destination(*each) : each->next();
  }
  return {};
}

// Goes into a callee that has no branches, such as an accessor that was not inlined.
void execute_with_callees(Code& code, const Instruction& instruction, FlowState& state,
                          int depth = 0) {
  const bool may_enter = instruction.operation == Opcode::kCall && depth < kMaxAccessorDepth;
  const Listing body = may_enter ? straight_run(code, code.destination(instruction)) : Listing();
  if (body.empty()) return state.execute(instruction);
  const FlowState before = state;
  state.step_into_call();
  for (const Instruction* each : body) execute_with_callees(code, *each, state, depth + 1);
  state.step_out_of_call(before);
}

// The straight runs of instructions that end at the call, one for each way to reach it. Each is
// last instruction first, and goes back to the previous call that cannot be followed.
std::vector<Listing> approaches(Code& code, const Instruction& call) {
  const Predecessors predecessors = find_predecessors(code, code.listing(call.address));
  std::vector<Listing> paths = {{&call}};
  for (std::size_t i = 0; i < paths.size(); ++i) {
    while (paths[i].size() < kMaxApproachLength) {
      const auto found = predecessors.find(paths[i].back()->address);
      if (found == predecessors.end()) break;
      const Listing& before = found->second;
      const auto ends_path = [&](const Instruction* each) {
        return (each->operation == Opcode::kCall &&
                straight_run(code, code.destination(*each)).empty()) ||
               contains(paths[i], each);
      };
      if (paths.size() + before.size() - 1 > kMaxApproaches || any_of(before, ends_path)) {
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

}  // namespace

std::vector<Address> successors(Code& code, const Instruction& instruction) {
  std::vector<Address> next;
  if (instruction.operation == Opcode::kJump || instruction.operation == Opcode::kBranch) {
    if (const auto to = code.destination(instruction)) {
      next.push_back(*to);
    } else if (!instruction.operands.front().is_fixed_memory()) {
      next = table_cases(code, instruction);
    }
  }
  if (code.falls_through(instruction)) next.push_back(instruction.next());
  return next;
}

std::optional<FlowState> flow(Code& code, Address entry, const FlowState& start, Address goal,
                              bool stop_at_goal) {
  std::map<Address, FlowState> states = {{entry, start}};
  std::set<Address> work = {entry};
  for (int steps = 0; !work.empty(); ++steps) {
    if (steps == kMaxSteps) return std::nullopt;
    const Address address = work.extract(work.begin()).value();
    const Instruction* instruction = code.at(address);
    if (instruction == nullptr || (stop_at_goal && address == goal)) continue;
    FlowState state = states.at(address);
    execute_with_later_offset(code, *instruction, state);
    const std::vector<Address> ways = successors(code, *instruction);
    if (ways.size() == 1 && !states.contains(ways.front())) {
      states.emplace(ways.front(), std::move(state));
      work.insert(ways.front());
      continue;
    }
    for (const Address next : ways) {
      const auto [known, is_new] = states.try_emplace(next, state);
      const auto height = known->second.stack_pointer();
      // A compiler gives each instruction one stack height, so this edge is never taken.
      if (height && state.stack_pointer() && height != state.stack_pointer()) continue;
      if (is_new || known->second.merge(state)) work.insert(next);
    }
  }
  const auto found = states.find(goal);
  if (found == states.end()) return std::nullopt;
  return found->second;
}

bool flow_into_tail_call(Code& code, Address called, Address entry, FlowState& state) {
  Listing run = straight_run(code, called, entry);
  if (run.empty()) return false;
  run.pop_back();
  const FlowState before = state;
  state.step_into_call();
  for (const Instruction* each : run) execute_with_callees(code, *each, state);
  state.step_out_of_call(before);
  return true;
}

std::vector<FlowState> flow_on_approaches(Code& code, const Instruction& goal) {
  std::vector<FlowState>& states = code.approaches_to(goal.address);
  if (!states.empty()) return states;
  struct Approaches : std::vector<std::vector<std::uint64_t>> {};  // as distances from the goal
  const auto& paths = code.once_per_file<Approaches>(goal.address, [&] {
    Approaches found;
    for (const Listing& path : approaches(code, goal)) {
      std::transform(path.rbegin(), path.rend() - 1, std::back_inserter(found.emplace_back()),
                     [&](const Instruction* each) { return each->address - goal.address; });
    }
    return found;
  });
  for (const auto& path : paths) {
    FlowState& state = states.emplace_back(code.architecture(), FlowState::Mode::kOnePath);
    for (const std::uint64_t distance : path)
      execute_with_callees(code, *code.at(goal.address + distance), state);
  }
  return states;
}

}  // namespace mpiwhy
