// The dataflow's transfer function, on single instructions.
#include <gtest/gtest.h>

#include "arch/x86_64/abi.h"
#include "arch/x86_64/decoder.h"
#include "arch/x86_64/registers.h"
#include "process/flow_state.h"

namespace mpiwhy {
namespace {

using namespace std::string_view_literals;
using namespace x86_64;

constexpr FlowValue kArgument{FlowValue::kArgument, 0};
constexpr auto kSaveInRbx = "\x48\x89\xfb"sv;            // mov rbx, rdi
constexpr auto kSaveOnStack = "\x48\x89\x7c\x24\x08"sv;  // mov [rsp+8], rdi
constexpr auto kReload = "\x48\x8b\x44\x24\x08"sv;       // mov rax, [rsp+8]
constexpr auto kCall = "\xff\xd0"sv;                     // call rax

FlowState after(std::initializer_list<std::string_view> instructions, bool trusts_spills = false) {
  FlowState state(kArchitecture, FlowState::Mode::kAllPaths);
  state.trust_spilled_arguments(trusts_spills);
  state.set(kRdi, kArgument);
  for (const std::string_view bytes : instructions) state.execute(decode(Address(), bytes).value());
  return state;
}

TEST(Flow, OnlyCalleeSavedRegistersOutliveACall) {
  const FlowState state = after({kSaveInRbx, "\x48\x8d\x6f\xf0" /* lea rbp, [rdi-16] */, kCall});
  EXPECT_EQ(state.get(kRbx), kArgument);
  EXPECT_EQ(state.get(kRbp), kArgument + -16ULL);
  EXPECT_EQ(state.get(kRdi), std::nullopt);
}

TEST(Flow, APartialOrImplicitWriteLosesTheValue) {
  EXPECT_EQ(after({kSaveInRbx, "\xb3\x01" /* mov bl, 1 */}).get(kRbx), std::nullopt);
  EXPECT_EQ(after({kSaveInRbx, "\x0f\xa2" /* cpuid */}).get(kRbx), std::nullopt);
}

TEST(Flow, AnIntKeepsOnlyTheLowHalf) {
  constexpr FlowValue kLowHalf{FlowValue::kArgument, 0, true};
  EXPECT_EQ(after({"\x89\xfb" /* mov ebx, edi */}).get(kRbx), kLowHalf);
  EXPECT_EQ(after({"\x48\x63\xdf" /* movsxd rbx, edi */}).get(kRbx), kLowHalf);
  EXPECT_EQ(after({"\x89\x7c\x24\x08" /* mov [rsp+8], edi */, kReload}).get(kRax), kLowHalf);
  EXPECT_EQ(after({"\x31\xdb" /* xor ebx, ebx */}).get(kRbx), FlowValue());
}

TEST(Flow, AStackSlotOutlivesACallUnlessItsAddressEscaped) {
  EXPECT_EQ(after({kSaveOnStack, kCall, kReload}).get(kRax), kArgument);
  EXPECT_EQ(after({kSaveOnStack, "\x48\x89\xe6" /* mov rsi, rsp */, kCall, kReload}).get(kRax),
            std::nullopt);
  EXPECT_EQ(
      after({kSaveOnStack, "\xc6\x44\x24\x0b\x01" /* mov byte [rsp+11], 1 */, kReload}).get(kRax),
      std::nullopt);
}

TEST(Flow, ATrustedSpillOutlivesTheEscapeOfALowerLocalButNotItsOwn) {
  EXPECT_EQ(
      after({kSaveOnStack, "\x48\x89\xe6" /* mov rsi, rsp */, kCall, kReload}, true).get(kRax),
      kArgument);
  EXPECT_EQ(
      after({kSaveOnStack, "\x48\x8d\x74\x24\x08" /* lea rsi, [rsp+8] */, kCall, kReload}, true)
          .get(kRax),
      std::nullopt);
}

TEST(Flow, PathsThatJoinKeepOnlyWhatCanBeTold) {
  FlowState sometimes_saved = after({kSaveInRbx});
  EXPECT_TRUE(sometimes_saved.merge(after({})));
  EXPECT_EQ(sometimes_saved.get(kRbx), std::nullopt);
  EXPECT_EQ(sometimes_saved.get_if_touched(kRbx).value().symbol, FlowValue::kArgument);
  EXPECT_TRUE(sometimes_saved.merge(after({"\x48\x89\xf3" /* mov rbx, rsi */})));
  EXPECT_EQ(sometimes_saved.get_if_touched(kRbx), std::nullopt);
}

TEST(Flow, AnIntOutlivesTheTranslationOfItsNegativeConstants) {
  constexpr FlowValue kOrNegative{
      .symbol = FlowValue::kArgument, .narrow = true, .or_negative = true};
  constexpr auto kMinusTwo = "\xb8\xfe\xff\xff\xff"sv;  // mov eax, -2
  constexpr auto kSeven = "\xb8\x07\x00\x00\x00"sv;     // mov eax, 7
  constexpr auto kMaybeTake = "\x0f\x44\xd8"sv;         // cmove ebx, eax
  EXPECT_EQ(after({kSaveInRbx, kMinusTwo, kMaybeTake}).get(kRbx), kOrNegative);
  EXPECT_EQ(after({kSaveInRbx, kSeven, kMaybeTake}).get(kRbx), std::nullopt);
  FlowState joined = after({kMinusTwo, "\x89\xc3" /* mov ebx, eax */});
  EXPECT_TRUE(joined.merge(after({kSaveInRbx})));
  EXPECT_EQ(joined.get(kRbx), kOrNegative);
}

TEST(Flow, AnInstructionOfTwoStepsDoesBoth) {
  // NOLINTNEXTLINE(modernize-raw-string-literal): machine code
  const FlowState state = after({"\x55" /* push rbp */, "\x48\x89\xe5" /* mov rbp, rsp */,
                                 "\x48\x83\xec\x20" /* sub rsp, 32 */, "\xc9" /* leave */});
  EXPECT_EQ(state.get(kRsp), after({}).get(kRsp));
  EXPECT_EQ(state.get(kRbp), after({}).get(kRbp));
}

TEST(Flow, ASystemCallOverwritesItsResultButNotItsArguments) {
  const FlowState state = after({"\x48\x89\xf8" /* mov rax, rdi */,
                                 "\x48\x89\xf9" /* mov rcx, rdi */, "\x0f\x05" /* syscall */});
  EXPECT_EQ(state.get(kRax), std::nullopt);
  EXPECT_EQ(state.get(kRcx), std::nullopt);
  EXPECT_EQ(state.get(kRdi), kArgument);
}

TEST(Flow, IncrementsAreAdditions) {
  EXPECT_EQ(after({kSaveInRbx, "\x48\xff\xc3" /* inc rbx */}).get(kRbx), kArgument + 1);
  EXPECT_EQ(after({kSaveInRbx, "\x48\xff\xcb" /* dec rbx */}).get(kRbx), kArgument + -1ULL);
}

TEST(Flow, ABranchAlwaysHasADestination) {
  EXPECT_EQ(decode(Address(), "\x0f\x01\xd5"sv /* xend */).value().operation, Opcode::kOther);
  EXPECT_EQ(decode(Address(16), "\x74\x04"sv /* je +4 */).value().operands.at(0).number, 22);
}

}  // namespace
}  // namespace mpiwhy
