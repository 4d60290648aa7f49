#include "arch/architecture.h"

#include <seccomp.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>

#include "arch/aarch64/abi.h"
#include "arch/x86_64/abi.h"
#include "base/containers.h"

namespace mpiwhy {
namespace {

constexpr std::array kArchitectures = {&x86_64::kArchitecture, &aarch64::kArchitecture};

}  // namespace

const Architecture* architecture_of(std::uint16_t elf_machine) {
  const auto* row = find_first(
      kArchitectures, [&](const Architecture* each) { return each->elf_machine == elf_machine; });
  return row != nullptr ? *row : nullptr;
}

const Architecture& host_architecture() { return MPIWHY_HOST::kArchitecture; }

std::uint64_t host_page_size() { return getpagesize(); }

std::optional<std::string> Architecture::system_call_name(int number) const {
  const std::unique_ptr<char, decltype(&std::free)> found(
      seccomp_syscall_resolve_num_arch(audit_architecture, number), &std::free);
  if (!found) return std::nullopt;
  return found.get();
}

std::optional<int> constant_result(const Architecture& architecture, Bytes function) {
  constexpr int kMaxInstructions = 16;
  const auto is_result = [&](const Operand& each) {
    return each.is_register() && each.written && each.base == architecture.result;
  };
  std::optional<int> result;
  for (int count = 0; count < kMaxInstructions; ++count) {
    const auto instruction = architecture.decode(Address(), function);
    if (!instruction || instruction->transfers_control()) break;
    if (instruction->operation == Opcode::kReturn) return result;
    const std::vector<Operand>& operands = instruction->operands;
    if (find_first(operands, is_result) != nullptr) {
      const bool is_set = instruction->operation == Opcode::kMove && operands[1].is_immediate();
      result = is_set ? std::optional(static_cast<int>(operands[1].number)) : std::nullopt;
    }
    function = slice(function, instruction->length);
  }
  return std::nullopt;
}

}  // namespace mpiwhy
