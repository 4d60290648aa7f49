#include "cli/reply.h"

#include <cstdlib>

#include "base/text.h"
#include "diagnose/diagnose.h"
#include "report/report.h"

namespace mpiwhy {

Reply reply_to(const Request& request, Job job, TextStyle style) {
  diagnose(job);
  style.all = request.all;
  Reply reply;
  reply.status = job.processes.empty() ? kFailed : job.has_cause() ? kCauseFound : kNoCause;
  if (request.json) {
    reply.output = render_json(job, request.command->name == "alloc");
  } else if (!job.processes.empty()) {
    reply.output = request.command->render(job, style);
  }
  if (job.processes.empty()) {
    for (const Unread& each : job.unread) {
      reply.errors += printable(fmt::format("mpiwhy: {} {}", each.source, each.reason)) + "\n";
    }
  }
  return reply;
}

Reply usage_error(std::string_view problem) {
  return {kFailed, "", fmt::format("mpiwhy: {}\nFor the usage: mpiwhy help\n", printable(problem))};
}

bool colour_is_allowed() {
  const char* no_colour = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return (no_colour == nullptr || *no_colour == '\0') && terminal != nullptr &&
         std::string_view(terminal) != "dumb";
}

}  // namespace mpiwhy
