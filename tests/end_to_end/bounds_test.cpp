// Input that is past a bound of docs/usage.md#bounds is refused or cut, and the bound is named.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <filesystem>

#include "support/crash.h"
#include "support/fronts.h"

namespace mpiwhy::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

void expect_refusal(const std::string& script, const std::string& reason) {
  const Outcome outcome = run({{"sh", "-c", script, mpiwhy_path()}});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.errors, HasSubstr(reason));
}

Json thread_of_crash(const Words& command) {
  const Scratch folder;
  const Json report = shell_report({crash(folder, command).core});
  EXPECT_THAT(finding_names(report), ElementsAre("null-dereference cause"));
  return report["ranks"].at(0)["threads"][0];
}

TEST(Bounds, Hosts) { expect_refusal(R"("$0" --launcher 'ssh n[0-999999]')", "over 131072 hosts"); }

TEST(Bounds, ASnapshotsSizeAndProcesses) {
  expect_refusal(R"({ printf '{"mpiwhy_snapshot":1'; yes; } | "$0" -)", "over 1 GiB");
  expect_refusal(
      R"(echo '{"mpiwhy_snapshot":1,"processes":4194305,"absent":[],"unread":[]}' | "$0" -)",
      "over 4194304 processes");
}

// The launcher is a test double, whose answer has no end.
TEST(Bounds, ANodesAnswer) {
  expect_refusal(
      R"sh("$0" --launcher "sh -c 'yes @mpiwhy1 id far D$(printf %04000d 0) . | head -n 140000' sh")sh",
      "node far sent over 256");
}

TEST(Bounds, Frames) {
  MPIWHY_NEEDS_KERNEL_CORES();
  const Json thread = thread_of_crash(
      {"sh", "-c", R"(ulimit -s 300000 && exec "$0" bottomless)", sample("awkward")});
  EXPECT_EQ(thread["cut_because"], "it has more than 4000000 frames");
}

TEST(Bounds, NestedSignalHandlers) {
  MPIWHY_NEEDS_KERNEL_CORES();
  EXPECT_EQ(thread_of_crash({sample("awkward"), "nested"})["cut_because"],
            "signal handlers nest without end");
}

TEST(Bounds, PythonFrames) {
  const Json thread = thread_of_crash({"/usr/bin/python3", "-c", R"(
import ctypes, sys
sys.setrecursionlimit(80000)
def down(n): return down(n - 1) if n else ctypes.string_at(8)
def top(): down(70000)
top())"});
  EXPECT_THAT(thread["frames"].dump(),
              AllOf(HasSubstr(R"("down")"), testing::Not(HasSubstr(R"("top")"))));
}

TEST(Bounds, BlocksInAHeap) {
  Program program({{sample("awkward"), "crowded"}});
  const Truth last = truth_in(program.wait_for("ready"), "last").value();
  const Json report =
      shell_report({"-p", std::to_string(program.pid()), "--address", last.address});
  const Json& pointer = report["ranks"].at(0)["allocator"]["pointer"];
  EXPECT_EQ(pointer["owner"], last.owner);
  EXPECT_EQ(pointer["state"], nullptr) << pointer;
}

TEST(Bounds, ADebuginfodServerThatNeverAnswers) {
  const Descriptor server(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t size = sizeof address;
  ASSERT_EQ(bind(server.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
  ASSERT_EQ(listen(server.get(), 8), 0);
  getsockname(server.get(), reinterpret_cast<sockaddr*>(&address), &size);
  const Scratch folder;
  std::filesystem::copy_file(sample("bad_pointer"), folder / "gone");
  const std::string core = crash(folder, {folder / "gone", "null-read"}).core;
  std::filesystem::remove(folder / "gone");
  const Json report =
      report_in(run({{mpiwhy_path(), core, "--json"},
                     {fmt::format("DEBUGINFOD_URLS=http://127.0.0.1:{}", ntohs(address.sin_port)),
                      "no_proxy=*", "DEBUGINFOD_CACHE_PATH=" + folder / "cache"}}));
  EXPECT_THAT(report["unread"].dump(), HasSubstr("debuginfod was given up after 8 s"));
  EXPECT_EQ(report["ranks"].size(), 1);
}

}  // namespace
}  // namespace mpiwhy::test
