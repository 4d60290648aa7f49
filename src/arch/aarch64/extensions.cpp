#include "arch/aarch64/extensions.h"

#include "arch/aarch64/capstone.h"
#include "arch/aarch64/operands.h"
#include "arch/aarch64/registers.h"
#include "base/containers.h"

namespace mpiwhy::aarch64 {
namespace {

constexpr Register kZeroRegister = 31;  // or sp, in an address
constexpr Pattern kLoadOrStore{0x0a000000, 0x08000000};
constexpr Pattern kVectorOrFloat{0x0e000000, 0x0e000000};
constexpr Pattern kScalarFloat{0x5f000000,
                               0x1e000000};  // Its conversions write a general register.
constexpr Pattern kBranchToRegister{0xfe1f0000, 0xd61f0000};
constexpr Pattern kZeroCacheLine{0xffffffe0, 0xd50b7420};  // dc zva
constexpr Pattern kAuthenticatedLoad{0xff200400, 0xf8200400};
constexpr Pattern kLoadTag{0xffe00c00, 0xd9600000};
constexpr Pattern kTagsAndStrings{0x3b000000, 0x19000000};
constexpr Pattern kStorePairWithTag{0xfe400000, 0x68000000};
constexpr Pattern kSveStore{0xfe000000, 0xe4000000};
constexpr Pattern kSveAccess{0x9e000000, 0x84000000};
constexpr Pattern kSveAddLength{0xffa0f000, 0x04205000};  // addvl and addpl, which may write sp
// rdvl; cntb, incb and the like; lasta and the like; cntp and incp.
constexpr auto kSveToGeneral = std::to_array<Pattern>({{0xff20f000, 0x04205000},
                                                       {0xff20e000, 0x0420e000},
                                                       {0xff20e000, 0x0520a000},
                                                       {0xff20f000, 0x25208000}});

void add_written(Step& step, unsigned number) {
  if (number < kZeroRegister) step.operands.push_back(written(general(number)));
}

Operand written_vector(Encoding code) { return {.written = true, .vector = code.destination()}; }

// Somewhere from that register's address on. The index says that the place is not exact.
Operand memory_from(Register base, bool is_written) {
  constexpr std::uint16_t kLongestVectors = 1024;
  Operand memory = memory_at(base, 0, kLongestVectors);
  memory.index = base;
  memory.written = is_written;
  return memory;
}

Step branch_to_register(Encoding code) {
  constexpr std::array kKinds = {Opcode::kJump, Opcode::kCall, Opcode::kReturn, Opcode::kTrap};
  const Opcode operation = kKinds.at(code.field(21, 2));
  const bool is_implied = operation == Opcode::kReturn && code.source() == kZeroRegister;  // retaa
  return {operation, {general(is_implied ? Register{kX30} : code.source())}};
}

Step atomic_access(Encoding code) {
  const bool is_pair = code.is(kCompareAndSwapPair);
  const unsigned size = is_pair ? kWordSize << code.field(30, 1) : 1U << code.field(30, 2);
  const bool is_unscaled = code.is(kUnscaledOrdered);
  Operand memory = memory_at(code.source(), is_unscaled ? code.signed_field(12, 9) : 0, size);
  memory.written = is_unscaled ? code.field(22, 2) == 0 : !code.is(kLoadAcquirePc);
  Step step{Opcode::kOther, {memory}};
  const bool compares = is_pair || code.is(kCompareAndSwap);
  if (!is_unscaled || !memory.written)
    add_written(step, compares ? code.second() : code.destination());
  if (is_pair) add_written(step, code.second() + 1);
  return step;
}

Step scalable_vector_step(Encoding code) {
  Step step{Opcode::kOther, {written_vector(code)}};
  if (code.is(kSveAccess)) step.operands.push_back(memory_from(code.source(), code.is(kSveStore)));
  if (code.is(kSveAddLength)) {
    step.operands.push_back(general(code.source()));
    step.operands.push_back(written(general(code.destination())));
  } else if (any_of(kSveToGeneral, [&](Pattern each) { return code.is(each); })) {
    add_written(step, code.destination());
  }
  return step;
}

struct Extension {
  Pattern pattern;
  std::string_view feature;
  std::string_view cpuinfo_flag;
};
// The first that fits.
constexpr auto kExtensions = std::to_array<Extension>({
    {{0xff000000, 0x45000000}, "SVE2", "sve2"},
    {kSve, "SVE or SVE2", "sve2"},  // Their other encodings are mixed.
    {kSme, "SME", "sme"},
    {kLoadAcquirePc, "RCpc", "lrcpc"},
    {kUnscaledOrdered, "RCpc2", "ilrcpc"},
    {kAtomicOperation, "LSE", "atomics"},
    {kCompareAndSwap, "LSE", "atomics"},
    {kCompareAndSwapPair, "LSE", "atomics"},
    {{0xfffffbff, 0xd65f0bff}, "PAuth", "paca"},  // retaa and retab
    {kCopyOrSet, "MOPS", "mops"},
    {{0x9fe0fc00, 0x0e809400}, "DotProd", "asimddp"},
    {{0xdfe0f400, 0x4e80a400}, "I8MM", "i8mm"},
    {{0xbfe0ec00, 0x2e40ec00}, "BF16", "bf16"},
    {{0x7fe0e000, 0x1ac04000}, "CRC32", "crc32"},
    {{0xffffcc00, 0x4e284800}, "AES", "aes"},
});

// These are no-ops to a processor that cannot sign.
constexpr auto kReturnChecks = std::to_array<std::pair<std::uint32_t, std::string_view>>(
    {{0xd50323bf, "autiasp"}, {0xd50323ff, "autibsp"}});

}  // namespace

std::optional<Step> step_of_extension(Encoding code) {
  constexpr std::uint16_t kCacheLine = 64;
  // A pointer is the same whatever its tag. glibc's free gives it the memory's, where there is one.
  if (code.is(kHint) || code.is(kLoadTag)) return Step{Opcode::kNothing};
  if (code.is(kUndefined) || code.is(kBreak)) return Step{Opcode::kTrap};
  if (code.is(kBranchToRegister)) return branch_to_register(code);
  if (code.is(kZeroCacheLine))
    return Step{Opcode::kOther, {written(memory_at(code.destination(), 0, kCacheLine))}};
  if (code.is(kAtomicOperation) || code.is(kCompareAndSwap) || code.is(kCompareAndSwapPair) ||
      code.is(kUnscaledOrdered))
    return atomic_access(code);
  if (code.is(kSve)) return scalable_vector_step(code);
  if (code.is(kSme) || code.is(kAuthenticatedLoad) || code.is(kTagsAndStrings) ||
      code.is(kStorePairWithTag))
    return step_of_unknown(code);
  return std::nullopt;
}

Step step_of_unknown(Encoding code) {
  Step step{Opcode::kOther, {written_vector(code)}};
  if (code.is(kCopyOrSet)) {
    step.operands = {memory_from(code.destination(), true), memory_from(code.second(), false)};
  } else if (code.is(kLoadOrStore) || code.is(kSme)) {
    step.operands.push_back(memory_from(code.source(), true));
  }
  if (code.is(kLoadOrStore)) {
    step.operands.push_back(written(general(code.source())));
    add_written(step, code.second());
    add_written(step, code.field(10, 5));
  }
  if (!code.is(kVectorOrFloat) || code.is(kScalarFloat)) add_written(step, code.destination());
  return step;
}

std::optional<InstructionName> name_instruction(Bytes bytes) {
  const auto code = load<Encoding>(bytes);
  if (!code) return std::nullopt;
  if (code->is(kUndefined) || code->is(kBreak))
    return InstructionName{.mnemonic = code->is(kBreak) ? "brk" : "udf", .is_always_illegal = true};
  if (const auto* check =
          find_first(kReturnChecks, [&](const auto& each) { return each.first == code->word; }))
    return InstructionName{.mnemonic = std::string(check->second), .checks_return_address = true};
  const auto* extension =
      find_first(kExtensions, [&](const Extension& each) { return code->is(each.pattern); });
  const auto known = disassemble(Address(), *code);
  if (!known && extension == nullptr) return std::nullopt;
  InstructionName name{known ? std::string(known->mnemonic) : fmt::format("{:#010x}", code->word)};
  if (extension != nullptr) {
    name.feature = extension->feature;
    name.cpuinfo_flag = extension->cpuinfo_flag;
  }
  return name;
}

}  // namespace mpiwhy::aarch64
