// Every hanging sample is read live under both MPIs. The slower ways to read it are divided between
// the MPIs: one job also gives cores, and the other is read in a debugger and under `mpiwhy run`.
#include <gmock/gmock.h>

#include <numeric>

#include "base/containers.h"
#include "base/error.h"
#include "support/mpi_job.h"
#include "support/watched_run.h"

namespace mpiwhy::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

enum class Blame { kAll, kOdd, kOddAndNext };

struct Hang {
  std::string sample;
  std::string mode;
  std::string id;
  Blame blame;
  std::string mention;
  Words wrapper;
};

const std::vector<Hang>& hangs() {
  using enum Blame;
  static const std::vector<Hang> all = {
      {"messages", "ring", "mpi-deadlock", kAll, "MPI_Recv"},
      {"messages", "split-ring", "mpi-deadlock", kAll, "(ranks 0-3)"},
      {"messages", "wildcard", "mpi-deadlock", kAll, "from any rank, any tag"},
      {"messages", "probe", "mpi-deadlock", kAll, "MPI_Probe"},
      {"messages", "waitall", "mpi-deadlock", kAll, "MPI_Waitall for a receive"},
      {"messages", "waitany", "mpi-deadlock", kAll, "MPI_Waitany"},
      {"messages", "large-sends", "mpi-deadlock", kOddAndNext, "A large send"},
      {"messages", "large-isends", "mpi-deadlock", kOddAndNext, "MPI_Wait for a send"},
      {"messages", "tags", "message-mismatch", kOddAndNext, "another tag"},
      {"messages", "sendrecv-tags", "message-mismatch", kOddAndNext, "MPI_Sendrecv"},
      {"messages", "communicators", "message-mismatch", kOddAndNext, "another communicator"},
      {"messages", "early-finalize", "mpi-deadlock", kOdd, "MPI_Finalize was called"},
      {"collectives", "skip", "collective-mismatch", kOdd, "MPI_Barrier was called"},
      {"collectives", "finalize", "collective-mismatch", kOdd, "MPI_Finalize was called"},
      {"collectives", "exit-handler", "collective-mismatch", kOdd, "MPI_Finalize was called"},
      {"collectives", "communicator", "collective-mismatch", kOdd, "another communicator"},
      {"collectives", "root", "collective-mismatch", kOdd, "another root"},
      {"collectives", "split", "collective-mismatch", kOdd, "MPI_Barrier was called"},
      {"locks", "opposite-order", "thread-deadlock", kOdd, "held by thread"},
      {"locks", "owner-exited", "thread-deadlock", kOdd, "owner has exited"},
      {"locks", "hook", "thread-deadlock", kOdd, "holds itself"},
      {"locks", "handler", "thread-deadlock", kOdd, "a crash that looks like a hang"},
      {"locks", "across-mpi", "mpi-deadlock", kOddAndNext, "Hold no lock"},
      {"laggards", "stopped", "straggler", kOdd, "kill -CONT"},
      {"laggards", "stopped-inside", "straggler", kOdd, "MPI_Barrier"},
      {"laggards",
       "killed",
       "rank-died",
       kOdd,
       "only pid",
       {"sh", "-c", R"("$@"; exec sleep 200)", "sh"}},
  };
  return all;
}

constexpr int kHangRanks = 4;

std::string expected_cause(const Hang& hang, int odd) {
  if (hang.blame == Blame::kOdd) return finding(hang.id, {odd});
  if (hang.blame == Blame::kOddAndNext) return finding(hang.id, {odd, (odd + 1) % kHangRanks});
  std::vector<int> all(kHangRanks);
  std::iota(all.begin(), all.end(), 0);
  return finding(hang.id, all);
}

using HangCase = std::tuple<std::size_t, std::string>;  // the index of a hang, and an MPI

// The index alternates the MPIs and, half as often, the debuggers, so that all pairs meet.
std::string mpi_for_cores(std::size_t hang) { return hang % 2 == 0 ? "openmpi" : "mpich"; }
std::string other_mpi(std::size_t hang) { return mpi_for_cores(hang + 1); }
bool gdb_attaches(std::size_t hang) { return hang / 2 % 2 == 0; }

class Hangs : public testing::TestWithParam<HangCase> {
 protected:
  void check(const std::string& front, const Json& report,
             const std::string& certainty = "") const {
    SCOPED_TRACE(front + ": " + report.at("findings").dump(2) + report.at("unread").dump(2));
    ASSERT_THAT(causes_in(report), ElementsAre(expected_cause(hang_, job_.odd())));
    EXPECT_THAT(text_of(report["findings"][0]), HasSubstr(hang_.mention));
    if (!certainty.empty()) {
      EXPECT_EQ(report["findings"][0]["certainty"], certainty);
    }
    EXPECT_EQ(report["unread"].size(), is_dead_ ? 1 : 0);
    EXPECT_EQ(report["ranks"].size(), job_.size() - (is_dead_ ? 1 : 0));
    for (const Json& rank : report["ranks"]) check_arguments(rank);
  }

