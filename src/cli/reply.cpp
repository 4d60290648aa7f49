#include "cli/reply.h"

#include <fmt/chrono.h>

#include <cstdlib>
#include <ctime>

#include "base/containers.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/saved_values.h"
#include "diagnose/diagnose.h"
#include "report/html/html.h"
#include "report/report.h"
#include "report/text/text.h"
#include "store/snapshot_file.h"

namespace mpiwhy {
namespace {

std::string unread_lines(const Job& job, const TextStyle& style) {
  // Beside a verdict, which must stay short, only one source is listed.
  const std::size_t most = job.processes.empty() ? 16 : 1;
  const std::size_t shown = style.all ? job.unread.size() : std::min(job.unread.size(), most);
  Document document;
  for (const Unread& each : std::span(job.unread).first(shown))
    document.write(0, fmt::format("mpiwhy: {} {}", each.source, each.reason));
  if (shown < job.unread.size())
    document.write(0,
                   fmt::format("mpiwhy: and {} more; --all lists them", job.unread.size() - shown));
  return print_text(document, {false, style.width});
}

}  // namespace

Reply reply_to(const Request& request, Job read, TextStyle style) {
  Reply reply;
  const auto write = [&](const std::optional<std::string>& path, const auto& job, auto render) {
    try {
      if (path && !job.processes.empty()) replace_file(*path, render(job));
    } catch (const Error& error) {
      reply.errors += printable(fmt::format("mpiwhy: {} {}", *path, error.what())) + "\n";
    }
  };
  const InspectOptions& options = request.collect.inspect;
  const bool hides_values =
      (request.save || request.html) && !options.values.keeps_all &&
      (options.values.expression || any_of(read.processes, &Snapshot::values));
  const std::optional<Job> to_send =
      hides_values ? std::optional(without_values(read)) : std::nullopt;
  write(request.save, to_send ? *to_send : read, encode_job);
  choose_printed(read, options.values.expression);
  reply.diagnosis = std::make_shared<const Diagnosis>(
      options.values_only ? Diagnosis{std::move(read)} : diagnose(std::move(read)));
  const Diagnosis& job = *reply.diagnosis;

  write(request.html, job, [&](const Diagnosis& each) {
    const PageOrigin origin{fmt::format("{:%F %R} UTC", fmt::gmtime(std::time(nullptr))),
                            MPIWHY_VERSION};
    return to_send ? render_html(diagnose(*to_send), origin) : render_html(each, origin);
  });
  style.all = request.all;
  const bool has_found = request.command->name == "check" ? !job.findings.empty() : job.has_cause();
  reply.status = job.processes.empty() || !reply.errors.empty() ? kFailed
                 : has_found                                    ? kCauseFound
                                                                : kNoCause;
  if (request.json) {
    reply.output =
        render_json(job, request.command->name == "alloc", request.command->name == "heap");
  } else if (!job.processes.empty()) {
    const bool is_check = job.processes.front().is_check;
    auto* render = request.command->render != nullptr ? request.command->render : render_why;
    reply.output = (is_check && render == render_why ? render_check : render)(job, style);
  }
  // The other views list these themselves.
  if (job.processes.empty() || (request.command->name == "verdict" && !request.json))
    reply.errors += unread_lines(job, style);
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
