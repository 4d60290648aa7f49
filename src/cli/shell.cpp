#include "cli/shell.h"

#include <elf.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/progress_line.h"
#include "cli/run_and_check.h"
#include "cli/start_debugger.h"
#include "job/remote/node_collector.h"
#include "preload/hold/protocol.h"

namespace mpiwhy {
namespace {

TextStyle style_of_terminal(int stream = STDOUT_FILENO) {
  winsize size{};
  if (ioctl(stream, TIOCGWINSZ, &size) != 0) return {};
  return {colour_is_allowed(), size.ws_col, false};
}

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// A word that names no file may have been meant for something else.
void check_operand(const std::string& word) {
  if (exists(word)) return;
  if (word.starts_with("0x") && parse_literal(word))
    throw Error("in the shell, give an address as --address {}", word);
  for (const Command& command : commands()) {
    if (!command.works_in(FrontEnd::kShell)) continue;
    if (word == command.name) throw Error("'{}' must be the first word, and the only view", word);
    constexpr std::size_t kMinPrefix = 3;
    if (word.size() >= kMinPrefix &&
        (command.name.starts_with(word) || word == fmt::format("{}s", command.name)))
      throw Error("there is no view or file '{}': did you mean '{}'?", word, command.name);
  }
}

bool is_program(const std::string& path) {
  try {
    Elf64_Ehdr head{};
    read_at(open_regular_file(path).descriptor.get(), 0, buffer_of(head));
    return std::memcmp(head.e_ident, ELFMAG, SELFMAG) == 0 &&
           (head.e_type == ET_EXEC || head.e_type == ET_DYN);
  } catch (const Error&) {
    return false;
  }
}

// As in "gdb ./app core".
void take_programs_as_files(Request& request) {
  auto& operands = request.operands;
  if (operands.size() < 2) return;
  const auto programs =
      std::stable_partition(operands.begin(), operands.end(), std::not_fn(is_program));
  if (programs == operands.begin()) return;
  request.collect.files.insert(request.collect.files.end(), programs, operands.end());
  operands.erase(programs, operands.end());
}

void check_targets(const Request& request) {
  for (const std::string& operand : request.operands) check_operand(operand);
  if (request.command->render == nullptr)
    throw Error("'{}' must be the first word", request.command->name);
  const bool has_launcher = !request.remote.launchers.empty();
  const int targets = request.pid.has_value() + request.job.has_value() + !request.operands.empty();
  if (targets == 0 && !has_launcher)
    throw Error("name a core file, a folder of cores, a log, a snapshot, -p PID or --job ID");
  if (targets > 1) throw Error("give either -p PID, --job ID or files, not both");
  if (has_launcher && (request.only || !request.operands.empty()))
    throw Error("--launcher is for a whole live job");
  if (request.only && !request.pid) throw Error("--only goes with -p PID");
  if (request.pid && *request.pid <= 0) throw Error("{} is not a process id", *request.pid);
}

Job collect(const Request& request) {
  ProgressLine line;
  CollectOptions options = request.collect;
  options.progress = [&](auto things, auto done, auto total) { line.show(things, done, total); };
  // Never destroyed: the kernel unmaps the files faster when we exit.
  static Collector& collector = *new Collector(options);
  if (request.pid && request.only) {
    collector.add_process(*request.pid);
  } else if (request.pid) {
    collector.add_job(*request.pid);
    add_other_nodes(collector, *request.pid, request.remote);
    collector.add_named(*request.pid);
  } else if (request.job) {
    add_scheduled_job(collector, *request.job, request.remote);
  } else if (request.operands.empty()) {
    add_jobs_behind_launchers(collector, request.remote);
  }
  for (const std::string& path : request.operands) {
    if (parse_number(path) && !exists(path)) {
      collector.note_unread(
          {path, fmt::format("is no file: for a process, write -p {0}; for a Slurm job, --job {0}",
                             path)});
    } else {
      collector.add_path(path);
    }
  }
  return collector.finish();
}

Reply run_view(Request request) {
  check_targets(request);
  take_programs_as_files(request);
  if (request.address) {
    const auto address = parse_literal(*request.address);
    if (!address)
      throw Error("--address {} is not a number; write it like 0x55d0c3a41f00", *request.address);
    request.collect.inspect.address = Address(*address);
  }
  Job job = collect(request);
  // Never destroyed: freeing a large job would only delay its report.
  static const Reply& reply = *new Reply(reply_to(request, std::move(job), style_of_terminal()));
  return reply;
}

}  // namespace

Reply run_in_shell(const std::vector<std::string>& words) {
  if (words.empty()) return {kFailed, "", help_text(FrontEnd::kShell)};
  if (words.front() == "gdb" || words.front() == "lldb") {
    return {kFailed, "",
            fmt::format("mpiwhy: {}\n",
                        start_debugger(words.front(), {words.begin() + 1, words.end()}))};
  }
  try {
    if (words.size() == 2 && words[0] == preload::kMonitorOption) return run_node_monitor(words[1]);
    if (words.size() == 2 && words[0] == kCollectorOption) {
      serve_as_collector(NodeRequest::decode(words[1]));
      return {};
    }
    Request request = parse_request(words, FrontEnd::kShell);
    if (request.answer) return {kNoCause, *request.answer, ""};
    if (request.command->name == "run")
      return run_launch_line(request, style_of_terminal(STDERR_FILENO));
    if (request.command->name == "check") return check_program(request, style_of_terminal());
    return run_view(std::move(request));
  } catch (const Error& error) {
    return usage_error(error.what());
  }
}

}  // namespace mpiwhy
