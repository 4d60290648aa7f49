// null-dereference and bad-address: faults that no allocator has a part in.
#include <cerrno>
#include <csignal>

#include "base/containers.h"
#include "base/text.h"
#include "diagnose/allocator/allocator_verdict.h"
#include "diagnose/allocator/rerun.h"
#include "diagnose/crash/fault_evidence.h"
#include "diagnose/rules.h"
#include "known/abort_messages.h"
#include "known/addresses.h"
#include "wording/heap.h"

namespace mpiwhy {
namespace {

constexpr std::string_view kForkFix =
    "Start workers with spawn, or before MPI_Init. InfiniBand and CUDA libraries mark registered "
    "memory with MADV_DONTFORK, so that a child lacks those pages.";

Finding overwritten_stack(const Snapshot& process, std::vector<std::string> evidence,
                          const Frame& frame) {
  evidence.push_back(process.crashed_thread()->cut_because.value_or(""));
  return {
      Certainty::kLikely,
      Severity::kCause,
      std::string(kReturnWasOverwritten),
      std::move(evidence),
      {frame.module ? fmt::format("Look for a write past the end of a local array in or under {}.",
                                  describe(frame))
                    : "Look for a write past the end of a local array. The function that returned "
                      "there has left no trace.",
       std::string(kCatchWriteWithAsan)}};
}

// Whether the pointer itself was a small number, and not null plus an offset: it was loaded from
// memory with that value, or the heap is damaged, so an overrun may have written it.
bool is_small_number(const Crash& crash) {
  return crash.base_pointer && crash.base_pointer->value != 0 &&
         crash.base_pointer->value < kNullPage &&
         (crash.base_pointer->is_as_loaded || crash.heaps.damage);
}

std::optional<Finding> null_pointer(const Snapshot& process) {
  const Crash& crash = *process.crash;
  if (crash.signal != SIGSEGV) return std::nullopt;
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
  Finding finding{is_null && address < kPageSize ? Certainty::kProved : Certainty::kLikely,
                  Severity::kCause,
                  is_call   ? "a call through a null function pointer"
                  : is_null ? "a null pointer was dereferenced"
                            : "a null pointer with an offset, or a small number, was dereferenced"};
  finding.evidence = {access_evidence(process) +
                      (address == 0 ? "" : ", a small offset from null")};
  const auto is_null_variable = [](const BadAccess& each) {
    return each.is_the_fault && each.kind != BadAccess::Kind::kWild &&
           each.kind != BadAccess::Kind::kFarIndex;
  };
  if (!is_null && !(process.values && any_of(process.values->bad_accesses, is_null_variable))) {
    finding.evidence.emplace_back(
        "the null pointer itself was not seen: a small number that was taken for a pointer looks "
        "the same");
  }
  if (process.surroundings.error_number == ENOMEM && !is_call)
    finding.evidence.emplace_back("that thread's errno is ENOMEM, so an allocation has failed");
  if (process.surroundings.error_number == EMFILE && !is_call)
    finding.evidence.emplace_back(
        "that thread's errno is EMFILE, so a file could not be opened: all descriptors (ulimit -n) "
        "were in use");
  finding.fix = {fmt::format(
      "Find why the pointer used{} is null: {}.", in_place_to_check(process, finding.evidence),
      is_call ? "a callback that was never set, or a dlsym that failed"
              : "it was never set, or an allocation or lookup failed unchecked")};
  if (process.surroundings.error_number == EMFILE && !is_call)
    finding.fix.emplace_back("Close the files that are no longer needed, or raise ulimit -n.");
  return finding;
}

// AArch64 lets any other access be misaligned.
Finding misaligned_atomic(const Snapshot& process, Finding finding, std::string_view place) {
  // A log does not show whether the pointer leads anywhere.
  if (!process.was_read()) finding.certainty = Certainty::kPossible;
  finding.summary = "an atomic access met an address that is not aligned";
  finding.fix = {
      fmt::format(
          "Align the atomic variable or lock used{}: look for a packed structure, or a buffer "
          "that is cut up at odd offsets. A damaged pointer looks the same.",
          place),
      "x86-64 allows this and AArch64 does not, so the same code may have run well elsewhere."};
  return finding;
}

Finding wrong_address(const Snapshot& process) {
  const Crash& crash = *process.crash;
  std::vector<std::string> evidence = {access_evidence(process) +
                                       (crash.address_is ? ", which is " + *crash.address_is : "")};
  const bool is_jump = crash.access == Access::kExecute;
  if (is_jump && process.crash_frames().size() == 1 &&
      (crash.stack_smashed || !crash.frame.module) && process.crashed_thread()->cut_because &&
      crash.stack) {
    return overwritten_stack(process, std::move(evidence), crash.frame);
  }
  // With the return address went the variables beside it, and one of those was used first.
  if (!is_jump && crash.stack_smashed && crash.address_is_invalid)
    return overwritten_stack(process, std::move(evidence), process.crash_frames().back());
  const std::string place = in_place_to_check(process, evidence);
  Finding finding{Certainty::kProved, Severity::kCause, "", std::move(evidence)};
  if (crash.misaligned) {
    if (crash.signal == SIGBUS) return misaligned_atomic(process, std::move(finding), place);
    finding.summary = "a vector instruction met an address that is not aligned";
    finding.fix = {
        fmt::format("Align the data used{}, as with aligned_alloc, or stop telling the "
                    "compiler that it is aligned.",
                    place),
        "If another library made that data, build both with the same -march and -mavx options."};
    return finding;
  }
  if (crash.signal == SIGBUS && (crash.address_is_mapped_file || !process.was_read())) {
    // A log does not show what is mapped there.
    if (!process.was_read()) finding.certainty = Certainty::kPossible;
    finding.summary = "a mapped file has no data at that address";
    finding.fix = {
        "Check that the file was not shortened or replaced during the run, and that its file "
        "system is not full."};
    return finding;
  }
  if (is_jump && crash.address_could_be_generated_code) {
    finding.summary = "a call went to memory that may not be executed";
    finding.fix = {
        fmt::format("Check the function pointer used{}: its object may be freed.", place),
        "If that is generated code, check the result of its mprotect, which needs a multiple of "
        "the node's page size (getconf PAGESIZE)."};
    return finding;
  }
  if (crash.parent_keeps_address) {
    finding.summary = "a forked child touched pages that its parent has kept from it";
    finding.evidence.emplace_back(
        "this process was forked, and its parent has that page, marked with MADV_DONTFORK");
    finding.fix = {std::string(kForkFix)};
    return finding;
  }
  if (crash.heaps.fault_is_in_hole) {
    finding.certainty = Certainty::kLikely;
    finding.summary = "part of the heap is not mapped in this process";
    finding.evidence.emplace_back(
        "the allocator counts memory there as its own, and has not given it back");
    if (crash.is_in_forked_child) {
      finding.summary = "a forked child touched heap pages that its parent has kept from it";
      finding.evidence.emplace_back("this process was forked, and has not called exec");
      finding.fix = {std::string(kForkFix)};
      return finding;
    }
    finding.fix = {fmt::format("If this process was forked: {}", kForkFix),
                   "Otherwise, look for a munmap of memory that came from malloc."};
    return finding;
  }
  if (is_small_number(crash) && crash.address->value() < kNullPage) {
    finding.certainty = Certainty::kLikely;
    finding.summary = "a small number was used as a pointer";
    finding.evidence.push_back(
        fmt::format("the pointer was {}, not null", crash.base_pointer->value));
    finding.fix = {
        fmt::format("Find what put that number in the pointer used{}: a write past the end of "
                    "a buffer, two builds that disagree on a structure, or an offset from null.",
                    place)};
    finding.rerun = rerun_to_catch(process);
    return finding;
  }
  if (crash.stack_smashed)
    finding.evidence.push_back(process.crashed_thread()->cut_because.value_or(""));
  finding.summary =
      is_jump                          ? "a call went to an address that holds no code"
      : crash.access == Access::kWrite ? "a write went to an address that cannot be written"
      : crash.access == Access::kRead  ? "a read went to an address that cannot be read"
                                       : "the program used an address that is not valid";
  finding.fix = {is_jump ? fmt::format("Check the function pointer used{}: its object may be "
                                       "freed, or its library unloaded.",
                                       place)
                         : fmt::format("Check the pointer and the index used{}: out of bounds, "
                                       "freed, constant or never set.",
                                       place)};
  if (const Operation* call = process.crashed_call();
      call != nullptr && call->name == "MPI_Finalize") {
    finding.fix = {
        "MPI_Finalize takes no pointer, so MPI's own memory may have been overwritten: check the "
        "size of each earlier call's buffer."};
  }
  if (const auto& array = crash.indexed) {
    finding.evidence.push_back(fmt::format(
        "that is offset {} from {}, so the index is out of bounds",
        static_cast<std::int64_t>(*crash.address - array->range.start), storage_phrase(*array)));
  }
  if (crash.is_in_forked_child && kMappings.contains(*crash.address) &&
      crash.address_is.value_or("").starts_with("not mapped")) {
    finding.evidence.emplace_back(
        "this process was forked, so its parent may have had pages there");
    finding.fix.insert(finding.fix.begin(), fmt::format("If it had: {}", kForkFix));
  }
  finding.rerun = rerun_to_catch(process);
  if (const Frame* own = process.responsible_frame(); own != nullptr && !own->line) {
    finding.fix.emplace_back(
        "If it is not your program, check its input files first, and send this stack to its "
        "authors.");
  }
  if (process.cuda && process.cuda->driver && !process.cuda->all_shown_by &&
      crash.address_allows_no_access) {
    finding.evidence.emplace_back(
        "the CUDA driver is loaded, and device memory allows no access either; the recorder would "
        "tell");
  }
  return finding;
}

// MPI_Init is given no buffer, so the program has no pointer to check.
std::optional<Finding> with_advice_on_start(const Snapshot& process,
                                            std::optional<Finding> finding) {
  if (const Operation* call = process.crashed_call();
      finding && call != nullptr && call->name.starts_with("MPI_Init")) {
    finding->fix = {
        "Try an MPI hello world with the same modules and launcher. If it crashes too, MPI's "
        "libraries or the launcher do not fit together: send this to the site's support.",
        "Otherwise check the argc and argv that it is given, and what the program does before it."};
  }
  return finding;
}

// Such a fault may be only a symptom of a damaged heap.
std::optional<Finding> doubted_if_stack_is_cut(const Snapshot& process,
                                               std::optional<Finding> finding) {
  if (!finding || !may_hide_allocator_call(process)) return finding;
  finding->certainty = Certainty::kPossible;
  finding->evidence.push_back(
      "this may be only a symptom, inside malloc or free; the stack ends early: " +
      *process.crashed_thread()->cut_because);
  return finding;
}

}  // namespace

std::optional<Finding> null_dereference(const Snapshot& process) {
  return doubted_if_stack_is_cut(process, with_advice_on_start(process, null_pointer(process)));
}

std::optional<Finding> bad_address(const Snapshot& process) {
  return doubted_if_stack_is_cut(process, with_advice_on_start(process, wrong_address(process)));
}

std::optional<Finding> use_of_closed_library(const Snapshot& process) {
  const Crash& crash = *process.crash;
  if (!crash.closed_library) return std::nullopt;
  const bool is_named = !crash.closed_library->empty();
  const std::string library =
      is_named ? std::string(base_name(*crash.closed_library)) : "a library";
  const auto is_in = [&](std::string_view function) {
    return any_of(process.crash_frames(), [&](const Frame& each) {
      return each.function && each.function->find(function) != std::string::npos;
    });
  };
  const bool is_call = crash.access == Access::kExecute;
  const bool is_by_libc = is_call && process.responsible_frame() == nullptr;
  const bool is_of_thread = is_by_libc && !is_in("exit") && crash.tid != process.pid;
  const char* what = is_of_thread ? "a thread's destructor (pthread_key_create or thread_local) is"
                     : is_by_libc && is_in("exit") ? "a destructor that runs at exit is"
                     : is_call                     ? "a function that was called is"
                               : "data that was used, such as a class's vtable, is";
  Finding finding{Certainty::kLikely,
                  Severity::kCause,
                  fmt::format("{} in {}, which dlclose has unloaded", what, library),
                  {access_evidence(process),
                   is_named ? fmt::format("the loader's freed record of {} covers that address",
                                          *crash.closed_library)
                            : "nothing is mapped there now, and the C library calls only what was "
                              "registered with it"}};
  in_place_to_check(process, finding.evidence);
  finding.fix = {fmt::format("Keep {} loaded: leave out dlclose, open it with RTLD_NODELETE, or "
                             "link it with -z nodelete.",
                             library),
                 is_of_thread
                     ? "Or have it call pthread_key_delete before it is closed."
                     : "Or destroy its objects and take back its callbacks before it is closed."};
  return finding;
}

std::optional<Finding> overrun_caught_by_libc(const Snapshot& process) {
  const std::string message = process.crash->abort_message.value_or("");
  const AbortMessage* known = find_abort_message(message);
  if (known == nullptr || known->complaint != AbortMessage::Complaint::kBufferOverflow)
    return std::nullopt;
  Finding finding{Certainty::kLikely,
                  Severity::kCause,
                  "a write went past the end of an array",
                  {fmt::format("{}'s own check failed: \"{}\"", known->speaker, message)}};
  finding.fix = {
      fmt::format("Check the sizes of the arrays{}.", in_place_to_check(process, finding.evidence)),
      "To catch the write itself, rebuild with -fsanitize=address."};
  return finding;
}

}  // namespace mpiwhy
