#include "cli/saved_values.h"

#include "base/containers.h"
#include "base/text.h"
#include "wording/values.h"

namespace mpiwhy {
namespace {

Printed find_saved(const Snapshot& process, const std::string& expression) {
  const auto unknown = [&](const char* reason) {
    return Printed{{expression, Variable::Kind::kUnknown, reason}};
  };
  if (!process.was_read()) return unknown("a log holds no variables");
  if (!process.values) {
    return unknown(
        process.from_file
            ? "the snapshot holds no variables: save it with --with-values, from a build with -g"
            : "its variables could not be read");
  }
  for (const FrameValues& frame : process.values->frames) {
    if (const Variable* variable = find_first(
            frame.variables, [&](const Variable& each) { return each.name == expression; }))
      return {*variable, fmt::format("{} ({})", frame.function, place_of(frame))};
  }
  return unknown("the snapshot holds only local variables, and what the lines nearby name");
}

}  // namespace

Job without_values(Job job) {
  for (Snapshot& process : job.processes) process.values.reset();
  return job;
}

void choose_printed(Job& job, const std::optional<std::string>& expression) {
  for (Snapshot& process : job.processes) {
    const Boxed<Values>& values = process.values;
    const bool has_some = values && values->printed;
    if (has_some && !expression) process.values->printed.reset();
    if (!expression ||
        (has_some && (!process.from_file || values->printed->variable.name == *expression)))
      continue;
    Printed saved = find_saved(process, *expression);
    (process.values ? *process.values : process.values.emplace()).printed = std::move(saved);
  }
}

}  // namespace mpiwhy
