// A process's machine code: its functions, and where its calls and jumps lead.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "process/fixed_addresses.h"
#include "process/flow_state.h"
#include "process/process.h"

namespace mpiwhy {

// Instructions live as long as the Code that returns them.
class Code {
 public:
  explicit Code(Process& process) : process_(process) {}

  Process& process() { return process_; }
  const Architecture& architecture() const { return process_.architecture(); }

  const Instruction* at(Address address);
  std::optional<Range> function_at(Address address) const;

  // All instructions of the function around the address. A PLT entry counts as a function.
  const std::vector<const Instruction*>& listing(Address address);

  // What `find` works out from the code at the address, once for all processes that load its file.
  // So the answer must hold no address of this process. Each caller needs its own `Answer` type.
  template <typename Answer, typename Find>
  const Answer& once_per_file(Address address, Find find) {
    const LoadedModule& module = *process_.module_at(address);
    auto& answers = module.image->facts<std::map<std::uint64_t, Answer>>();
    const auto known = answers.find(module.file_address(address));
    return known != answers.end() ? known->second : answers[module.file_address(address)] = find();
  }

  const Instruction* call_before(Address return_address);

  // Where a call, jump or branch leads: directly, or through a slot as that is filled in now.
  std::optional<Address> destination(const Instruction& instruction);

  // The place that a memory operand of the instruction always names, if there is one.
  std::optional<Address> fixed_address(const Instruction& instruction, const Operand& operand);
  // The same for the instruction's base register, or for the one that it adds to.
  std::optional<Address> fixed_base(const Instruction& instruction);
  // The address that the instruction completes in its register, or loads or stores through.
  std::optional<Address> address_used_by(const Instruction& instruction);

  // If the code at the address is only a jump through a slot, as a PLT entry is: that jump.
  const Instruction* stub_at(Address address);

  // The function that a PLT entry leads to; any other address is returned as it is.
  Address past_stubs(Address function);

  // The name that a call or jump asks for: its slot's, or else the symbol at its destination. Only
  // the slot's name tells memcpy from the nameless variant that was chosen for this processor.
  std::string_view callee_name(const Instruction& instruction);

  // Empty unless a symbol starts at the address.
  std::string_view function_name(Address entry) const;

  // Whether it goes through a slot that the loader has yet to bind, and so has never run.
  bool is_unbound(const Instruction& instruction);

  // Whether this is the part of a PLT entry that asks the loader to bind a slot.
  bool is_lazy_binder(Address address);

  bool falls_through(const Instruction& instruction);

  // The functions from `entry` to the one around `goal`, by jumps alone: tail calls, PLT entries
  // and cold parts. Each is named by where it is entered. Empty if there is no such way.
  std::vector<Address> jump_path(Address entry, Address goal);

  // Where flow_on_approaches keeps its answer for an instruction: threads share their call sites.
  std::vector<FlowState>& approaches_to(Address goal) { return approaches_[goal]; }

 private:
  // Those of the function at that address, by its file's addresses.
  const FixedAddresses& fixed_addresses(Address address);
  // The entry of such a list for the instruction at that address.
  std::optional<Address> find_fixed(const std::map<Address, Address>& list, Address address) const;
  std::optional<Address> slot_of(const Instruction& instruction);
  bool goes_through_slot_of_no_return(const Instruction& call);
  bool may_return(Address function, int depth);

  Process& process_;
  std::unordered_map<std::uint64_t, std::optional<Instruction>> instructions_;
  std::map<Address, std::vector<const Instruction*>> listings_;
  std::map<Address, bool> returns_;
  std::map<Address, std::vector<FlowState>> approaches_;
};

}  // namespace mpiwhy
