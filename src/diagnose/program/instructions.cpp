// arithmetic-error and illegal-instruction.
#include <array>
#include <csignal>

#include "base/containers.h"
#include "diagnose/crash/fault_evidence.h"
#include "diagnose/rules.h"
#include "known/names.h"
#include "wording/places.h"

namespace mpiwhy {
namespace {

using InstructionKind = FaultingInstruction::Kind;

struct ArithmeticTrap {
  int code;
  std::string_view summary;
  std::string_view fix;
};

constexpr auto kArithmeticTraps = std::to_array<ArithmeticTrap>({
    {FPE_INTDIV, "an integer was divided by zero",
     "Check the divisor of the / or % there, or of mod() in Fortran."},
    {FPE_INTOVF, "an integer division overflowed",
     "Check the operands there: the most negative integer was divided by -1."},
    {FPE_FLTDIV, "a floating-point number was divided by zero",
     "Check the divisor there, or the argument of a logarithm."},
    {FPE_FLTINV,
     "a floating-point operation was invalid, such as 0/0 or the root of a negative number",
     "Check the operands there: one may also be a NaN, an infinity or a variable that was never "
     "set."},
    {FPE_FLTOVF, "a floating-point number overflowed",
     "Check the operands there: the solution may have diverged."},
    {FPE_FLTUND, "a floating-point number underflowed",
     "Underflow is mostly harmless: take it and denormal out of the traps that are switched on."},
    {FPE_FLTRES, "a floating-point result was inexact",
     "Nearly every result is: take inexact out of the traps that are switched on."},
});

// The instruction may be in a runtime, such as the mathematics library, under the program's frame.
std::string place_of_instruction(const Snapshot& process) {
  const Frame* fault = process.faulting_frame();
  const Frame* own = process.responsible_frame();
  if (fault == nullptr || own == nullptr || own->depth == fault->depth)
    return place_of_failure(process);
  const std::string call = name_of_call(process, *own, *fault);
  return fmt::format("{}, {} {}", describe(*fault),
                     call != short_name(*fault) ? "inside " + call + " called by" : "under",
                     place_of_failure(process));
}

void add_instruction_evidence(const Snapshot& process, Finding& finding) {
  const auto& instruction = process.crash->instruction;
  const std::string place = place_of_instruction(process);
  if (instruction && instruction->kind != InstructionKind::kUndecodable) {
    finding.evidence.push_back(fmt::format("the instruction is {}{}", instruction->text,
                                           place.empty() ? "" : ", in " + place));
  } else {
    finding.evidence.push_back(
        fmt::format("it got {}{}", signal_name(process.crash->signal),
                    place.empty() ? "" : (place.starts_with("address") ? " at " : " in ") + place));
  }
}

std::string module_of_fault(const Snapshot& process) {
  const Frame* frame = process.faulting_frame();
  return frame != nullptr && frame->module ? *frame->module : "that code";
}

void explain_missing_feature(const Snapshot& process, Finding& finding) {
  const FaultingInstruction& instruction = *process.crash->instruction;
  const std::string& feature = *instruction.feature;
  if (instruction.node_has_feature == true) {
    finding.certainty = Certainty::kPossible;
    finding.summary =
        fmt::format("an instruction of {} was refused, though this node has that", feature);
    finding.fix = {"Check whether the kernel, a virtual machine or an emulator withholds it."};
    return;
  }
  finding.summary = fmt::format("the code needs {}, which this node's processor lacks", feature);
  if (instruction.node_has_feature) {
    finding.evidence.push_back(fmt::format("/proc/cpuinfo does not list {} for this {}", feature,
                                           instruction.processor.value_or("processor")));
  } else {
    finding.certainty = Certainty::kLikely;
    finding.evidence.push_back(
        fmt::format("it belongs to {}; the node's own list of features was not read", feature));
  }
  finding.fix = {fmt::format(
      "Rebuild {} for the compute nodes, without -march=native, -mcpu=native or -xHost, or run on "
      "nodes that have {}.",
      module_of_fault(process), feature)};
}

Finding arithmetic_trap(const Snapshot& process) {
  const Crash& crash = *process.crash;
  const ArithmeticTrap* trap =
      find_first(kArithmeticTraps, [&](auto& each) { return each.code == crash.arithmetic_code; });
  Finding finding{Certainty::kProved, Severity::kCause,
                  "an integer was divided by zero, or a floating-point trap fired"};
  add_instruction_evidence(process, finding);
  if (trap == nullptr) {
    finding.fix = {"Check the divisions there, and whether an operand is a NaN or out of range."};
    return finding;
  }
  finding.summary = trap->summary;
  finding.fix = {std::string(trap->fix)};
  if (crash.instruction && crash.instruction->divisor) {
    finding.evidence.push_back(fmt::format("its divisor is {}", *crash.instruction->divisor));
  } else if (trap->code == FPE_INTDIV) {
    finding.certainty = Certainty::kLikely;  // A quotient that overflows has the same code.
  } else {
    finding.evidence.emplace_back(
        "that trap is switched on, as by -ffpe-trap, -fpe0 or feenableexcept");
  }
  return finding;
}

}  // namespace

std::optional<Finding> arithmetic_error(const Snapshot& process) {
  if (process.crash->signal != SIGFPE || process.crash->raised_by_itself) return std::nullopt;
  Finding finding = arithmetic_trap(process);
  // The user cannot look at the operands inside a library.
  const Frame* fault = process.faulting_frame();
  if (const Operation* call = process.crashed_call()) {
    finding.fix = {
        fmt::format("That is inside {}. Check its counts, and the values that it reduces.",
                    call->name),
        "If they are right, try another version of this MPI or another algorithm for that call, "
        "and tell the site's support."};
  } else if (fault != nullptr &&
             ((fault->function && is_function_of(Component::kMath, *fault->function)) ||
              (fault->module && is_library_of(Component::kMath, *fault->module)))) {
    if (!process.crash->arithmetic_code)
      finding.summary = "a floating-point trap fired in a function of the math library";
    finding.fix = {
        "Check the argument that its caller gives it, such as a negative number for log or sqrt, "
        "or too large a one for exp."};
  }
  return finding;
}

std::optional<Finding> illegal_instruction(const Snapshot& process) {
  const Crash& crash = *process.crash;
  // On AArch64 the compiler's trap is a breakpoint instruction.
  if ((crash.signal != SIGILL && crash.signal != SIGTRAP) || crash.raised_by_itself)
    return std::nullopt;
  Finding finding{Certainty::kProved, Severity::kCause, "the processor refused an instruction"};
  add_instruction_evidence(process, finding);
  const auto& instruction = crash.instruction;
  if (instruction && instruction->kind == InstructionKind::kReturnCheck) {
    finding.summary = kReturnWasOverwritten;
    finding.evidence.emplace_back(
        "that instruction checks the signature of the return address, which no longer fits");
    finding.fix = {
        "Look for a write past the end of a local array, there or in a function that it called.",
        std::string(kCatchWriteWithAsan)};
  } else if (crash.signal == SIGTRAP ||
             (instruction && instruction->kind == InstructionKind::kTrap)) {
    if (!instruction) {
      finding.certainty = Certainty::kPossible;
      finding.evidence.emplace_back(
          "on AArch64 the compiler's trap raises that; so does a breakpoint that was left in the "
          "code");
    }
    finding.summary = "it ran into a trap that the compiler had put there";
    finding.fix = {
        "Look there for __builtin_trap, a function that ends without returning its "
        "value, or a failed check of a hardened build. -fsanitize=undefined names it."};
  } else if (instruction && instruction->feature) {
    explain_missing_feature(process, finding);
  } else if (instruction && instruction->kind == InstructionKind::kUndecodable) {
    finding.evidence.push_back(fmt::format(
        "the bytes there, {}, are no instruction that mpiwhy knows", instruction->text));
    finding.fix = {
        "Check for a call through a stray pointer, a file that was replaced while the job "
        "ran, and code that was built for a newer processor."};
  } else {
    finding.evidence.emplace_back("most often, the code was built for a newer processor than this");
    finding.fix = {
        fmt::format(
            "Rebuild {} for the compute nodes, without -march=native, -mcpu=native or -xHost, "
            "or get a build that is made for them.",
            module_of_fault(process)),
        "To see the instruction and the feature that it needs: mpiwhy run -- LAUNCH..."};
  }
  return finding;
}

}  // namespace mpiwhy
