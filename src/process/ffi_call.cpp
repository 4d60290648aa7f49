// Reads a call that libffi makes, as for Python's ctypes. Its registers are loaded from stack that
// the callee overwrites, but the arguments of ffi_call still describe them.
#include "process/argument_flow.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxFramesInLibffi = 3;
constexpr std::uint32_t kMaxFfiArguments = 64;

// The public parts of <ffi.h>'s ffi_cif and ffi_type.
struct Interface {
  std::uint32_t abi, argument_count;
  Address argument_types;
};
struct Type {
  std::uint64_t size;
  std::uint16_t alignment, code;
};
enum TypeCode : std::uint16_t {
  kFloat = 2,
  kLongDouble = 4,
  kUnsigned32 = 9,
  kSigned32 = 10,
  kUnsigned64 = 11,
  kSigned64 = 12,
  kPointer = 14
};

// Stops at a type whose place in the registers is not plain, such as a structure.
std::vector<std::uint64_t> read_arguments(Process& process, Address interface, Address values) {
  Memory& memory = process.memory();
  std::vector<std::uint64_t> arguments;
  const auto call = memory.read<Interface>(interface);
  const std::uint32_t count = call ? std::min(call->argument_count, kMaxFfiArguments) : 0;
  for (std::uint32_t i = 0; i < count && arguments.size() < process.architecture().arguments.size();
       ++i) {
    const Address where = memory.pointer(call->argument_types + i * kWordSize).value_or(Address());
    // The basic types are constants of libffi, which a core leaves out.
    auto type = load<Type>(process.constant_bytes(where));
    if (!type) type = memory.read<Type>(where);
    if (type && type->code >= kFloat && type->code <= kLongDouble) continue;
    const auto word = memory.word(memory.pointer(values + i * kWordSize).value_or(Address()));
    if (!type || !word) break;
    if (type->code == kPointer || type->code == kUnsigned64 || type->code == kSigned64) {
      arguments.push_back(*word);
    } else if (type->code == kSigned32) {
      arguments.push_back(static_cast<std::int64_t>(static_cast<std::int32_t>(*word)));
    } else if (type->code == kUnsigned32) {
      arguments.push_back(*word & UINT32_MAX);
    } else {
      break;
    }
  }
  return arguments;
}

}  // namespace

std::optional<FfiCall> read_ffi_call(Code& code, std::span<const UnwoundFrame> frames,
                                     std::size_t index) {
  // libffi's assembly code has no symbol, but every release calls through the same register.
  const Instruction* call = code.call_before(frames[index].pc());
  if (call == nullptr || !call->operands.front().is_register() ||
      call->operands.front().base != code.architecture().libffi_callee) {
    return std::nullopt;
  }
  Process& process = code.process();
  const LoadedModule* libffi = process.module_at(call->address);
  const auto entry = libffi->defined("ffi_call");
  for (std::size_t i = index + 1; entry && i + 1 < frames.size() && i <= index + kMaxFramesInLibffi;
       ++i) {
    const auto called = called_address(code, frames[i + 1]);
    if (!called || code.past_stubs(*called) != entry) continue;
    // ffi_call(interface, function, result, values)
    const auto given = recover_arguments(code, {frames, i, *entry, {*called}}, {{0}, {1}, {3}});
    if (!given[1] || !process.is_code(Address(given[1]->value))) break;
    FfiCall found{Address(given[1]->value)};
    if (given[0] && given[2]) {
      found.arguments = read_arguments(process, Address(given[0]->value), Address(given[2]->value));
    }
    return found;
  }
  return std::nullopt;
}

}  // namespace mpiwhy
