// bad-address, for a crash in getenv: its environment has changed or is damaged.
#include <array>

#include "base/containers.h"
#include "diagnose/crash/fault_evidence.h"
#include "diagnose/rules.h"
#include "wording/activity.h"

namespace mpiwhy {
namespace {

bool is_changing_environment(const Thread& thread) {
  constexpr std::array kChangers = {"setenv", "putenv", "unsetenv", "clearenv", "add_to_environ"};
  return any_of(thread.frames, [&](const Frame& frame) {
    return any_of(kChangers,
                  [&](const char* each) { return frame.function.value_or("").ends_with(each); });
  });
}

// A null name is the caller's own fault. Under --heap, it is known who damaged the block.
bool faulted_in_getenv(const Snapshot& process) {
  const auto frames = process.crash_frames();
  const auto is = [&](std::size_t index, std::string_view name) {
    return index < frames.size() && has_words(frames[index].function.value_or(""), name) &&
           is_library_of(Component::kLibc, frames[index].module.value_or(""));
  };
  return (is(0, "getenv") || (is(0, "strncmp") && is(1, "getenv"))) &&
         !process.crash->address->is_null() && !process.was_stopped_for_misuse();
}

constexpr const char* kSetBeforeThreads =
    "Call setenv and putenv before any thread starts, and so before MPI_Init; or set the "
    "variables in the job script. Python's os.environ calls them too.";

}  // namespace

std::optional<Finding> race_with_setenv(const Snapshot& process) {
  const Thread* changer =
      faulted_in_getenv(process) ? find_first(process.threads, is_changing_environment) : nullptr;
  if (changer == nullptr) return std::nullopt;
  Finding finding{Certainty::kLikely,
                  Severity::kCause,
                  "getenv() raced with another thread, which is changing the environment",
                  {access_evidence(process)},
                  {kSetBeforeThreads}};
  in_place_to_check(process, finding.evidence);
  finding.evidence.push_back(fmt::format("thread {} is inside such a call, and {}", changer->tid,
                                         activity(process, *changer)));
  finding.evidence.emplace_back(
      "getenv takes no lock, and setenv frees the array that it walks, up to glibc 2.40");
  return finding;
}

std::optional<Finding> damaged_environment(const Snapshot& process) {
  if (!faulted_in_getenv(process)) return std::nullopt;
  Finding finding{
      Certainty::kLikely,
      Severity::kCause,
      "getenv() followed a bad pointer: an entry of the environment, or the name it was given",
      {access_evidence(process)},
      {"A string that is given to putenv must stay valid: no local array, and no freed block.",
       "An overrun may have damaged the environment: it lies above main's frame, or on the heap "
       "after setenv. Build with -fsanitize=address, or use mpiwhy run --heap."}};
  in_place_to_check(process, finding.evidence);
  finding.evidence.emplace_back(
      "no thread is in setenv or putenv now, so what spoiled it is unknown");
  if (process.threads.size() > 1) finding.fix.insert(finding.fix.begin(), kSetBeforeThreads);
  return finding;
}

}  // namespace mpiwhy
