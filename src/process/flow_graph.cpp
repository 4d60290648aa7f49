#include "process/flow_graph.h"

#include "base/containers.h"
#include "process/flow.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxInstructions = 100000;

}  // namespace

void FlowGraph::add_entry(Address entry) {
  entries_.insert(entry);
  explore(entry);
}

void FlowGraph::connect(const Instruction& jump, Address destination) {
  std::erase(open_jumps_, &jump);
  explore(destination);
  add_once(predecessors_[destination], &jump);
}

std::span<const Instruction* const> FlowGraph::predecessors(Address address) const {
  const auto found = predecessors_.find(address);
  if (found == predecessors_.end()) return {};
  return found->second;
}

void FlowGraph::explore(Address start) {
  if (!predecessors_.try_emplace(start).second) return;
  for (std::vector<Address> work = {start}; !work.empty();) {
    const Instruction* instruction = code_.at(work.back());
    work.pop_back();
    if (instruction == nullptr || predecessors_.size() > kMaxInstructions) {
      is_complete_ = false;
      continue;
    }
    const bool jumps = instruction->operation == Opcode::kJump;
    if (jumps && code_.is_unbound(*instruction)) continue;
    if (instruction->operation == Opcode::kReturn ||
        (jumps && is_exit_ && is_exit_(*instruction))) {
      exits_.push_back(instruction);
      continue;
    }
    if (jumps && !code_.destination(*instruction)) open_jumps_.push_back(instruction);
    for (const Address next : successors(code_, *instruction)) {
      const auto [before, is_new] = predecessors_.try_emplace(next);
      add_once(before->second, instruction);
      if (is_new) work.push_back(next);
    }
  }
}

}  // namespace mpiwhy
