// What it is like inside GDB and LLDB: the verdict, help, completion, selection, and Ctrl-C.
#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>

#include "support/crash.h"
#include "support/fronts.h"

namespace mpiwhy::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

struct Debugger {
  std::string name;
  Words (*command)();
  decltype(&gdb_live) live;
  std::string ours;         // our file, under the prefix
  std::string load;         // the command that loads it
  std::string select_main;  // the command that selects main's frame
  std::string show_frame;
};

class Debuggers : public testing::TestWithParam<Debugger> {
 protected:
  static std::string type_into(const Words& arguments, const std::string& commands,
                               const Words& environment = {}) {
    Program debugger({GetParam().command() + arguments, environment});
    debugger.type(commands);
    return debugger.finish().both();
  }

  // In batch mode both debuggers wait for the stop before they go on.
  static std::string crash_after(const std::string& first, const Words& environment = {}) {
    const bool is_gdb = GetParam().name == "gdb";
    const std::string option = is_gdb ? "-ex" : "-o";
    return type_into({"--batch", option, first, option, "run", is_gdb ? "--args" : "--",
                      sample("double_free"), "small"},
                     "", environment);
  }

  const Launch deepbind_{{sample("variants/debug_fixed_lazy/deepbind"), "plugin-frees",
                          sample("variants/debug_fixed_lazy/libplugin.so")},
                         {"LD_PRELOAD=libjemalloc.so.2"}};
};

TEST_P(Debuggers, PrintTheVerdictByThemselvesUnlessToldNotTo) {
  const auto verdict = HasSubstr("inside free(): a block was freed twice [double-free, proved]\n");
  const auto silent = AllOf(HasSubstr("SIGABRT"), Not(verdict));
  EXPECT_THAT(crash_after("mpiwhy --version"), verdict);
  EXPECT_THAT(crash_after("mpiwhy set verdict off"), silent);
  EXPECT_THAT(crash_after("mpiwhy --version", {"MPIWHY_VERDICT=off"}), silent);
  EXPECT_THAT(crash_after("mpiwhy set verdict on", {"MPIWHY_VERDICT=off"}), verdict);
}

TEST_P(Debuggers, GiveHelpAndClearErrors) {
  const auto describes_alloc = HasSubstr("which heap owns an address");
  EXPECT_THAT(type_into({}, "help mpiwhy\n"), AllOf(describes_alloc, HasSubstr("--no-replica")));
  EXPECT_THAT(type_into({}, "help mpiwhy alloc\n"), describes_alloc);
  EXPECT_THAT(type_into({}, "mpiwhy help\n"), describes_alloc);
  EXPECT_THAT(type_into({}, "mpiwhy\n"), HasSubstr("has no process and no core"));
  EXPECT_THAT(type_into({}, "mpiwhy frobnicate\n"), HasSubstr("there is no command 'frobnicate'"));
}

TEST_P(Debuggers, CompleteSubcommandsOnATerminal) {
  const Outcome outcome =
      run({Words{"/usr/bin/python3", source_path("tests/press_tab.py"), "mpiwhy al", "loc "} +
           GetParam().command()});
  EXPECT_EQ(outcome.status, 0) << outcome.both();
}

TEST_P(Debuggers, AnswerForTheSelectedFrameAndLeaveItSelected) {
  const Json faulting =
      report_in(GetParam().live(deepbind_, {"mpiwhy alloc --json"}, {}))["ranks"][0]["allocator"];
  EXPECT_EQ(faulting["caller"], deepbind_.command[2]);
  EXPECT_THAT(faulting["providers"]["free"].dump(), HasSubstr("libc.so.6"));

  const Outcome outcome = GetParam().live(
      deepbind_,
      {GetParam().select_main, "mpiwhy alloc", "mpiwhy alloc --json", GetParam().show_frame}, {});
  const Json selected = report_in(outcome)["ranks"][0]["allocator"];
  EXPECT_EQ(selected["caller"], deepbind_.command[0]);
  EXPECT_THAT(selected["providers"]["free"].dump(), HasSubstr("libjemalloc"));
  EXPECT_EQ(selected["selected"]["frame"]["function"], "main");
  const std::string number = "#" + selected["selected"]["number"].dump();
  EXPECT_THAT(outcome.output, HasSubstr("For the selected frame " + number + ", main()"));
  EXPECT_THAT(outcome.output.substr(outcome.output.rfind("\n}\n")),
              AllOf(HasSubstr(number), HasSubstr("main")));
}