  void check_arguments(const Json& rank) const {
    const int number = rank.at("rank");
    EXPECT_EQ(rank["pid"], job_.pid(number));
    const Json& call = rank["threads"][0].at("mpi");
    ASSERT_TRUE(call.is_object() || job_.said(number, "peer") == kNone) << rank["threads"];
    if (job_.said(number, "peer") != kNone || !call.is_null()) {
      EXPECT_EQ(call.at("peer"), as_reported(job_.said(number, "peer"))) << call;
      EXPECT_EQ(call.at("tag"), as_reported(job_.said(number, "tag"))) << call;
    }
    if (!hang_.mode.starts_with("wait")) return;
    Words pending;
    for (const Json& each : rank["pending"])
      pending.push_back(Json{each["kind"], each["peer"], each["tag"], each["bytes"]}.dump());
    const int tag = job_.said(number, "first_tag");
    EXPECT_THAT(pending,
                testing::UnorderedElementsAre(
                    Json{"receive", job_.said(number, "first_peer"), tag, 40}.dump(),
                    Json{"receive", job_.said(number, "second_peer"), tag + 100, 80}.dump()));
  }

  // A debugger's hold hides a stop from outside, so in those cases it takes another rank.
  int held_rank() const { return hang_.sample == "laggards" ? job_.after_odd() : job_.odd(); }

  void check_in_debugger() const {
    if (gdb_attaches(index_)) {
      check("GDB, live", report_in(gdb_attached(job_.pid(held_rank()), {"mpiwhy --json"})));
    } else {
      check("LLDB, live", report_in(lldb_attached(job_.pid(job_.after_odd()), {"mpiwhy --json"})));
    }
  }

  void check_cores() {
    const std::string cores = job_.take_cores();
    job_.end();
    const Json from_cores = report_checked_against_snapshot({cores});
    if (is_dead_) {
      EXPECT_EQ(from_cores["findings"], Json::array());
      EXPECT_THAT(from_cores["unread"].dump(), HasSubstr("does not show that it died"));
      return;
    }
    check("the shell, on cores", from_cores, "likely");
    const auto other_debugger = gdb_attaches(index_) ? lldb_core : gdb_core;
    const std::string core = fmt::format("{}/core.{}", cores, held_rank());
    check("a debugger, on one of the cores",
          report_in(other_debugger(rank_command(plan_).front(), core, {"mpiwhy --json"})),
          "likely");
  }

  const std::size_t index_ = std::get<0>(GetParam());
  const Hang& hang_ = hangs().at(index_);
  const JobPlan plan_{std::get<1>(GetParam()), hang_.sample, hang_.mode, kHangRanks, hang_.wrapper};
  const bool is_dead_ = hang_.id == "rank-died";
  MpiJob job_{plan_};
};

TEST_P(Hangs, TheRightRanksAreBlamed) {
  job_.settle();
  const Outcome live = shell(job_.target() + Words{"--json"});
  EXPECT_EQ(live.status, 1);
  // A malloc arena records no owner.
  check("the shell, live", report_in(live), hang_.mode == "handler" ? "likely" : "proved");
  if (plan_.mpi == mpi_for_cores(index_)) {
    check_cores();
  } else {
    check_in_debugger();
  }
}

std::string hang_case_name(const testing::TestParamInfo<HangCase>& info) {
  const Hang& hang = hangs().at(std::get<0>(info.param));
  std::string name = fmt::format("{}_{}__{}", hang.sample, hang.mode, std::get<1>(info.param));
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(Every, Hangs,
                         testing::Combine(testing::Range<std::size_t>(0, hangs().size()),
                                          testing::Values("openmpi", "mpich")),
                         hang_case_name);

class HangsUnderRun : public testing::TestWithParam<HangCase> {};

TEST_P(HangsUnderRun, AreExplainedAndEnded) {
  const Hang& hang = hangs().at(std::get<0>(GetParam()));
  const JobPlan plan{std::get<1>(GetParam()), hang.sample, hang.mode, kHangRanks, hang.wrapper};
  const auto [outcome, report] = run_watched(
      {"--hang-after", "2"},
      launcher(plan.mpi) + Words{"-n", std::to_string(kHangRanks)} + rank_command(plan));
  EXPECT_EQ(outcome.status, 124);
  ASSERT_TRUE(report.is_object()) << outcome.both();
  const int odd = std::stoi(outcome.output.substr(outcome.output.find("odd=") + 4));
  ASSERT_THAT(causes_in(report), ElementsAre(expected_cause(hang, odd)))
      << report["findings"].dump(2);
  EXPECT_THAT(text_of(report["findings"][0]), HasSubstr(hang.mention));
  for (const Json& rank : report["ranks"]) {
    wait_until("the ranks to end",
               [&] { return contains(std::string("?Z"), state_of(rank["pid"])); });
  }
}

std::vector<HangCase> cases_under_run() {
  std::vector<HangCase> cases;
  cases.reserve(hangs().size());
  for (std::size_t hang = 0; hang < hangs().size(); ++hang)
    cases.emplace_back(hang, other_mpi(hang));
  return cases;
}

INSTANTIATE_TEST_SUITE_P(Every, HangsUnderRun, testing::ValuesIn(cases_under_run()),
                         hang_case_name);

}  // namespace
}  // namespace mpiwhy::test
