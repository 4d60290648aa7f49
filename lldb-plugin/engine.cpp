#include "engine.h"

#include <dlfcn.h>
#include <lldb/API/SBCommandInterpreter.h>
#include <unistd.h>

#include <filesystem>

#include "base/child.h"
#include "base/text.h"
#include "debuggee.h"

namespace mpiwhy {
namespace {

// The plugin lies in PREFIX/lib. Its path may be relative, so this must first run when it is
// loaded.
const std::string& engine_path() {
  static const std::string path = [] {
    Dl_info plugin{};
    dladdr(reinterpret_cast<void*>(&engine_path), &plugin);
    return std::filesystem::canonical(plugin.dli_fname).parent_path().parent_path() / "bin/mpiwhy";
  }();
  return path;
}

// A rank's debugger inherits the rank's preloads, which the engine must not load.
std::vector<std::string> engine_environment() {
  std::vector<std::string> environment;
  for (char** each = environ; *each != nullptr; ++each) {
    const std::string_view entry = *each;
    if (!entry.starts_with("LD_PRELOAD=") && !entry.starts_with("LD_AUDIT="))
      environment.emplace_back(entry);
  }
  return environment;
}

void handle(const Message& message, Channel& channel, lldb::SBDebugger& debugger, State& state,
            EngineReply& reply) {
  Debuggee debuggee(debugger);
  Watch& watch = state.watch;
  const auto& [verb, payload] = message;
  const auto answer = [&](const Message& each) { channel.send(each.verb, each.payload); };
  if (verb == "read") {
    const auto fields = split(payload, " ");
    channel.send("data", debuggee.read(parse_number(fields.at(0)).value(),
                                       parse_number(fields.at(1)).value()));
  } else if (verb == "describe") {
    for (const Message& each : debuggee.describe()) answer(each);
    channel.send("watched", watch.lines_of(debuggee.target().GetProcess()));
    channel.send("done");
  } else if (verb == "evaluate") {
    answer(debuggee.evaluate(payload));
  } else if (verb == "call") {
    answer(debuggee.call(payload));
  } else if (verb == "attach") {
    answer(state.mover.attach(debugger, payload));
  } else if (verb == "load") {
    answer(state.mover.load(debugger, payload));
  } else if (verb == "select") {
    answer(RankMover::select(debugger, payload));
  } else if (verb == "watch") {
    answer(watch.start(debuggee.target(), payload));
  } else if (verb == "keep") {
    watch.keep(debuggee.target().GetProcess(), payload);
  } else if (verb == "unwatch") {
    watch.stop();
  } else if (verb == "output") {
    reply.output += payload;
  } else if (verb == "errors") {
    reply.errors += payload;
  } else {
    reply.others.push_back(message);
  }
}

}  // namespace

EngineReply run_engine(lldb::SBDebugger& debugger, State& state,
                       const std::vector<Message>& opening) {
  EngineReply reply;
  try {
    const auto interrupted = [&] {
      return debugger.GetCommandInterpreter().WasInterrupted() || debugger.InterruptRequested();
    };
    const Child engine({engine_path(), "serve"}, engine_environment());
    Channel channel(engine.socket(), interrupted);
    for (const Message& message : opening) channel.send(message.verb, message.payload);
    while (const auto message = channel.receive()) {
      if (message->verb == "exit") {
        reply.succeeded = message->payload != "2";
        return reply;
      }
      handle(*message, channel, debugger, state, reply);
    }
    reply.errors =
        interrupted() ? "mpiwhy: interrupted\n" : "mpiwhy: the engine ended unexpectedly\n";
  } catch (const std::exception& error) {
    reply.errors = std::string("mpiwhy: ") + error.what() + "\n";
  }
  return reply;
}

}  // namespace mpiwhy
