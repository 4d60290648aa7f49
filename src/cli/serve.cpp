#include "cli/serve.h"

#include "base/channel.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/debuggee.h"
#include "cli/navigation.h"
#include "cli/reply.h"

namespace mpiwhy {
namespace {

std::string on_one_line(std::string_view text) {
  const auto words = split(text, " \t\n");
  return join({words.begin(), words.end()}, " ");
}

// Both debuggers would carry out an assignment.
bool has_side_effect(std::string expression) {
  for (const std::string_view harmless : {"<<", ">>", "==", "!=", "<=", ">="}) {
    for (std::size_t at = 0; (at = expression.find(harmless)) != std::string::npos;)
      expression[at] = expression[at + 1] = ' ';
  }
  return expression.find('=') != std::string::npos || expression.find("++") != std::string::npos ||
         expression.find("--") != std::string::npos;
}

class DebuggerSession {
 public:
  explicit DebuggerSession(int socket) : channel_(socket) {}

  bool run() {
    std::vector<std::string> words;
    TextStyle style;
    while (const auto message = channel_.receive()) {
      if (message->verb == "word") words.push_back(message->payload);
      if (message->verb == "colour") style.colour = colour_is_allowed();
      if (message->verb == "width") style.width = parse_number(message->payload).value_or(0);
      if (message->verb == "list") return finish(list_commands());
      if (message->verb == "ranks") return finish(list_ranks(channel_));
      if (message->verb == "run") return finish(run_command(words, style));
    }
    return false;
  }

 private:
  bool finish(const Reply& reply) const {
    return channel_.send("output", reply.output) && channel_.send("errors", reply.errors) &&
           channel_.send("exit", std::to_string(reply.status));
  }

  Reply list_commands() const {
    for (const Command& command : commands()) {
      if (command.works_in(FrontEnd::kDebugger))
        channel_.send("command", fmt::format("{} {}", command.name, command.summary));
    }
    return {kNoCause, help_text(FrontEnd::kDebugger), ""};
  }

  Reply run_command(const std::vector<std::string>& words, const TextStyle& style) {
    try {
      Request request = parse_request(words, FrontEnd::kDebugger);
      if (request.answer) return {kNoCause, *request.answer, ""};
      if (request.command->name == "set") return change_setting(request.operands);
      if (request.command->name == "frame") return go_to_blamed_frame(channel_, request);
      if (request.command->name == "rank" && !request.operands.empty())
        return go_to_rank(channel_, request);
      // Without a number, that word is short for `ranks`.
      if (request.command->name == "rank") request.command = &command_named("ranks");
      if (request.watch) return start_watching(request.collect);
      if (request.stop_watching) {
        channel_.send("unwatch");
        return {kNoCause, "CUDA calls are no longer watched.\n", ""};
      }
      return run_view(std::move(request), style);
    } catch (const Error& error) {
      return usage_error(error.what());
    }
  }

  Reply change_setting(const std::vector<std::string>& words) const {
    const std::string setting = join(words, " ");
    if (setting != "verdict on" && setting != "verdict off")
      throw Error("write 'set verdict on' or 'set verdict off'");
    channel_.send("set", setting);
    return {};
  }

  Reply start_watching(const CollectOptions& options) {
    const Debuggee debuggee(channel_);
    if (debuggee.core) throw Error("a core makes no calls: --watch needs a program that is to run");
    std::string text =
        "CUDA calls are watched from now on. Run or continue, then give: mpiwhy cuda\n";
    std::string start;
    if (debuggee.pid && debuggee.watched_calls.empty()) {
      const Job job = debuggee.read(options, Extent::kProcess);
      if (job.processes.empty()) throw Error("pid {} {}", *debuggee.pid, job.unread.at(0).reason);
      const Snapshot& process = job.processes.front();
      start = watch_start_line(process);
      if (process.cuda && process.cuda->is_initialized)
        text += "CUDA is initialized already, so who made the earlier contexts stays unknown.\n";
    }
    channel_.send("watch", join(functions_to_watch(), "\n"));
    const auto answer = channel_.receive();
    if (!answer || answer->verb != "done")
      throw Error("{}", answer ? answer->payload : "the debugger stopped answering");
    if (!start.empty()) channel_.send("keep", start);
    return {kNoCause, text, ""};
  }

  Reply run_view(Request request, const TextStyle& style) {
    if (!request.operands.empty()) {
      if (request.command->name != "alloc")
        throw Error("there is no command '{}'", request.operands.front());
      if (request.address) throw Error("give the address once");
      request.address = join(request.operands, " ");
    }
    const Debuggee debuggee(channel_);
    CollectOptions& options = request.collect;
    options.inspect.selection = debuggee.selection;
    if (!debuggee.core) options.inspect.cuda.watched_calls = debuggee.watched_calls;
    if (debuggee.core && options.inspect.cuda.query)
      throw Error("a core can answer no call: --query needs a live process");
    if (request.address && (debuggee.core || debuggee.pid)) {
      const Known<Address> address = evaluate(*request.address);
      if (!address)
        return {kFailed, "",
                printable(fmt::format("mpiwhy: '{}' gives no address: {}", *request.address,
                                      address.reason())) +
                    "\n"};
      options.inspect.address = *address;
    }

    const Extent extent =
        request.command->reads_whole_job && !request.only ? Extent::kJob : Extent::kProcess;
    return reply_to(request, debuggee.read(options, extent, request.remote), style);
  }

  Known<Address> evaluate(const std::string& expression) {
    if (const auto literal = parse_literal(expression)) return Address(*literal);
    if (has_side_effect(expression)) return Unknown{"it would change the program"};
    channel_.send("evaluate", expression);
    const auto answer = channel_.receive();
    const auto value =
        answer && answer->verb == "value" ? parse_number(answer->payload) : std::nullopt;
    if (value) return Address(*value);
    return Unknown{answer ? on_one_line(answer->payload) : "the debugger stopped answering"};
  }

  Channel channel_;
};

}  // namespace

bool serve(int socket) { return DebuggerSession(socket).run(); }

}  // namespace mpiwhy
