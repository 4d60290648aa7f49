#include "inspect/crash/faulting_access.h"

#include "base/containers.h"
#include "base/text.h"
#include "process/flow.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMinVectorSize = 16;
constexpr std::uint64_t kNear = 64 * 1024;

struct Touch {
  Range range;
  Access access;
};

std::vector<Touch> touches(Code& code, const ThreadState& thread, const UnwoundFrame& frame) {
  std::vector<Touch> found;
  const Instruction* instruction = code.at(frame.pc());
  if (instruction == nullptr) return found;
  for (const Operand& operand : instruction->operands) {
    const auto start =
        effective_address(*instruction, operand, frame.registers, thread.thread_pointer);
    if (!start || !(operand.read || operand.written)) continue;
    found.push_back({{*start, *start + std::max<std::uint64_t>(operand.size, 1)},
                     operand.written ? Access::kWrite : Access::kRead});
  }
  return found;
}

// A jump to a non-canonical address faults before it is made.
std::optional<Address> indirect_destination(Code& code, const ThreadState& thread,
                                            const UnwoundFrame& frame) {
  const Instruction* instruction = code.at(frame.pc());
  Memory& memory = code.process().memory();
  if (instruction == nullptr) return std::nullopt;
  if (instruction->operation == Opcode::kReturn && !code.architecture().link_register)
    return memory.pointer(frame.sp());
  if (!instruction->transfers_control()) return std::nullopt;
  const Operand& operand = instruction->operands.front();
  if (operand.is_register() && frame.registers.at(*operand.base)) {
    return Address(*frame.registers.at(*operand.base));
  }
  const auto slot =
      effective_address(*instruction, operand, frame.registers, thread.thread_pointer);
  return slot ? memory.pointer(*slot) : std::nullopt;
}

// A jump drops the top byte of its address, which a register may still have.
Address whole_destination(Code& code, const UnwoundFrame& frame) {
  const Architecture& architecture = code.architecture();
  if (architecture.is_valid_address(frame.pc())) return frame.pc();
  const auto* held = find_first(frame.registers, [&](std::optional<std::uint64_t> each) {
    return each && architecture.untagged(Address(*each)) == architecture.untagged(frame.pc());
  });
  return Address(**held);  // The program counter is the last of them.
}

std::string name_of(const Process& process, const Mapping& mapping) {
  if (process.is_on_main_stack(mapping.range.start)) return "the main stack";
  if (!mapping.path.empty()) return fmt::format("the mapping of {}", mapping.path);
  return fmt::format("an anonymous mapping of {}", size_in_words(mapping.range.size()));
}

std::string neighbourhood(Process& process, Address address) {
  const Mapping* below = nullptr;
  for (const Mapping& mapping : process.state().mappings) {
    if (mapping.range.end <= address && mapping.readable) below = &mapping;
  }
  if (below == nullptr || address - below->range.end >= kNear) return "";
  if (address == below->range.end)
    return fmt::format(", just past the end of {}", name_of(process, *below));
  return fmt::format(", {} past the end of {}", size_in_words(address - below->range.end),
                     name_of(process, *below));
}

}  // namespace

std::optional<FaultingAccess> access_to(Code& code, const ThreadState& thread,
                                        const UnwoundFrame& frame, Address address) {
  // The kernel leaves the tag out. If the pointer is garbage, that byte belongs to it.
  const Architecture& architecture = code.architecture();
  if (architecture.untagged(address) == architecture.untagged(frame.pc()))
    return FaultingAccess{whole_destination(code, frame), Access::kExecute};
  for (const Touch& touch : touches(code, thread, frame)) {
    const std::uint64_t offset =
        architecture.untagged(address) - architecture.untagged(touch.range.start);
    if (offset >= touch.range.end - touch.range.start) continue;
    const Address whole = touch.range.start + offset;
    return FaultingAccess{architecture.untagged(whole).value() < architecture.address_space_end
                              ? architecture.untagged(whole)
                              : whole,
                          touch.access};
  }
  return std::nullopt;
}

