// stack-overflow.
#include <algorithm>
#include <csignal>
#include <map>

#include "base/containers.h"
#include "base/text.h"
#include "diagnose/crash/fault_evidence.h"
#include "diagnose/rules.h"
#include "known/addresses.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kProbeReach = 65536;  // how far code touches below its stack pointer
constexpr std::uint64_t kRedZoneReach = 256;
constexpr std::size_t kRecursionDepth = 1000;
constexpr std::size_t kMinRepeats = 12;  // of one frame, in the part of a stack that a log prints

bool is_beside_stack_pointer(const Crash& crash, std::uint64_t reach) {
  return *crash.address + reach - crash.stack_pointer < 2 * reach;
}

std::vector<std::string> fix_for(const Frame* recursive, bool is_main_thread) {
  return {
      recursive != nullptr
          ? fmt::format("Check that the recursion through {} ends.", short_name(*recursive))
          : "Move large local arrays to the heap. In Fortran, ifort's -heap-arrays and "
            "gfortran's -fmax-stack-var-size do that.",
      is_main_thread
          ? "If it needs that much, raise ulimit -s in the job script, where it reaches every rank."
          : "If it needs that much, give the thread more: OMP_STACKSIZE, "
            "pthread_attr_setstacksize, or a larger ulimit -s (not 'unlimited', which gives "
            "threads 2 MiB)."};
}

// Only the thread's own stack has known bounds. On any other, the sign of an overflow is a fault
// next to the stack pointer, with the chain of callers intact.
std::optional<Finding> overflow_of_other_stack(const Snapshot& process) {
  const Crash& crash = *process.crash;

  if (!is_beside_stack_pointer(crash, kRedZoneReach) || crash.address->value() < kNullPage ||
      process.crash_frames().size() < 2)
    return std::nullopt;
  return Finding{
      Certainty::kLikely,
      Severity::kCause,
      "a stack that the program made ran out",
      {fmt::format("{}, beside the stack pointer {}", access_evidence(process),
                   crash.stack_pointer),
       "that is not the thread's own stack, but a coroutine's or a signal handler's"},
      {"Give that stack more room where it is made, or check that a recursion on it ends."}};
}

// The frame that fills a printed stack, if one does. Python's interpreter repeats its own frames.
const Frame* recursive_frame(const Snapshot& process) {
  const auto frames = process.crash_frames();
  std::map<Address, std::size_t> repeats;
  const Frame* frame = find_first(frames, [&](const Frame& each) {
    return !each.pc.is_null() && !each.inlined && ++repeats[each.pc] == kMinRepeats;
  });
  const bool fills_stack =
      frame != nullptr && 2 * kMinRepeats > frames.size() / 2 && frame->depth < 2 * kMinRepeats + 4;
  const auto is_interpreter = [](const Frame& each) {
    return each.function && is_function_of(Component::kPythonInterpreter, *each.function);
  };
  return fills_stack && !any_of(frames, is_interpreter) ? frame : nullptr;
}

// A log does not show where the stack ends.
std::optional<Finding> overflow_without_bounds(const Snapshot& process) {
  const Crash& crash = *process.crash;
  if (crash.signal != SIGSEGV || (crash.address && crash.address->value() < kNullPage))
    return std::nullopt;
  const Frame* recursive = recursive_frame(process);
  const Range* main_stack = find_first(
      kMainStacks, [&](Range each) { return each.contains(crash.address.value_or(Address())); });
  const bool is_in_main_stack = main_stack != nullptr;
  Finding finding{Certainty::kLikely, Severity::kCause, "the stack ran out"};
  if (crash.address && !crash.stack_pointer.is_null() &&
      is_beside_stack_pointer(crash, kPageSize)) {
    finding.evidence = {fmt::format("{}, beside the stack pointer {}", access_evidence(process),
                                    crash.stack_pointer)};
  } else if (recursive != nullptr) {
    if (!is_in_main_stack) finding.certainty = Certainty::kPossible;
    finding.evidence = {fmt::format("{} is on the stack again and again", describe(*recursive))};
  } else if (is_in_main_stack && !process.log->access_was_denied &&
             *crash.address < main_stack->end - kUnrandomizedLibraries) {
    finding.certainty = Certainty::kPossible;
    finding.evidence = {
        access_evidence(process) + ", which is where Linux puts the main thread's stack",
        "an index far outside a local array looks the same"};
  } else {
    return std::nullopt;
  }
  finding.fix = fix_for(recursive, is_in_main_stack || !crash.address);
  // A log may show too little of the stack to rule out a recursion.
  if (recursive == nullptr)
    finding.fix.insert(finding.fix.begin(), "Check that any recursion ends.");
  return finding;
}

}  // namespace

std::optional<Finding> stack_overflow(const Snapshot& process) {
  const Crash& crash = *process.crash;
  if (crash.access == Access::kExecute || crash.misaligned) return std::nullopt;
  if (!process.was_read()) return overflow_without_bounds(process);
  if (!crash.address) return std::nullopt;
  if (!crash.stack) return overflow_of_other_stack(process);
  const Address end = crash.stack->start;
  // A debugger that reads below the stack makes it grow, so the fault may lie just inside by now.
  if (*crash.address >= end + kProbeReach || crash.stack_pointer >= end + kProbeReach ||
      *crash.address + kProbeReach < crash.stack_pointer) {
    return std::nullopt;
  }
  const auto frames = process.crash_frames();
  const std::size_t depth = frames.empty() ? 0 : frames.back().depth + frames.back().folded + 1;
  const auto repeating =
      std::max_element(frames.begin(), frames.end(),
                       [](const Frame& a, const Frame& b) { return a.folded < b.folded; });
  const bool recursion = depth >= kRecursionDepth;
  Finding finding{Certainty::kProved, Severity::kCause,
                  recursion ? "the stack ran out in a deep recursion"
                            : "the stack ran out under large local variables"};
  finding.evidence = {
      fmt::format("{}, and the stack pointer is {}", access_evidence(process), crash.stack_pointer),
      fmt::format("that is past the end of the thread's stack; {} are in use or asked for",
                  size_in_words(crash.stack->end - std::min(*crash.address, crash.stack_pointer))),
      fmt::format("the stack is {} deep{}", counted(depth, "frame"),
                  recursion ? ", mostly through " + describe(*repeating) : "")};
  finding.fix = fix_for(recursion ? &*repeating : nullptr, crash.tid == process.pid);
  if (crash.tid != process.pid && 2 * crash.static_tls_bytes > crash.stack->size()) {
    finding.evidence.push_back(fmt::format(
        "glibc puts thread-local variables on each thread's stack, and they need about {}",
        size_in_words(crash.static_tls_bytes)));
    if (!recursion)
      finding.summary = "the stack ran out, since thread-local variables take most of it";
    finding.fix.insert(finding.fix.begin() + (recursion ? 1 : 0),
                       "Move large thread-local or threadprivate arrays to the heap.");
  }
  return finding;
}

}  // namespace mpiwhy
