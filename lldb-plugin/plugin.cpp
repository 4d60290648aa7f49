// Registers the mpiwhy commands with LLDB, and the stop hook that prints the verdict.
#include <fmt/core.h>
#include <lldb/API/SBCommandInterpreter.h>
#include <lldb/API/SBCommandReturnObject.h>
#include <lldb/API/SBFile.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <memory>

#include "debuggee.h"
#include "engine.h"

namespace mpiwhy {
namespace {

void run(lldb::SBDebugger& debugger, std::vector<Message> opening, State& state,
         lldb::SBCommandReturnObject& result) {
  if (isatty(STDOUT_FILENO) != 0) {
    opening.push_back({"width", std::to_string(debugger.GetTerminalWidth())});
    if (debugger.GetUseColor()) opening.push_back({"colour", ""});
  }
  opening.push_back({"run", ""});
  const EngineReply reply = run_engine(debugger, state, opening);
  for (const Message& message : reply.others) {
    if (message.verb == "set") state.verdict = message.payload == "verdict on";
  }
  if (!reply.output.empty()) result.AppendMessage(reply.output.c_str());
  if (reply.succeeded) {
    result.SetStatus(lldb::eReturnStatusSuccessFinishResult);
  } else {
    result.SetError(reply.errors.c_str());
  }
}

class Subcommand : public lldb::SBCommandPluginInterface {
 public:
  Subcommand(std::string name, std::shared_ptr<State> state)
      : name_(std::move(name)), state_(std::move(state)) {}

  bool DoExecute(lldb::SBDebugger debugger, char** words,
                 lldb::SBCommandReturnObject& result) override {
    std::vector<Message> opening = {{"word", name_}};
    // When the alias supplies the default view, LLDB passes its name on as an argument too.
    if (words != nullptr && *words != nullptr && *words == name_) ++words;
    for (; words != nullptr && *words != nullptr; ++words) opening.push_back({"word", *words});
    run(debugger, std::move(opening), *state_, result);
    return result.Succeeded();
  }

 private:
  std::string name_;
  std::shared_ptr<State> state_;
};

class StopHook : public lldb::SBCommandPluginInterface {
 public:
  explicit StopHook(std::shared_ptr<State> state) : state_(std::move(state)) {}

  bool DoExecute(lldb::SBDebugger debugger, char** /*words*/,
                 lldb::SBCommandReturnObject& result) override {
    result.SetStatus(lldb::eReturnStatusSuccessFinishNoResult);
    if (state_->verdict && !state_->mover.is_moving() && Debuggee(debugger).is_at_fatal_signal()) {
      run(debugger, {{"word", "verdict"}, {"word", "--only"}}, *state_, result);
    }
    return true;
  }

 private:
  std::shared_ptr<State> state_;
};

void execute(lldb::SBDebugger& debugger, const std::string& command) {
  lldb::SBCommandReturnObject ignored;
  debugger.GetCommandInterpreter().HandleCommand(command.c_str(), ignored);
}

// LLDB completes subcommands only for a multiword command, and such a command cannot do anything
// by itself. So `mpiwhy` is an alias that adds the default view, which a subcommand overrides.
// LLDB would resolve that view at once if the alias named the command itself, so a second alias
// stands between.
void add_commands(lldb::SBDebugger& debugger, const EngineReply& list,
                  const std::shared_ptr<State>& state) {
  const std::string summary = list.output.substr(0, list.output.find('\n'));
  lldb::SBCommand parent =
      debugger.GetCommandInterpreter().AddMultiwordCommand("_mpiwhy", summary.c_str());
  std::string default_view;
  for (const Message& command : list.others) {
    const std::size_t space = command.payload.find(' ');
    const std::string name = command.payload.substr(0, space);
    if (default_view.empty()) default_view = name;
    // LLDB owns the commands from here on.
    parent.AddCommand(name.c_str(), new Subcommand(name, state),
                      command.payload.substr(space + 1).c_str());
  }
  const std::string alias = fmt::format(R"(command alias -h "{}" -H "{}" --)", summary,
                                        list.output.substr(summary.size() + 1));
  execute(debugger, alias + " _mpiwhy-views _mpiwhy");
  execute(debugger, alias + " mpiwhy _mpiwhy-views " + default_view);
}

// A hook that is added before there is any target is copied to every target that is created later.
void add_stop_hook(lldb::SBDebugger& debugger, const std::shared_ptr<State>& state) {
  debugger.GetCommandInterpreter().AddCommand("_mpiwhy-stop-hook", new StopHook(state),
                                              "Prints mpiwhy's verdict at a fatal signal.");
  const std::string add = "target stop-hook add -o _mpiwhy-stop-hook";
  if (debugger.GetNumTargets() == 0) return execute(debugger, add);
  lldb::SBTarget selected = debugger.GetSelectedTarget();
  for (std::uint32_t i = 0; i < debugger.GetNumTargets(); ++i) {
    lldb::SBTarget target = debugger.GetTargetAtIndex(i);
    debugger.SetSelectedTarget(target);
    execute(debugger, add);
  }
  debugger.SetSelectedTarget(selected);
}

}  // namespace
}  // namespace mpiwhy

namespace lldb {

// LLDB looks this function up by its mangled name.
[[gnu::visibility("default")]] bool PluginInitialize(SBDebugger debugger) {
  if (debugger.GetCommandInterpreter().AliasExists("mpiwhy")) return true;
  const auto state = std::make_shared<mpiwhy::State>();
  const mpiwhy::EngineReply list = mpiwhy::run_engine(debugger, *state, {{"list", ""}});
  if (!list.succeeded) {
    std::fputs(list.errors.c_str(), stderr);
    return false;
  }
  const char* verdict = std::getenv("MPIWHY_VERDICT");
  state->verdict = verdict == nullptr || std::string_view(verdict) != "off";
  mpiwhy::add_commands(debugger, list, state);
  mpiwhy::add_stop_hook(debugger, state);
  return true;
}

}  // namespace lldb
