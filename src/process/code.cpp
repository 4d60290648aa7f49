#include "process/code.h"

#include <array>

#include "base/containers.h"
#include "process/call_hooks.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxFunctionLength = 100000;  // instructions
constexpr std::size_t kMaxFunctionsOnPath = 64;
constexpr int kMaxTailCalls = 3;

constexpr auto kNeverReturn = std::to_array<std::string_view>(
    {"abort", "exit", "_exit", "__assert_fail", "__stack_chk_fail", "__chk_fail", "longjmp",
     "__longjmp_chk", "pthread_exit", "_Unwind_Resume", "__cxa_throw", "__cxa_rethrow",
     "_ZSt9terminatev"});

bool covers(const std::vector<const Instruction*>& listing, Address address) {
  return !listing.empty() && listing.front()->address <= address &&
         address < listing.back()->next();
}

}  // namespace

const Instruction* Code::at(Address address) {
  const auto [entry, is_new] = instructions_.try_emplace(address.value());
  if (is_new && process_.is_code(address)) {
    auto& made = entry->second = architecture().decode(address, process_.constant_bytes(address));
    // A call through a register that was just loaded from a slot is a call through that slot.
    if (made && made->transfers_control() && made->operands.front().is_register()) {
      if (const auto slot = find_fixed(fixed_addresses(address).slots, address))
        made->operands.front() = {.kind = Operand::Kind::kMemory,
                                  .size = kWordSize,
                                  .read = true,
                                  .number = slot->value()};
    }
  }
  return entry->second ? &*entry->second : nullptr;
}

const FixedAddresses& Code::fixed_addresses(Address address) {
  static const FixedAddresses none;
  const auto function = architecture().splits_addresses ? function_at(address) : std::nullopt;
  if (!function) return none;
  return once_per_file<FixedAddresses>(function->start, [&] {
    const Address start(process_.module_at(address)->file_address(function->start));
    const std::uint64_t size = std::min(function->size(), kMaxFunctionLength * kHalfWord);
    return find_fixed_addresses(architecture(), start,
                                slice(process_.constant_bytes(function->start), 0, size));
  });
}

std::optional<Address> Code::find_fixed(const std::map<Address, Address>& list,
                                        Address address) const {
  if (list.empty()) return std::nullopt;
  const LoadedModule& module = *process_.module_at(address);
  const auto known = list.find(Address(module.file_address(address)));
  if (known == list.end()) return std::nullopt;
  // A constant that is no address is not moved with the file.
  const Address placed = module.place(known->second.value());
  return module.contains(placed) ? std::optional(placed) : std::nullopt;
}

std::optional<Address> Code::fixed_base(const Instruction& instruction) {
  return find_fixed(fixed_addresses(instruction.address).bases, instruction.address);
}

std::optional<Address> Code::fixed_address(const Instruction& instruction, const Operand& operand) {
  if (operand.is_fixed_memory()) return Address(operand.number);
  if (!operand.is_memory() || operand.index || !operand.base) return std::nullopt;
  const auto base = fixed_base(instruction);
  return base ? std::optional(*base + operand.number) : std::nullopt;
}

std::optional<Address> Code::address_used_by(const Instruction& instruction) {
  for (const Operand& operand : instruction.operands) {
    if (const auto address = fixed_address(instruction, operand)) return address;
  }
  if (instruction.operation != Opcode::kAdd || !instruction.operands[1].is_immediate())
    return std::nullopt;
  const auto base = fixed_base(instruction);
  return base ? std::optional(*base + instruction.operands[1].number) : std::nullopt;
}

std::optional<Range> Code::function_at(Address address) const {
  const LoadedModule* module = process_.module_at(address);
  if (module == nullptr || module->image == nullptr) return std::nullopt;
  const auto bounds = module->image->function_at(module->file_address(address));
  if (!bounds) return std::nullopt;
  return Range{module->place(bounds->start), module->place(bounds->start + bounds->size)};
}

