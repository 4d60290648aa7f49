// stack-overflow, null-dereference and bad-address: faults that no allocator has a part in.
#include <algorithm>
#include <cerrno>
#include <csignal>

#include "base/text.h"
#include "diagnose/crash/telling_addresses.h"
#include "diagnose/rules.h"
#include "wording/activity.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kProbeReach = 65536;  // how far code touches below its stack pointer
constexpr std::uint64_t kRedZoneReach = 256;
constexpr std::size_t kRecursionDepth = 1000;

std::string access_evidence(const Crash& crash) {
  const std::string_view verb = !crash.access                     ? "touched"
                                : *crash.access == Access::kRead  ? "read"
                                : *crash.access == Access::kWrite ? "wrote to"
                                                                  : "jumped to";
  const bool jumped = crash.access == Access::kExecute && crash.frame.pc == crash.address;
  return fmt::format("{} {} {}", jumped ? "the program" : describe(crash.frame), verb,
                     *crash.address);
}

// The frame to look at, which is not the faulting one if that is memcpy or has no code.
std::string place_to_check(const Snapshot& process, std::vector<std::string>& evidence) {
  const Frame* frame = process.responsible_frame();
  if (frame == nullptr) return describe(process.crash->frame);
  if (const auto& call = process.crashed_thread()->mpi; call && !call->is_in_callback) {
    evidence.push_back(
        fmt::format("that is inside {}, called by {}", describe(*call), describe(*frame)));
    return fmt::format("the call of {} in {}", call->name, describe(*frame));
  }
  if (frame->depth != process.crash->frame.depth) {
    evidence.push_back(fmt::format("that was called by {}", describe(*frame)));
  }
  return describe(*frame);
}

Finding overwritten_stack(const Snapshot& process, std::vector<std::string> evidence) {
  evidence.push_back(process.crashed_thread()->cut_because.value_or(""));
  return {"bad-address",
          Certainty::kLikely,
          Severity::kCause,
          "a return address on the stack was overwritten",
          std::move(evidence),
          {fmt::format("Look for a write past the end of a local array in or under {}.",
                       describe(process.crash->frame)),
           "To catch the write itself, rebuild with -fsanitize=address."}};
}

// Only the thread's own stack has known bounds. On any other, the stack pointer itself has come to
// memory that cannot be used, in a chain of calls that is intact.
std::optional<Finding> overflow_of_other_stack(const Snapshot& process) {
  const Crash& crash = *process.crash;
  const bool is_beside = *crash.address + kRedZoneReach - crash.stack_pointer < 2 * kRedZoneReach;
  if (!is_beside || crash.address->value() < kNullPage || process.crash_frames().size() < 2)
    return std::nullopt;
  return Finding{
      "stack-overflow",
      Certainty::kLikely,
      Severity::kCause,
      "a stack that the program made ran out",
      {fmt::format("{}, beside the stack pointer {}", access_evidence(crash), crash.stack_pointer),
       "that is not the thread's own stack, but a coroutine's or a signal handler's"},
      {"Give that stack more room where it is made, or check that a recursion on it ends."}};
}

// The pointer was not null when it was loaded, or an overrun is known to have spread data around.
bool is_small_number(const Crash& crash) {
  return crash.base_pointer && crash.base_pointer->value != 0 &&
         crash.base_pointer->value < kNullPage &&
         (crash.base_pointer->is_as_loaded || crash.heaps.damage);
}

}  // namespace

std::optional<Finding> stack_overflow(const Snapshot& process) {
  const Crash& crash = *process.crash;
  if (!crash.address || crash.access == Access::kExecute || crash.misaligned) return std::nullopt;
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
  Finding finding{"stack-overflow", Certainty::kProved, Severity::kCause,
                  recursion ? "the stack ran out in a deep recursion"
                            : "the stack ran out under large local variables"};
  finding.evidence = {
      fmt::format("{}, and the stack pointer is {}", access_evidence(crash), crash.stack_pointer),
      fmt::format("that is past the end of the thread's stack; {} are in use or asked for",
                  size_in_words(crash.stack->end - std::min(*crash.address, crash.stack_pointer))),
      fmt::format("the stack is {} deep{}", counted(depth, "frame"),
                  recursion ? ", mostly through " + describe(*repeating) : "")};
  finding.fix = {
      recursion ? fmt::format("Check that the recursion through {} ends.", short_name(*repeating))
                : "Move large local arrays to the heap. In Fortran, ifort's -heap-arrays and "
                  "gfortran's -fmax-stack-var-size do that.",
      crash.tid == process.pid
          ? "If it needs that much, raise ulimit -s in the job script, where it reaches every rank."
          : "If it needs that much, give the thread more: OMP_STACKSIZE, "
            "pthread_attr_setstacksize, or a "
            "larger ulimit -s (not 'unlimited', which gives threads 2 MiB)."};
  return finding;
}

