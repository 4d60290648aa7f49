#include "inspect/clash/destructors.h"

#include "base/containers.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxConstructors = 4096;

std::vector<Address> constructors_of(Process& process, const LoadedModule& module) {
  const auto [list, bytes] = module.image->dynamic().constructors();
  std::vector<Address> functions;
  for (std::uint64_t at = 0; at < std::min(bytes, kMaxConstructors * kWordSize); at += kWordSize) {
    const auto entry = process.memory().word(module.place(list + at)).value_or(0);
    functions.push_back(process.state().is_relocated ? Address(entry) : module.place(entry));
  }
  return functions;
}

// Which variable's address each register holds, going through a function in the order of its code.
class AddressTracker {
 public:
  AddressTracker(Code& code, const LoadedModule& module, const std::vector<Slot>& slots)
      : code_(code), architecture_(code.architecture()), module_(module), slots_(slots) {}

  std::string_view argument(std::size_t index) const {
    return names_.at(architecture_.arguments[index]);
  }

  void execute(const Instruction& instruction) {
    const std::string_view name = name_taken_by(instruction);
    for (Register each = 0; instruction.operation == Opcode::kCall && each < kMaxRegisters;
         ++each) {
      if (!architecture_.survives_call(each)) names_.at(each) = {};
    }
    for (const Operand& operand : instruction.operands) {
      if (operand.is_register() && operand.written) names_.at(*operand.base) = name;
    }
  }

 private:
  std::string_view name_taken_by(const Instruction& instruction) const {
    const bool is_move = instruction.operation == Opcode::kMove;
    if (!is_move && instruction.operation != Opcode::kLoadAddress &&
        instruction.operation != Opcode::kAdd)
      return {};
    const Operand& source = instruction.operands[1];
    if (is_move && source.is_register()) return names_.at(*source.base);
    const auto address = is_move && source.is_immediate() ? Address(source.number)
                                                          : code_.address_used_by(instruction);
    if (!address || !module_.contains(*address)) return {};
    if (!is_move || source.is_immediate())
      return module_.symbol_at(*address).value_or(Symbol()).name;
    const Slot* slot = find_first(
        slots_, [&](const Slot& each) { return module_.place(each.address) == address; });
    return slot != nullptr ? slot->symbol : "";
  }

  Code& code_;
  const Architecture& architecture_;
  const LoadedModule& module_;
  const std::vector<Slot>& slots_;
  std::array<std::string_view, kMaxRegisters> names_;
};

}  // namespace

const std::set<std::string_view>& objects_destroyed_by(Code& code, const LoadedModule& module) {
  struct Destroyed : std::set<std::string_view> {};
  return module.image->facts<Destroyed>([&] {
    const DynamicTable& table = module.image->dynamic();
    const std::vector<Slot> slots = table.slots([&](std::string_view name) {
      const auto symbol = table.find_symbol(name);
      return symbol && ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT;
    });
    Destroyed names;
    std::vector<Address> functions = constructors_of(code.process(), module);
    // Without optimization, each constructor only calls the function that does the work.
    for (std::size_t index = 0, listed = functions.size(); index < functions.size(); ++index) {
      if (!module.contains(functions[index])) continue;
      AddressTracker tracker(code, module, slots);
      for (const Instruction* each : code.listing(functions[index])) {
        const std::string_view object = tracker.argument(1);
        tracker.execute(*each);
        if (!each->transfers_control()) continue;
        const Operand& target = each->operands.front();
        if (code.callee_name(*each) == "__cxa_atexit") {
          names.insert(object);
        } else if (index < listed && each->operation != Opcode::kBranch && target.is_immediate() &&
                   code.stub_at(Address(target.number)) == nullptr) {
          add_once(functions, Address(target.number));
        }
      }
    }
    return names;
  });
}

}  // namespace mpiwhy