const std::vector<const Instruction*>& Code::listing(Address address) {
  Range range{address, address};
  if (const auto function = function_at(address)) range = *function;
  // One table entry covers a whole PLT, and that begins with the loader's own stub.
  const Instruction* stub = stub_at(address);
  if (stub != nullptr && (is_lazy_binder(range.start) || stub_at(range.start) != nullptr)) {
    range = {address, stub->next()};
  }
  const auto [entry, is_new] = listings_.try_emplace(range.start);
  std::vector<const Instruction*>& listing = entry->second;
  for (Address next = range.start; is_new && next < range.end;) {
    const Instruction* instruction = at(next);
    if (instruction == nullptr || listing.size() == kMaxFunctionLength) break;
    listing.push_back(instruction);
    next = instruction->next();
  }
  return listing;
}

const Instruction* Code::call_before(Address return_address) {
  // Code cannot be decoded backwards. A call that leads to code settles it; otherwise the whole
  // function has to be read.
  const auto ends_here = [&](const Instruction* each) {
    return each != nullptr && each->operation == Opcode::kCall && each->next() == return_address;
  };
  for (const std::uint64_t length : architecture().call_lengths) {
    const Instruction* call = at(return_address - length);
    if (!ends_here(call)) continue;
    if (architecture().has_one_instruction_length) return call;
    const auto callee = destination(*call);
    if (!callee || !process_.is_code(*callee)) continue;
    // A linker may pad a call that it has made direct with a prefix, and the rest is a call too.
    const Instruction* padded = at(call->address - 1);
    return ends_here(padded) && contains(listing(call->address), padded) ? padded : call;
  }
  if (process_.constant_bytes(return_address - 1).empty()) return nullptr;
  struct CallLength {
    std::uint8_t bytes = 0;
  };
  const auto measure = [&] {
    const auto* call = find_first(listing(return_address - 1), ends_here);
    return call != nullptr ? CallLength{(*call)->length} : CallLength();
  };
  const std::uint8_t length = once_per_file<CallLength>(return_address - 1, measure).bytes;
  return length != 0 ? at(return_address - length) : nullptr;
}

std::optional<Address> Code::destination(const Instruction& instruction) {
  if (!instruction.transfers_control()) return std::nullopt;
  const Operand& operand = instruction.operands.front();
  if (operand.is_immediate()) return Address(operand.number);
  if (!operand.is_fixed_memory()) return std::nullopt;
  const auto value = process_.memory().pointer(Address(operand.number));
  if (!value || is_lazy_binder(*value)) return std::nullopt;
  return past_call_hook(process_, *value);
}

const Instruction* Code::stub_at(Address address) {
  const Instruction* jump = at(address);
  if (jump != nullptr && jump->operation == Opcode::kNothing) jump = at(jump->next());
  if (jump == nullptr || jump->operation != Opcode::kJump) return nullptr;
  return jump->operands.front().is_fixed_memory() ? jump : nullptr;
}

Address Code::past_stubs(Address function) {
  for (int i = 0; i < kMaxTailCalls; ++i) {
    const Instruction* stub = stub_at(function);
    const auto next = stub != nullptr ? destination(*stub) : std::nullopt;
    if (!next) break;
    function = *next;
  }
  return function;
}

std::optional<Address> Code::slot_of(const Instruction& instruction) {
  if (!instruction.transfers_control()) return std::nullopt;
  const Operand& operand = instruction.operands.front();
  const Instruction* through =
      operand.is_immediate() ? stub_at(Address(operand.number)) : &instruction;
  if (through == nullptr || !through->operands.front().is_fixed_memory()) return std::nullopt;
  return Address(through->operands.front().number);
}

std::string_view Code::callee_name(const Instruction& instruction) {
  if (const auto slot = slot_of(instruction)) {
    const LoadedModule& module = *process_.module_at(instruction.address);
    struct SlotNames : std::unordered_map<std::uint64_t, std::string_view> {};
    const auto& names = module.image->facts<SlotNames>([&] {
      SlotNames found;
      for (const Slot& each :
           module.image->dynamic().slots([](auto name) { return !name.empty(); })) {
        // A function pointer in ordinary data is the program's to change.
        if (each.type != architecture().pointer_relocation) found[each.address] = each.symbol;
      }
      return found;
    });
    const auto name = names.find(module.file_address(*slot));
    if (name != names.end()) return name->second;
  }
  const auto callee = destination(instruction);
  return callee ? function_name(past_stubs(*callee)) : std::string_view();
}

