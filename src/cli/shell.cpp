#include "cli/shell.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "cli/launching.h"
#include "cli/start_debugger.h"
#include "watch/protocol.h"

namespace mpiwhy {
namespace {

TextStyle style_of_terminal(int stream = STDOUT_FILENO) {
  winsize size{};
  if (ioctl(stream, TIOCGWINSZ, &size) != 0) return {};
  return {colour_is_allowed(), size.ws_col, false};
}

void check_targets(const Request& request) {
  if (request.command->render == nullptr)
    throw Error("'{}' must be the first word", request.command->name);
  if (!request.pid && request.operands.empty())
    throw Error("name a core file, a folder of cores, a log, a snapshot, or -p PID");
  if (request.pid && !request.operands.empty())
    throw Error("give either -p PID or files, not both");
  if (request.only && !request.pid) throw Error("--only goes with -p PID");
  if (request.pid && *request.pid <= 0) throw Error("{} is not a process id", *request.pid);
  for (const std::string& operand : request.operands) {
    if (operand.starts_with("0x") && parse_literal(operand) && access(operand.c_str(), F_OK) != 0) {
      throw Error("in the shell, give an address as --address {}", operand);
    }
  }
}

Reply run_view(Request request) {
  check_targets(request);
  if (request.address) {
    const auto address = parse_literal(*request.address);
    if (!address)
      throw Error("--address {} is not a number; write it like 0x55d0c3a41f00", *request.address);
    request.collect.inspect.address = Address(*address);
  }
  Collector collector(request.collect);
  if (request.pid && request.only) collector.add_process(*request.pid);
  if (request.pid && !request.only) collector.add_job(*request.pid);
  for (const std::string& path : request.operands) collector.add_path(path);
  return reply_to(request, collector.finish(), style_of_terminal());
}

}  // namespace

Reply run_in_shell(const std::vector<std::string>& words) {
  if (words.empty()) return {kFailed, "", help_text(Front::kShell)};
  if (words.front() == "gdb" || words.front() == "lldb") {
    return {kFailed, "",
            fmt::format("mpiwhy: {}\n",
                        start_debugger(words.front(), {words.begin() + 1, words.end()}))};
  }
  try {
    if (words.size() == 2 && words[0] == watch::kWatcherOption) return run_node_watcher(words[1]);
    Request request = parse_request(words, Front::kShell);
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
