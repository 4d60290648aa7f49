#include "diagnose/crash/fault_evidence.h"

#include "base/containers.h"
#include "base/text.h"
#include "wording/activity.h"
#include "wording/places.h"

namespace mpiwhy {

std::string access_evidence(const Snapshot& process) {
  const Crash& crash = *process.crash;
  const std::string_view verb = !crash.access                     ? "touched"
                                : *crash.access == Access::kRead  ? "read"
                                : *crash.access == Access::kWrite ? "wrote to"
                                                                  : "jumped to";
  const bool jumped =
      crash.access == Access::kExecute &&
      (crash.frame.pc == crash.address || (process.was_read() && !crash.frame.module));
  const Frame* frame = jumped ? nullptr : process.faulting_frame();
  return fmt::format("{} {} {}", frame != nullptr ? describe(*frame) : "the program", verb,
                     *crash.address);
}

std::string in_place_to_check(const Snapshot& process, std::vector<std::string>& evidence) {
  const Frame* fault = process.faulting_frame();
  const Frame* own = process.responsible_frame();
  if (own == nullptr)
    return fault != nullptr && process.was_read() ? " in " + describe(*fault) : "";
  if (const Operation* call = process.crashed_call()) {
    evidence.push_back(
        fmt::format("that is inside {}, called by {}", describe(*call), place_of_failure(process)));
    return fmt::format(" in the call of {} in {}", call->name, describe(*own));
  }
  const auto [user, callee] = process.library_call(*process.crashed_thread(), *own);
  if (fault != nullptr && own->depth != fault->depth)
    evidence.push_back("that was called by " + describe(*own));
  if (user != nullptr) {
    const std::string call = name_of_call(process, *user, *callee);
    evidence.push_back(fmt::format("that is under {}, called by {}", call, describe(*user)));
    return fmt::format(" in the call of {} in {}", call, describe(*user));
  }
  return " in " + describe(*own);
}

bool has_crash_frame_in(Component component, const Snapshot& process) {
  return any_of(process.crash_frames(), [&](const Frame& each) {
    return (each.module && is_library_of(component, *each.module)) ||
           (each.function && !each.is_python && is_function_of(component, *each.function));
  });
}

std::string quoted_from_log(std::string_view line) {
  const std::vector<std::string_view> words = split(line, " \t");
  return fmt::format("the log says \"{}\"", join({words.begin(), words.end()}, " "));
}

}  // namespace mpiwhy