std::string_view Code::function_name(Address entry) const {
  const LoadedModule* module = process_.module_at(entry);
  const auto symbol = module != nullptr ? module->symbol_at(entry) : std::nullopt;
  return symbol && module->place(symbol->address) == entry ? symbol->name : std::string_view();
}

bool Code::is_unbound(const Instruction& instruction) {
  const auto slot = slot_of(instruction);
  const auto value = slot ? process_.memory().pointer(*slot) : std::nullopt;
  return value && is_lazy_binder(*value);
}

bool Code::is_lazy_binder(Address address) {
  const Bytes code = process_.constant_bytes(address);
  if (code.empty()) return false;
  struct LazyBinder {
    bool is_one = false;
  };
  const auto decode = [&] {
    return LazyBinder{process_.is_code(address) && architecture().is_lazy_binder(code)};
  };
  return once_per_file<LazyBinder>(address, decode).is_one;
}

bool Code::may_return(Address function, int depth) {
  if (const auto known = returns_.find(function); known != returns_.end()) return known->second;
  const auto& instructions = listing(function);
  if (instructions.empty() || depth > kMaxTailCalls) return true;
  const auto leaves = [&](const Instruction* each) {
    if (each->operation != Opcode::kJump && each->operation != Opcode::kBranch) return false;
    const auto to = destination(*each);
    return !to || (!covers(instructions, *to) && may_return(*to, depth + 1));
  };
  const auto returns = [](const Instruction* each) { return each->operation == Opcode::kReturn; };
  return returns_[function] = any_of(instructions, returns) || any_of(instructions, leaves);
}

// The slot of a function that never returns is not bound, since it was never called, so only its
// name can tell.
bool Code::goes_through_slot_of_no_return(const Instruction& call) {
  const auto slot = slot_of(call);
  if (!slot) return false;
  const LoadedModule* module = process_.module_at(call.address);
  struct SlotsOfNoReturn : std::vector<Slot> {};
  const auto& slots = module->image->facts<SlotsOfNoReturn>([&] {
    return SlotsOfNoReturn{module->image->dynamic().slots([](std::string_view name) {
      return contains(kNeverReturn, name) ||
             (name.starts_with("_ZSt") && name.find("__throw_") != std::string_view::npos);
    })};
  });
  const auto is_it = [&](const Slot& each) { return module->place(each.address) == slot; };
  return any_of(slots, is_it);
}

bool Code::falls_through(const Instruction& instruction) {
  switch (instruction.operation) {
    case Opcode::kJump:
    case Opcode::kReturn:
    case Opcode::kTrap: return false;
    case Opcode::kCall: {
      const auto function = function_at(instruction.address);
      if (function && function->end == instruction.next()) return false;
      if (goes_through_slot_of_no_return(instruction)) return false;
      const auto callee = destination(instruction);
      return !callee || may_return(*callee, 0);
    }
    default: return true;
  }
}

std::vector<Address> Code::jump_path(Address entry, Address goal) {
  struct Step {
    Address entered_at;
    std::size_t from;
  };
  const auto function = function_at(entry);
  if (function && function->contains(goal) && stub_at(entry) == nullptr) return {entry};
  std::vector<Step> steps = {{entry, 0}};
  for (std::size_t i = 0; i < steps.size() && i < kMaxFunctionsOnPath; ++i) {
    const auto& instructions = listing(steps[i].entered_at);
    if (covers(instructions, goal)) {
      std::vector<Address> path = {entry};
      for (std::size_t at = i; at != 0; at = steps[at].from)
        path.insert(path.begin() + 1, steps[at].entered_at);
      return path;
    }
    for (const Instruction* each : instructions) {
      const auto to = each->operation == Opcode::kCall ? std::nullopt : destination(*each);
      if (!to || covers(instructions, *to)) continue;
      const auto seen = [&](const Step& step) { return covers(listing(step.entered_at), *to); };
      if (!any_of(steps, seen)) steps.push_back({*to, i});
    }
  }
  return {};
}

}  // namespace mpiwhy
