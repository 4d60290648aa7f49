// bad-address, for a crash in getenv: the environment was changed under it.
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

// A bad name faults in strlen, or at null, before the environment is looked at.
bool faulted_in_getenv(const Snapshot& process) {
  const auto frames = process.crash_frames();
  const auto is = [&](std::size_t index, std::string_view name) {
    return index < frames.size() && has_words(frames[index].function.value_or(""), name) &&
           is_library_of(Component::kLibc, frames[index].module.value_or(""));
  };
  return is(0, "getenv") || (is(0, "strncmp") && is(1, "getenv"));
}

}  // namespace

std::optional<Finding> changed_environment(const Snapshot& process) {
  if (!faulted_in_getenv(process) || process.crash->address->is_null()) return std::nullopt;
  // Under --heap, it is known who freed the block or wrote over it.
  if (process.was_stopped_for_misuse()) return std::nullopt;
  Finding finding{Certainty::kLikely,
                  Severity::kCause,
                  "getenv() met an entry of the environment that is no longer valid: setenv or "
                  "putenv has changed it",
                  {access_evidence(process)}};
  in_place_to_check(process, finding.evidence);
  if (const Thread* changer = find_first(process.threads, is_changing_environment)) {
    finding.summary = "getenv() raced with another thread, which is changing the environment";
    finding.evidence.push_back(fmt::format("thread {} is inside such a call, and {}", changer->tid,
                                           activity(process, *changer)));
  }
  finding.evidence.emplace_back(
      "getenv takes no lock, and setenv frees the array that it walks, up to glibc 2.40");
  finding.fix = {
      "Call setenv and putenv before any thread starts, and so before MPI_Init; or set the "
      "variables in the job script. Python's os.environ calls them too.",
      "A string that is given to putenv must stay valid: no local array, and no freed block."};
  return finding;
}

}  // namespace mpiwhy
