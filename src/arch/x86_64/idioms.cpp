#include "arch/x86_64/idioms.h"

#include "arch/x86_64/decoder.h"
#include "arch/x86_64/registers.h"

namespace mpiwhy::x86_64 {
namespace {

// Its address counts from the start of the code.
std::optional<Instruction> decode_at(Bytes code, Address offset) {
  return decode(offset, slice(code, offset.value()));
}

// The first instruction, or the second after an endbr64.
std::optional<Instruction> first_real(Bytes code) {
  const auto first = decode_at(code, Address());
  return first && first->operation == Opcode::kNothing ? decode_at(code, first->next()) : first;
}

}  // namespace

// push NUMBER; jmp ...
bool is_lazy_binder(Bytes code) {
  const auto push = first_real(code);
  if (!push || push->operation != Opcode::kPush || push->operands[0].is_register()) return false;
  const auto jump = decode_at(code, push->next());
  return jump && jump->operation == Opcode::kJump;
}

// push rbp; mov rbp, rsp
std::optional<FramePrologue> frame_prologue(Bytes function) {
  const auto push = first_real(function);
  const auto move = push ? decode_at(function, push->next()) : std::nullopt;
  if (!move || push->operation != Opcode::kPush || push->operands[0].base != kRbp ||
      move->operation != Opcode::kMove || move->operands[0].base != kRbp ||
      move->operands[1].base != kRsp)
    return std::nullopt;
  return FramePrologue{move->next().value(), 2 * kWordSize};
}

// lea REGISTER, [rip + DISTANCE], where the distance is its last four bytes and counts from its
// end.
void scan_for_addresses(Address start, Bytes code, const Architecture::AddressVisitor& visit) {
  constexpr char kOpcode = '\x8d';
  constexpr std::uint64_t kLength = 6;
  const std::string_view text = as_text(code);
  for (auto at = text.find(kOpcode); at != std::string_view::npos;
       at = text.find(kOpcode, at + 1)) {
    if (const auto distance = load<std::int32_t>(code, at + 2))
      visit(start + at, start + at + kLength + *distance);
  }
}

// The count is read by "mov eax, [count]; lea edx, [rax+1]".
std::string without_entry_count(Bytes function) {
  constexpr int kMaxInstructions = 32;
  std::string patched;
  auto each = decode_at(function, Address());
  for (int i = 0; each && i < kMaxInstructions; ++i, each = decode_at(function, each->next())) {
    if (each->operation != Opcode::kMove || each->operands[0].base != kRax ||
        !each->operands[1].is_memory() ||
        !as_text(slice(function, each->next().value())).starts_with("\x8d\x50\x01"))
      continue;
    patched += as_text(function.first(each->address.value()).subspan(patched.size()));
    patched += "\x31\xc0";  // xor eax, eax, and then no-ops
    patched.resize(each->next().value(), '\x90');
  }
  return patched;
}

}  // namespace mpiwhy::x86_64
