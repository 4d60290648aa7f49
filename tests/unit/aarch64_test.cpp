// AArch64's instructions, idioms and layouts. The words are the GNU assembler's.
#include <elf.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "arch/aarch64/abi.h"
#include "arch/aarch64/registers.h"
#include "process/fixed_addresses.h"
#include "process/flow_state.h"

namespace mpiwhy::a64_test {
namespace {

using aarch64::kX19;
using Words = std::vector<std::uint32_t>;

const Architecture& arm() { return aarch64::kArchitecture; }

constexpr Address kStart(0x10000);
constexpr FlowValue kFirst{FlowValue::kArgument};
constexpr FlowValue kSecond{FlowValue::kArgument + 1};
constexpr std::uint32_t kSaveInX19 = 0xaa0003f3;  // mov x19, x0
constexpr std::uint32_t kPushBoth = 0xa9be07e0;   // stp x0, x1, [sp, -32]!
constexpr std::uint32_t kPopBoth = 0xa8c20fe2;    // ldp x2, x3, [sp], 32
constexpr std::uint32_t kCallX8 = 0xd63f0100;
constexpr std::uint32_t kReturn = 0xd65f03c0;

std::string code_of(const Words& words) {
  std::string code;
  for (const std::uint32_t& word : words) code += as_text(bytes_of(word));
  return code;
}

Instruction decoded(const Words& words) { return arm().decode(kStart, code_of(words)).value(); }

FlowState after(const Words& words) {
  FlowState state(arm(), FlowState::Mode::kAllPaths);
  state.set_argument(0, kFirst);
  state.set_argument(1, kSecond);
  for (const std::uint32_t word : words) state.execute(decoded({word}));
  return state;
}

TEST(Aarch64, OnlyCalleeSavedRegistersOutliveACall) {
  const FlowState state = after({kSaveInX19, 0xd1004014 /* sub x20, x0, 16 */, kCallX8});
  EXPECT_EQ(state.get(kX19), kFirst);
  EXPECT_EQ(state.get(20), kFirst + -16ULL);
  EXPECT_EQ(state.get(0), std::nullopt);
  EXPECT_EQ(state.get(aarch64::kX30), std::nullopt);
}

TEST(Aarch64, APairOnTheStackOutlivesACallUnlessItsAddressEscaped) {
  const FlowState state = after({kPushBoth, kCallX8, kPopBoth});
  EXPECT_EQ(state.get(2), kFirst);
  EXPECT_EQ(state.get(3), kSecond);
  EXPECT_EQ(state.stack_pointer(), FlowValue{FlowValue::kStack});
  EXPECT_EQ(after({kPushBoth, 0x910003e1 /* mov x1, sp */, kCallX8, kPopBoth}).get(2),
            std::nullopt);
}

TEST(Aarch64, APairMayBeLoadedOverItsOwnAddress) {
  const FlowState state =
      after({kPushBoth, 0x910003e0 /* mov x0, sp */, 0xa9400400 /* ldp x0, x1, [x0] */});
  EXPECT_EQ(state.get(0), kFirst);
  EXPECT_EQ(state.get(1), kSecond);
}

TEST(Aarch64, IntsAndConstantsAreFollowed) {
  constexpr FlowValue kLowHalf{FlowValue::kArgument, 0, true};
  EXPECT_EQ(after({0x2a0003f3 /* mov w19, w0 */}).get(kX19), kLowHalf);
  EXPECT_EQ(after({0x93407c13 /* sxtw x19, w0 */}).get(kX19), kLowHalf);
  EXPECT_EQ(after({0x12800013 /* mov w19, -1 */}).get(kX19)->offset, UINT32_MAX);
  // mov w19, 0x405; movk w19, 0x4c00, lsl 16: MPICH's MPI_INT
  EXPECT_EQ(after({0x528080b3, 0x72a98013}).get(kX19)->offset, 0x4c000405);
  EXPECT_TRUE(after({0x5a9f1013 /* csinv w19, w0, wzr, ne */}).get(kX19)->or_negative);
  // mov x12, 0x2010; sub sp, sp, x12
  EXPECT_EQ(after({0xd284020c, 0xcb2c63ff}).stack_pointer(),
            FlowValue{FlowValue::kStack} + -0x2010ULL);
}

TEST(Aarch64, EveryKindOfWriteLosesTheValue) {
  // csel, ldaddal, casal, stlxr, cntd and fmov
  for (const std::uint32_t word :
       {0x9a800033, 0xb8e10053, 0xc8f3fc41, 0xc813fc40, 0x04e0e3f3U, 0x9e660013})
    EXPECT_EQ(after({kSaveInX19, word}).get(kX19), std::nullopt) << std::hex << word;
  // add z19.d, ldg, paciasp and cmp
  for (const std::uint32_t word : {0x04e10013U, 0xd9600273, 0xd503233f, 0xf100067f})
    EXPECT_EQ(after({kSaveInX19, word}).get(kX19), kFirst) << std::hex << word;
  EXPECT_EQ(after({kSaveInX19, 0xf8008e61 /* str x1, [x19, 8]! */}).get(kX19), kFirst + 8);
}

TEST(Aarch64, AnAccessHasItsAddressAndDirection) {
  Registers registers;
  registers[1] = registers[2] = 0x1000;
  registers[3] = 0x1234ffffffff;
  const auto touched = [&](std::uint32_t word) {
    const Instruction instruction = decoded({word});
    for (const Operand& each : instruction.operands) {
      if (const auto address = effective_address(instruction, each, registers, std::nullopt))
        return std::pair(address->value(), each.written);
    }
    return std::pair(std::uint64_t{0}, false);
  };
  EXPECT_EQ(touched(0xf863d841 /* ldr x1, [x2, w3, sxtw 3] */), std::pair(0xff8UL, false));
  EXPECT_EQ(touched(0xb8e10053 /* ldaddal w1, w19, [x2] */), std::pair(0x1000UL, true));
  EXPECT_EQ(touched(0xe5e0e020 /* st1d z0.d, p0, [x1] */), std::pair(0x1000UL, true));
}

TEST(Aarch64, SignedBranchesAreBranches) {
  EXPECT_EQ(decoded({0xd65f0bff /* retaa */}).operation, Opcode::kReturn);
  const Instruction call = decoded({0xd73f0864 /* blraa x3, x4 */});
  EXPECT_EQ(call.operation, Opcode::kCall);
  EXPECT_EQ(call.operands.front().base, 3);
}

TEST(Aarch64, APltEntryIsOneJumpThroughItsSlot) {
  // adrp x16, . + 4096; ldr x17, [x16, 24]; add x16, x16, 24; autia1716; br x17
  const Instruction jump = decoded({0xb0000010, 0xf9400e11, 0x91006210, 0xd503219f, 0xd61f0220});
  EXPECT_EQ(jump.operation, Opcode::kJump);
  EXPECT_EQ(jump.length, 20);
  EXPECT_TRUE(jump.operands.front().is_fixed_memory());
  EXPECT_EQ(Address(jump.operands.front().number), kStart + 4096 + 24);
}

TEST(Aarch64, AnAddressIsPutTogetherUntilItsRegisterChanges) {
  constexpr std::uint32_t kAddOffset = 0x91008261;  // add x1, x19, 0x20
  const FixedAddresses found =
      find_fixed_addresses(arm(), kStart,
                           code_of({0xb0000013 /* adrp x19, . + 4096 */, kCallX8, kAddOffset,
                                    0xf9401662 /* ldr x2, [x19, 40] */, 0xd63f0040 /* blr x2 */,
                                    kSaveInX19, kAddOffset, kReturn}));
  const Address page = kStart + 4096;
  EXPECT_EQ(found.bases, (std::map<Address, Address>{{kStart + 8, page}, {kStart + 12, page}}));
  EXPECT_EQ(found.slots, (std::map<Address, Address>{{kStart + 16, page + 40}}));
}

TEST(Aarch64, InstructionsAreNamedWithWhatTheyNeed) {
  const auto name_of = [](std::uint32_t word) {
    return arm().name_instruction(code_of({word})).value();
  };
  EXPECT_EQ(name_of(0xb8e10053).cpuinfo_flag, "atomics");
  EXPECT_EQ(name_of(0x04e10013).feature, "SVE or SVE2");
  EXPECT_EQ(name_of(kSaveInX19).feature, "");
  EXPECT_TRUE(name_of(0xd4207d00 /* brk 1000 */).is_always_illegal);
  EXPECT_TRUE(name_of(0xd50323bf /* autiasp */).checks_return_address);
}

TEST(Aarch64, AnyWordIsAnInstructionWhoseStepsHaveTheirOperands) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same words each time
  FlowState state(arm(), FlowState::Mode::kAllPaths);
  for (int count = 0; count < 300000; ++count) {
    const Instruction instruction = decoded({static_cast<std::uint32_t>(random())});
    ASSERT_TRUE(!instruction.transfers_control() || !instruction.operands.empty());
    for (const Step& step : instruction.steps()) {
      ASSERT_TRUE(step.operation > Opcode::kSetBits || step.operands.size() >= 2);
      for (const Operand& each : step.operands)
        ASSERT_TRUE(!each.is_register() || each.base < aarch64::kPc);
    }
    state.execute(instruction);
  }
}

TEST(Aarch64, TheDescriptorsSizeComesFromPthreadSelf) {
  // mrs x0, tpidr_el0; sub x0, x0, 0x740
  EXPECT_EQ(arm().tls.descriptor_size(code_of({0xd53bd040, 0xd11d0000, kReturn})), 0x740);
  EXPECT_EQ(arm().tls.descriptor_size(code_of({0xd53bd040, kReturn, 0xd11d0000})), std::nullopt);
}

TEST(Aarch64, ATagDoesNotMakeAnAddressInvalid) {
  EXPECT_TRUE(arm().is_valid_address(Address(0x2a00ffff12345678)));
  EXPECT_TRUE(arm().is_valid_address(Address(-8ULL)));
  EXPECT_FALSE(arm().is_valid_address(Address(0x4141414141414141)));
}

TEST(Aarch64, ALongDoubleIsReadInTheTargetsFormat) {
  using Halves = std::array<std::uint64_t, 2>;
  EXPECT_EQ(arm().parse_long_double(bytes_of(Halves{0, 0xc000400000000000})), -2.5L);
  EXPECT_EQ(
      architecture_of(EM_X86_64)->parse_long_double(bytes_of(Halves{0xa000000000000000, 0xc000})),
      -2.5L);
  EXPECT_TRUE(std::isinf(arm().parse_long_double(bytes_of(Halves{0, 0x7fff000000000000}))));
  EXPECT_TRUE(std::isnan(arm().parse_long_double(bytes_of(Halves{1, 0x7fff000000000000}))));
}

}  // namespace
}  // namespace mpiwhy::a64_test
