#include "inspect/crash/faulting_instruction.h"

#include <csignal>

#include "base/containers.h"
#include "base/file.h"
#include "base/text.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxInstructionBytes = 15;
constexpr std::size_t kUndecodableBytesShown = 6;

std::optional<std::int64_t> divisor_of(Memory& memory, const Instruction& division,
                                       const ThreadState& thread, const UnwoundFrame& frame) {
  const Operand& operand = division.operands.front();
  std::optional<std::uint64_t> value;
  if (operand.is_register() && operand.size > 1) value = frame.registers.at(*operand.base);
  const auto address = operand.is_memory() ? effective_address(division, operand, frame.registers,
                                                               thread.thread_pointer)
                                           : std::nullopt;
  if (std::uint64_t word = 0;
      address && memory.read_some(*address, buffer_of(word).first(operand.size)) == operand.size)
    value = word;
  if (!value) return std::nullopt;
  return extended(*value, operand.size, true);
}

// The value of the first line of that name in /proc/cpuinfo.
std::optional<std::string_view> cpuinfo_value(std::string_view cpuinfo, std::string_view name) {
  for (const std::string_view line : split(cpuinfo, "\n")) {
    if (trim(line.substr(0, line.find(':'))) == name) return trim(line.substr(line.find(':') + 1));
  }
  return std::nullopt;
}

// A live process is always on the machine that reads it.
void compare_with_this_node(const InstructionName& name, FaultingInstruction& instruction) {
  const std::string cpuinfo = read_whole_file("/proc/cpuinfo").value_or("");
  if (const auto model = cpuinfo_value(cpuinfo, "model name")) instruction.processor = *model;
  const auto flags = cpuinfo_value(cpuinfo, host_architecture().cpuinfo_features);
  if (!flags) return;
  // The kernel spells some with an underscore, and some without.
  std::string plain(*flags);
  std::erase(plain, '_');
  instruction.node_has_feature = contains(split(plain, " "), name.cpuinfo_flag);
}

}  // namespace

void add_faulting_instruction(Code& code, const ThreadState& thread, const UnwoundFrame& frame,
                              Crash& crash) {
  using Kind = FaultingInstruction::Kind;
  Process& process = code.process();
  std::string bytes(kMaxInstructionBytes, '\0');
  bytes.resize(process.memory().read_some(frame.pc(), bytes));
  if (bytes.empty())
    bytes = as_text(slice(process.constant_bytes(frame.pc()), 0, kMaxInstructionBytes));
  if (bytes.empty()) return;
  const auto name = code.architecture().name_instruction(bytes);
  const auto decoded = code.architecture().decode(frame.pc(), bytes);
  if (!name || !decoded) {
    crash.instruction = {Kind::kUndecodable,
                         in_hexadecimal(bytes.substr(0, kUndecodableBytesShown))};
    return;
  }
  FaultingInstruction& instruction = crash.instruction.emplace(
      FaultingInstruction{name->is_always_illegal ? Kind::kTrap : Kind::kOrdinary, name->mnemonic});
  if (name->checks_return_address) instruction.kind = Kind::kReturnCheck;
  if (crash.signal == SIGILL && !name->feature.empty() && !name->is_always_illegal) {
    instruction.feature = name->feature;
    if (!process.state().dumped_at) compare_with_this_node(*name, instruction);
  }
  if (crash.signal == SIGFPE && decoded->operation == Opcode::kDivide) {
    instruction.kind = Kind::kIntegerDivision;
    instruction.divisor = divisor_of(process.memory(), *decoded, thread, frame);
    crash.arithmetic_code = instruction.divisor.value_or(0) == 0 ? FPE_INTDIV : FPE_INTOVF;
  }
}

}  // namespace mpiwhy
