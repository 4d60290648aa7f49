#include "cli/run_and_check.h"

#include <cstdio>
#include <functional>

#include "base/containers.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/outputs.h"
#include "diagnose/diagnose.h"
#include "job/check/check.h"
#include "job/run/run_job.h"
#include "report/report.h"

namespace mpiwhy {
namespace {

// The command for a second run may follow the line of commands, and stays last.
void add_after_commands(std::string& report, const std::string& line) {
  const std::size_t end = report.find('\n', report.rfind("More:"));
  report.insert(end == std::string::npos ? report.size() : end + 1, line);
}

std::string node_report(Job job) {
  for (Snapshot& process : job.processes) process.from_file = true;
  return job.processes.empty() ? "" : "\nmpiwhy:\n" + render_why(diagnose(std::move(job)), {});
}

// A leak that `--heap` finds at the end is worth a report too.
bool has_cause(Job job) {
  return any_of(diagnose(std::move(job)).findings, [](const Finding& each) {
    return each.is_cause() || each.subject == Subject::kLeak;
  });
}

bool says_why(Job job) {
  return any_of(diagnose(std::move(job)).findings, [](const Finding& each) {
    return each.is_cause() && each.subject != Subject::kEndedRank;
  });
}

// A run may have several reports: one for each failed job of a script, or each hang with
// --keep-going.
class Reports {
 public:
  Reports(const Request& request, const TextStyle& style)
      : request_(request), style_(request.output ? TextStyle() : style) {}

  void deliver(const std::string& headline, std::optional<Job> job) {
    std::string text = headline.empty() ? "" : fmt::format("mpiwhy: {}\n", headline);
    if (job) text += report(*job, headline.empty());
    std::fputs(("\n" + text).c_str(), stderr);
  }

 private:
  // Text reports are appended to one file. JSON, HTML and snapshots get a new file each.
  Request next_request() {
    Request request = request_;
    if (count_++ == 0) return request;
    for (std::optional<std::string>* path : {&request.save, &request.html, &request.output}) {
      if (*path && (path != &request.output || request.json)) *path = next_free_name(**path);
    }
    return request;
  }

  // Returns what is to be printed.
  std::string report(Job job, bool is_failure) {
    Request request = next_request();
    for (Snapshot& process : job.processes) {
      if (process.may_need_rerun()) process.launch = request.operands;
    }
    const bool was_read = any_of(job.processes, &Snapshot::was_read);
    const bool loses_values =
        any_of(job.processes, &Snapshot::values) && !request.collect.inspect.values.keeps_all;
    if (!request.save && !request.no_save && !job.processes.empty())
      request.save = create_private_snapshot();
    Reply reply = reply_to(request, std::move(job), style_);
    std::string text = reply.output;
    const std::string saved = request.save && reply.errors.empty() ? printable(*request.save) : "";
    if (!saved.empty() && (request.json || request.output))
      reply.errors = fmt::format("mpiwhy: The job is saved in {}.\n", saved);
    if (!request.json && was_read) {
      add_after_commands(
          text, saved.empty()
                    ? "These commands need a saved job: mpiwhy run --save FILE -- ...\n"
                    : fmt::format(
                          "Run these commands on the file {}.\n{}", saved,
                          loses_values
                              ? "It holds no variables: mpiwhy run --with-values would keep them.\n"
                              : ""));
    } else if (!request.json && !saved.empty()) {
      text += fmt::format("This is saved in {}.\n", saved);
    }
    if (!request.output) {
      const char* start = is_failure ? "mpiwhy: The job has failed.\n\n" : "\n";
      return reply.errors + (request.json ? "" : start) + text;
    }
    try {
      replace_file(*request.output, written_ + text);
    } catch (const Error& error) {
      return reply.errors + printable(fmt::format("mpiwhy: {} {}", *request.output, error.what())) +
             "\n" + text;
    }
    if (!request.json && !is_special_file(*request.output)) written_ += text + "\n";
    return reply.errors + printable(fmt::format("mpiwhy: The report is in {}.", *request.output)) +
           "\n";
  }

  const Request& request_;
  TextStyle style_;
  int count_ = 0;
  std::string written_;  // to the --output file so far
};

}  // namespace

Reply run_launch_line(const Request& request, const TextStyle& style) {
  check_outputs_are_writable(request);  // Finding out after the job has failed is too late.
  rename_old_outputs(request);
  Reports reports(request, style);
  const Reporting reporting{request.collect, node_report,
                            std::bind_front(&Reports::deliver, &reports), has_cause, says_why};
  return {run_job({request.operands, Seconds(request.hang_after.value_or(0)), request.record,
                   request.keep_going, request.heap_mode},
                  reporting)};
}

Reply run_node_monitor(const std::string& run) {
  monitor_node(RunSettings::decode(run), node_report);
  return {};
}

Reply check_program(const Request& request, const TextStyle& style) {
  Job job;
  bool would_start = false;
  try {
    CheckResult found = check_loading(request.operands, request.with, request.collect.inspect);
    would_start = found.would_start;
    job.unread = found.process.unread;
    job.processes.push_back(std::move(found.process));
  } catch (const Error& error) {
    job.unread.push_back({request.operands.front(), error.what()});
  }
  Reply reply = reply_to(request, std::move(job), style);
  if (reply.status == kNoCause && !would_start) reply.status = kFailed;
  return reply;
}

}  // namespace mpiwhy
