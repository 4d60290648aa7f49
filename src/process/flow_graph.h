// The code that one call can run without making another: a function, its cold parts and the
// functions that it tail-calls, with the ways into each instruction.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "process/code.h"

namespace mpiwhy {

class FlowGraph {
 public:
  // A jump for which `is_exit` holds ends a path, as a return does.
  using ExitTest = std::function<bool(const Instruction&)>;
  explicit FlowGraph(Code& code, ExitTest is_exit = {})
      : code_(code), is_exit_(std::move(is_exit)) {}

  void add_entry(Address entry);
  // For code that no jump leads to, as an exception's landing pad.
  void add_unreached(Address start) { explore(start); }
  // Gives an open jump its destination.
  void connect(const Instruction& jump, Address destination);

  bool contains(Address address) const { return predecessors_.contains(address); }
  bool is_entry(Address address) const { return entries_.contains(address); }
  bool is_complete() const { return is_complete_; }
  std::span<const Instruction* const> predecessors(Address address) const;
  const std::vector<const Instruction*>& exits() const { return exits_; }
  // Jumps through a register or a pointer: tail calls, or the jump tables of switches.
  const std::vector<const Instruction*>& open_jumps() const { return open_jumps_; }

 private:
  void explore(Address start);

  Code& code_;
  ExitTest is_exit_;
  std::set<Address> entries_;
  std::map<Address, std::vector<const Instruction*>> predecessors_;
  std::vector<const Instruction*> exits_;
  std::vector<const Instruction*> open_jumps_;
  bool is_complete_ = true;
};

}  // namespace mpiwhy