TEST_P(Debuggers, TakeAnExpressionAsTheAddressButRunNoCode) {
  const Outcome outcome = GetParam().live(
      deepbind_, {GetParam().select_main, "mpiwhy alloc --json (char *) block + 16 - 16"}, {});
  const Json pointer = report_in(outcome)["ranks"][0]["allocator"]["pointer"];
  EXPECT_EQ(pointer["address"], truth_in(outcome.both(), "pointer").value().address);
  EXPECT_THAT(pointer["owner"].dump(), HasSubstr("libjemalloc"));
  EXPECT_THAT(GetParam().live(deepbind_, {"mpiwhy alloc $rsp"}, {}).output,
              HasSubstr("on the stack of thread"));
  EXPECT_THAT(GetParam().live(deepbind_, {"mpiwhy alloc (long)getpid()"}, {}).both(),
              HasSubstr("gives no address"));
  EXPECT_THAT(GetParam().live(deepbind_, {"mpiwhy alloc $rdi = 5"}, {}).both(),
              HasSubstr("it would change the program"));
}

// The engine here is a test double: a script that can be told to hang, or to die.
TEST_P(Debuggers, OutliveCtrlCAndTheDeathOfTheEngine) {
  const Scratch prefix;
  const std::string folder = fs::path(GetParam().ours).parent_path();
  fs::create_directories(prefix / folder);
  fs::copy(build_path(folder), prefix / folder);
  write_file(prefix / "bin/mpiwhy", "#!/bin/sh\ncd " + prefix.path() + R"(
if rm hang 2>/dev/null; then echo $$ > pid; mv pid hanging; exec sleep 100; fi
if rm die 2>/dev/null; then kill -KILL $$; fi
exec )" + mpiwhy_path() + " serve\n");
  fs::permissions(prefix / "bin/mpiwhy", fs::perms::owner_all);

  Program debugger({{GetParam().name == "gdb" ? "gdb" : "lldb-19"}});
  debugger.type(GetParam().load + " " + prefix / GetParam().ours + "\nmpiwhy --version\n");
  debugger.wait_for("mpiwhy 0.");
  write_file(prefix / "hang", "");
  debugger.type("mpiwhy\n");
  wait_until("the engine to hang", [&] { return fs::exists(prefix / "hanging"); });
  kill(debugger.pid(), SIGINT);
  const std::string engine =
      "/proc/" + std::to_string(std::stoi(read_whole_file(prefix / "hanging").value()));
  const auto interrupted_at = std::chrono::steady_clock::now();
  wait_until("the engine to be ended", [&] { return !fs::exists(engine); });
  ASSERT_LT(std::chrono::steady_clock::now() - interrupted_at, std::chrono::seconds(90))
      << "its sleep ran out";

  write_file(prefix / "die", "");
  debugger.type("mpiwhy\n");
  debugger.wait_for("the engine ended unexpectedly");
  debugger.type("mpiwhy help\n");
  debugger.wait_for("which heap owns an address");
}

INSTANTIATE_TEST_SUITE_P(
    Real, Debuggers,
    testing::Values(
        Debugger{"gdb", gdb, gdb_live, "share/mpiwhy/gdb/mpiwhy.py", "source",
                 "frame function main", "frame"},
        Debugger{"lldb", lldb, lldb_live, "lib/libmpiwhy-lldb.so", "plugin load",
                 "script lldb.thread.SetSelectedFrame([f.name for f in lldb.thread].index('main'))",
                 "frame info"}),
    [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace mpiwhy::test
