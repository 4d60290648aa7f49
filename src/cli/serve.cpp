#include "cli/serve.h"

#include "base/channel.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/reply.h"
#include "target/core_file.h"
#include "target/debugger_process.h"

namespace mpiwhy {
namespace {

// What the debugger holds.
struct Debuggee {
  std::optional<std::string> core;
  std::optional<int> pid;
  std::vector<ThreadState> threads;
  std::vector<std::string> files;
  std::optional<FrameSelection> selection;
  std::vector<std::string> watched_calls;
};

// "TID NUMBER PC SP INLINED_INSIDE"
std::optional<FrameSelection> parse_selection(std::string_view payload) {
  std::vector<std::uint64_t> numbers;
  for (const std::string_view field : split(payload, " "))
    numbers.push_back(parse_number(field).value_or(0));
  if (numbers.size() < 5) return std::nullopt;
  return FrameSelection{static_cast<int>(numbers[0]), static_cast<int>(numbers[1]),
                        Address(numbers[2]), Address(numbers[3]), numbers[4]};
}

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

  void add_debuggee(Collector& collector, Debuggee& debuggee) {
    collector.add(fmt::format("pid {}", *debuggee.pid), [&] {
      return open_debugger_process(channel_, *debuggee.pid, std::move(debuggee.threads));
    });
  }

  Reply start_watching(const CollectOptions& options) {
    Debuggee debuggee = ask_for_debuggee();
    if (debuggee.core) throw Error("a core makes no calls: --watch needs a program that is to run");
    std::string text =
        "CUDA calls are watched from now on. Run or continue, then give: mpiwhy cuda\n";
    std::string start;
    if (debuggee.pid && debuggee.watched_calls.empty()) {
      Collector collector(options);
      add_debuggee(collector, debuggee);
      const Job job = collector.finish();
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
    Debuggee debuggee = ask_for_debuggee();
    CollectOptions& options = request.collect;
    options.files.insert(options.files.end(), debuggee.files.begin(), debuggee.files.end());
    options.inspect.selection = debuggee.selection;
    if (!debuggee.core) options.inspect.cuda.watched_calls = std::move(debuggee.watched_calls);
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

    Collector collector(options);
    const bool reads_whole_job = request.command->reads_whole_job && !request.only;
    if (debuggee.core) {
      // The debugger would give a file's bytes for the pages that the core lacks.
      collector.add(*debuggee.core, [&] { return open_core(*debuggee.core, *debuggee.core); });
      if (reads_whole_job) collector.add_siblings_of_core(*debuggee.core);
    } else if (debuggee.pid) {
      add_debuggee(collector, debuggee);
      if (reads_whole_job) {
        collector.add_siblings_of_process(*debuggee.pid);
        add_other_nodes(collector, *debuggee.pid, request.remote);
      }
    } else {
      collector.note_unread(
          {"the debugger", "has no process and no core: run the program, attach, or open a core"});
    }
    return reply_to(request, collector.finish(), style);
  }

  Debuggee ask_for_debuggee() {
    Debuggee debuggee;
    channel_.send("describe");
    for (auto message = channel_.receive(); message && message->verb != "done";
         message = channel_.receive()) {
      const auto& [verb, payload] = *message;
      if (verb == "core") debuggee.core = payload;
      if (verb == "pid") debuggee.pid = parse_int(payload);
      if (verb == "thread") debuggee.threads.push_back(parse_thread_message(payload));
      if (verb == "file") debuggee.files.push_back(payload);
      if (verb == "frame") debuggee.selection = parse_selection(payload);
      if (verb == "watched") {
        for (const std::string_view line : split(payload, "\n"))
          debuggee.watched_calls.emplace_back(line);
      }
      if (verb == "error") throw Error("{}", payload);
    }
    return debuggee;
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