std::optional<FaultingAccess> impossible_access(Code& code, const ThreadState& thread,
                                                const UnwoundFrame& frame) {
  Memory& memory = code.process().memory();
  if (memory.mapping_at(frame.pc()) == nullptr) return FaultingAccess{frame.pc(), Access::kExecute};
  for (const Touch& touch : touches(code, thread, frame)) {
    const Mapping* mapping = memory.mapping_at(touch.range.start);
    if (mapping == nullptr || !mapping->readable ||
        (touch.access == Access::kWrite && !mapping->writable)) {
      return FaultingAccess{touch.range.start, touch.access};
    }
  }
  for (const Touch& touch : touches(code, thread, frame)) {
    const std::uint64_t size = touch.range.size();
    if (code.architecture().aligns_vectors && size >= kMinVectorSize &&
        !touch.range.start.is_aligned(size))
      return FaultingAccess{touch.range.start, touch.access, true};
  }
  const auto destination = indirect_destination(code, thread, frame);
  if (!destination || code.architecture().is_valid_address(*destination)) return std::nullopt;
  return FaultingAccess{*destination, Access::kExecute};
}

std::optional<BasePointer> base_pointer_of(Code& code, const ThreadState& thread,
                                           const UnwoundFrame& frame, Address address) {
  const Instruction* instruction = code.at(frame.pc());
  if (instruction == nullptr) return std::nullopt;
  const Operand* operand = find_first(instruction->operands, [&](const Operand& each) {
    const auto start =
        effective_address(*instruction, each, frame.registers, thread.thread_pointer);
    return start && address - *start < std::max<std::uint64_t>(each.size, 1);
  });
  if (operand == nullptr) return std::nullopt;
  // With no register, the compiler knew the pointer to be null and kept only the offset.
  const std::uint64_t held = operand->base ? *frame.registers.at(*operand->base) : 0;
  if (held == 0) return BasePointer();
  std::optional<BasePointer> found;
  for (const FlowState& state : flow_on_approaches(code, *instruction)) {
    const auto value = state.get(*operand->base);
    if (!value || value->narrow || value->symbol == FlowValue::kConstant) return BasePointer{held};
    // A local variable may well hold a pointer that the function has moved.
    const auto is_its_source = [&](const FlowCell& cell) {
      return cell.value.symbol == value->symbol && cell.address.symbol != FlowValue::kStack &&
             cell.address.symbol != FlowValue::kOnEntry + code.architecture().frame_pointer;
    };
    const bool is_loaded = !operand->index && find_first(state.cells(), is_its_source) != nullptr;
    if (found && found->value != held - value->offset) return BasePointer{held};
    found = {held - value->offset, is_loaded && (!found || found->is_as_loaded)};
  }
  return found;
}

bool could_be_generated_code(Process& process, Address address) {
  const Mapping* mapping = process.memory().mapping_at(address);
  return mapping != nullptr && mapping->readable && mapping->path.empty() &&
         process.module_at(address) == nullptr && !process.is_on_main_stack(address);
}

std::string describe_bad_address(Process& process, Address address, std::optional<Access> access) {
  if (!process.architecture().is_valid_address(address))
    return fmt::format("no valid {} address at all, so the pointer is garbage",
                       process.architecture().name);
  const Mapping* mapping = process.memory().mapping_at(address);
  if (mapping == nullptr) return "not mapped" + neighbourhood(process, address);
  const LoadedModule* module = process.module_at(address);
  const std::string what =
      module != nullptr ? std::string(base_name(module->path)) : name_of(process, *mapping);
  if (!mapping->readable)
    return "in memory that allows no access" + neighbourhood(process, address);
  if (access == Access::kExecute && could_be_generated_code(process, address))
    return fmt::format("without the permission to execute, in {}", what);
  if (access == Access::kExecute) return fmt::format("data, not code, in {}", what);
  if (access == Access::kWrite && !mapping->writable) return fmt::format("read-only, in {}", what);
  return fmt::format("in {}", what);
}

}  // namespace mpiwhy
