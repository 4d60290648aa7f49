#include "cli/launching.h"

#include <cstdio>

#include "base/text.h"
#include "cli/outputs.h"
#include "collect/forecast.h"
#include "diagnose/diagnose.h"
#include "report/report.h"
#include "run/front.h"

namespace mpiwhy {
namespace {

std::string node_report(Job job) {
  for (Snapshot& process : job.processes) process.from_file = true;
  diagnose(job);
  return job.processes.empty() ? "" : "\nmpiwhy:\n" + render_why(job, {});
}

bool has_cause(Job job) {
  diagnose(job);
  return job.has_cause();
}

void deliver(const Request& request, TextStyle style, const std::string& occasion,
             std::optional<Job> job) {
  std::string text = occasion.empty() ? "" : fmt::format("mpiwhy: {}\n", occasion);
  if (job) {
    if (request.output) style = {};
    const Reply reply = reply_to(request, *job, style);
    text += reply.errors;
    std::string report = reply.output;
    if (!request.json) {
      report += request.save
                    ? printable(fmt::format("Give those the file {}.", *request.save)) + "\n"
                    : "Those need the job saved: mpiwhy run --save FILE -- ...\n";
    }
    try {
      if (request.output) {
        replace_file(*request.output, report);
        report = printable(fmt::format("mpiwhy: The report is in {}.", *request.output)) + "\n";
      } else if (!request.json) {
        report = (occasion.empty() ? "mpiwhy: The job has failed.\n\n" : "\n") + report;
      }
    } catch (const Error& error) {
      text += printable(fmt::format("mpiwhy: {} {}", *request.output, error.what())) + "\n";
    }
    text += report;
  }
  std::fputs(("\n" + text).c_str(), stderr);
}

}  // namespace

Reply run_launch_line(const Request& request, const TextStyle& style) {
  check_outputs_are_writable(request);  // When the job has failed, it is too late.
  const Reporting reporting{request.collect, node_report,
                            [&](const std::string& occasion, std::optional<Job> job) {
                              deliver(request, style, occasion, std::move(job));
                            },
                            has_cause};
  return {run_job({request.operands, Seconds(request.hang_after.value_or(0)), request.record},
                  reporting)};
}

Reply run_node_watcher(const std::string& run) {
  watch_node(RunSettings::decode(run), node_report);
  return {};
}

Reply check_program(const Request& request, const TextStyle& style) {
  Job job;
  bool would_start = false;
  try {
    Forecast found = forecast(request.operands, request.with, request.collect.inspect);
    would_start = found.would_start;
    job.unread = found.process.unread;
    job.processes.push_back(std::move(found.process));
  } catch (const Error& error) {
    job.unread.push_back({request.operands.front(), error.what()});
  }
  Reply reply = reply_to(request, job, style);
  if (reply.status == kNoCause && !would_start) reply.status = kFailed;
  return reply;
}

}  // namespace mpiwhy