std::optional<Finding> null_dereference(const Snapshot& process) {
  const Crash& crash = *process.crash;
  if (crash.signal != SIGSEGV || !crash.address) return std::nullopt;
  // A negative index on a null pointer wraps around.
  const std::uint64_t address = crash.address->value();
  if (address >= kNullPage && address < -kPageSize) return std::nullopt;
  const bool is_call = crash.access == Access::kExecute;
  if (is_call && process.responsible_frame() == nullptr && process.crashed_thread()->cut_because &&
      process.crash_frames().size() == 1 && crash.stack) {
    return std::nullopt;  // No call led here, so it was a return.
  }
  // A size or a count that is taken for a pointer faults at a small address too.
  const bool is_null = address == 0 || (crash.base_pointer && crash.base_pointer->value == 0);
  if (!is_null && (is_call || is_small_number(crash))) return std::nullopt;
  Finding finding{"null-dereference",
                  is_null && address < kPageSize ? Certainty::kProved : Certainty::kLikely,
                  Severity::kCause,
                  is_call   ? "a call through a null function pointer"
                  : is_null ? "a null pointer was dereferenced"
                            : "a null pointer with an offset, or a small number, was dereferenced"};
  finding.evidence = {access_evidence(crash) + (address == 0 ? "" : ", a small offset from null")};
  if (!is_null) {
    finding.evidence.emplace_back(
        "the null pointer itself was not seen: a small number that was taken for a pointer looks "
        "the same");
  }
  if (process.surroundings.error_number == ENOMEM && !is_call)
    finding.evidence.emplace_back("that thread's errno is ENOMEM, so an allocation has failed");
  finding.fix = {fmt::format(
      "Find why the pointer used in {} is null: {}.", place_to_check(process, finding.evidence),
      is_call ? "a callback that was never set, or a dlsym that failed"
              : "it was never set, or an allocation or lookup failed unchecked")};
  return finding;
}

std::optional<Finding> bad_address(const Snapshot& process) {
  const Crash& crash = *process.crash;
  if (!crash.address) return std::nullopt;
  std::vector<std::string> evidence = {fmt::format("{}, which is {}", access_evidence(crash),
                                                   crash.address_is.value_or("not accessible"))};
  const bool is_jump = crash.access == Access::kExecute;
  if (is_jump && process.crash_frames().size() == 1 &&
      (crash.stack_smashed || !crash.frame.module) && process.crashed_thread()->cut_because &&
      crash.stack) {
    return overwritten_stack(process, std::move(evidence));
  }
  const std::string place = place_to_check(process, evidence);
  Finding finding{"bad-address", Certainty::kProved, Severity::kCause, "", std::move(evidence)};
  if (crash.misaligned) {
    finding.summary = "a vector instruction met an address that is not aligned";
    finding.fix = {
        fmt::format("Align the data used in {}, as with aligned_alloc, or stop telling the "
                    "compiler that it is aligned.",
                    place)};
    return finding;
  }
  if (crash.signal == SIGBUS && crash.address_is_mapped_file) {
    finding.summary = "a mapped file has no data at that address";
    finding.fix = {
        "Check that the file was not shortened or replaced during the run, and that its file "
        "system is not full."};
    return finding;
  }
  if (crash.heaps.fault_is_in_hole) {
    finding.certainty = Certainty::kLikely;
    finding.summary = "part of the heap is not mapped in this process";
    finding.evidence.emplace_back(
        "that address lies between the start of the main heap and its top");
    finding.fix = {
        "If this process was forked, its parent kept those pages from it with MADV_DONTFORK, as "
        "InfiniBand libraries do for registered memory. Start workers with spawn, or before "
        "MPI_Init.",
        "Otherwise, look for a munmap of memory that came from malloc."};
    return finding;
  }
  if (is_small_number(crash) && crash.address->value() < kNullPage) {
    finding.certainty = Certainty::kLikely;
    finding.summary = "a small number was used as a pointer";
    finding.evidence.push_back(
        fmt::format("the pointer was {}, not null", crash.base_pointer->value));
    finding.fix = {
        fmt::format("Find what put that number in the pointer used in {}: a write past the end of "
                    "a buffer, two builds that disagree on a structure, or an offset from null.",
                    place)};
    return finding;
  }
  if (crash.stack_smashed)
    finding.evidence.push_back(process.crashed_thread()->cut_because.value_or(""));
  finding.summary = is_jump ? "a call went to an address that holds no code"
                    : crash.access == Access::kWrite
                        ? "a write went to an address that cannot be written"
                        : "a read went to an address that cannot be read";
  finding.fix = {is_jump ? fmt::format("Check the function pointer used in {}: its object may be "
                                       "freed, or its library unloaded.",
                                       place)
                         : fmt::format("Check the pointer and the index used in {}: out of bounds, "
                                       "freed, constant or never set.",
                                       place),
                 "To see where it went wrong, rerun that rank under valgrind, or rebuild with "
                 "-fsanitize=address."};
  if (process.cuda && process.cuda->driver && !process.cuda->all_shown_by && crash.address_is &&
      crash.address_is->find("no access") != std::string::npos) {
    finding.evidence.emplace_back(
        "the CUDA driver is loaded, and device memory allows no access either; the recorder would "
        "tell");
  }
  return finding;
}

}  // namespace mpiwhy
