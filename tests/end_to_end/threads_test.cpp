// The `threads` and `ranks` views.
#include <gmock/gmock.h>

#include "base/error.h"
#include "support/crash.h"
#include "support/machine.h"
#include "support/mpi_job.h"

namespace mpiwhy::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class EveryWait : public testing::TestWithParam<std::string> {
 protected:
  // Only a live process has its threads' names.
  void learn_names(const Json& report) {
    for (const Json& thread : report["ranks"][0]["threads"]) tids_[thread["name"]] = thread["tid"];
  }

  Json thread_named(const Json& report, const std::string& name) const {
    for (const Json& thread : report["ranks"][0]["threads"]) {
      if (thread["tid"] == tids_.at(name)) return thread;
    }
    throw Error("there is no thread {}", name);
  }

  Json wait_of(const Json& report, const std::string& name) const {
    return thread_named(report, name)["wait"];
  }

  void check(const std::string& front, const Json& report) const {
    SCOPED_TRACE(front);
    EXPECT_EQ(report["findings"], Json::array());
    for (const char* kind : {"mutex", "rwlock", "join", "file", "loader", "arena"}) {
      EXPECT_EQ(wait_of(report, kind)["kind"], kind);
      EXPECT_EQ(wait_of(report, kind)["owner"], program_.pid()) << kind;
    }
    for (const char* kind : {"mutex", "rwlock", "condition", "barrier", "once", "semaphore"}) {
      EXPECT_EQ(wait_of(report, kind)["kind"], kind);
      EXPECT_EQ(wait_of(report, kind)["address"], truth_in(printed_, kind).value().address) << kind;
    }
    EXPECT_EQ(wait_of(report, "once")["owner"], tids_.at("once-runner"));
    EXPECT_EQ(wait_of(report, "condition")["owner"], nullptr);
    EXPECT_EQ(wait_of(report, "timed")["kind"], "mutex");
    EXPECT_EQ(wait_of(report, "timed")["timed"], true);
    EXPECT_EQ(wait_of(report, "timed-condition")["address"],
              truth_in(printed_, "timed-condition").value().address);
    EXPECT_EQ(wait_of(report, "poll")["system_call"], kIsArm ? "ppoll" : "poll");
    EXPECT_EQ(wait_of(report, "file")["symbol"], "stdout");
    EXPECT_EQ(wait_of(report, "every_wait")["system_call"], "read");
    const Json thread = thread_named(report, "mutex");
    EXPECT_EQ(thread["library"], path_);
    if (GetParam().starts_with("debug")) {
      EXPECT_EQ(wait_of(report, "mutex")["symbol"], "grid_lock");
      EXPECT_EQ(thread["start"]["function"], "wait_for");
    }
  }

  const std::string path_ = sample("variants/" + GetParam() + "/every_wait");
  Program program_{{{path_}}};
  const std::string printed_ = program_.wait_for("ready");
  std::map<std::string, int> tids_;
};

TEST_P(EveryWait, IsNamedWithItsOwnerByEveryFrontEnd) {
  const Words target = {"threads", "-p", std::to_string(program_.pid())};
  Json live;
  wait_until("every thread to wait", [&] {
    live = shell_report(target);
    return live["ranks"][0]["threads"].dump().find(R"("moved":true)") == std::string::npos;
  });
  learn_names(live);
  check("the shell, live", live);
  EXPECT_THAT(shell(target).output, AllOf(HasSubstr("(1 of 3 have arrived)"),
                                          HasSubstr("read() on standard input (pipe:[")));
  const Scratch scratch;
  check("GDB", report_in(gdb_attached(program_.pid(),
                                      {"mpiwhy threads --json", "gcore " + scratch / "core"})));
  check("LLDB", report_in(lldb_attached(program_.pid(), {"mpiwhy threads --json"})));
  check("the shell, on a core", shell_report({scratch / "core"}));
  check("the shell, once stops have restarted the timed wait", shell_report(target));
}

TEST_P(EveryWait, NoSleepingThreadIsWoken) {
  // On AArch64 glibc waits for a lock in a function without a frame, and only a stop shows the link
  // register.
  const std::string names = kIsArm ? "every_wait|condition|join|semaphore|poll|sleep" : ".*";
  const auto switches = [&] {
    return run({{"sh", "-c",
                 fmt::format(
                     R"(grep -h ctxt_switches $(grep -lxE 'Name:\s+({})' /proc/{}/task/*/status))",
                     names, program_.pid())}})
        .output;
  };
  wait_until("quiet", [&] { return switches() == switches(); });
  const std::string before = switches();
  EXPECT_EQ(shell({"-p", std::to_string(program_.pid())}).status, 0);
  EXPECT_EQ(switches(), before);
}

INSTANTIATE_TEST_SUITE_P(Builds, EveryWait, testing::Values("stripped_pie_lazy", "debug_fixed_now"),
                         [](const auto& each) { return each.param; });

class RanksView : public testing::TestWithParam<std::string> {};

TEST_P(RanksView, MergesStacksWithTheOddRankFirst) {
  MpiJob job({GetParam(), "collectives", "skip", 4, {}, "debug_fixed_now"});
  job.settle();
  const std::string text = shell(Words{"ranks"} + job.target()).output;
  const std::string tree = text.substr(text.find("Stacks"));
  EXPECT_THAT(tree, ContainsRegex(fmt::format(R"(first:
  \[{}\] main at collectives.c:[0-9]+ in [a-z.]+
    MPI_Barrier
  \[[-,0-3]+\] main at .*
    reduce_on at .*
    MPI_Allreduce
  Left out: [0-9]+ idle helper threads)",
                                              job.odd())));
  EXPECT_THAT(tree, Not(HasSubstr("epoll_wait")));
  EXPECT_THAT(shell(Words{"ranks", "--all"} + job.target()).output, HasSubstr("epoll_wait"));
}

TEST_P(RanksView, ListsAnUnexpectedMessageOrSaysWhyNot) {
  MpiJob job({GetParam(), "messages", "tags", 3});
  job.settle();
  const int receiver = job.after_odd();
  const Json unexpected = {{"kind", "unexpected"},
                           {"peer", job.odd()},
                           {"tag", job.said(receiver, "tag") + 50},
                           {"communicator", "MPI_COMM_WORLD"},
                           {"bytes", 40}};
  const Json report = shell_report(job.target());
  EXPECT_THAT(rank_in(report, receiver)["pending"], testing::Contains(unexpected));
  const Json without = shell_report(job.target() + Words{"--no-replica"});
  EXPECT_THAT(without["unread"].dump(),
              AllOf(HasSubstr("unexpected messages"), HasSubstr("--no-replica")));
  EXPECT_EQ(rank_in(without, receiver)["pending_complete"], false);
  EXPECT_THAT(causes_in(without),
              testing::ElementsAre(finding("mpi-deadlock", {job.odd(), receiver})));
  expect_fits_schema({report, without});
}

INSTANTIATE_TEST_SUITE_P(Mpi, RanksView, testing::Values("openmpi", "mpich"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace mpiwhy::test
