// `-p PID --only` and `alloc --address`, on processes that must come to no harm.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <csignal>

#include "support/crash.h"
#include "support/fronts.h"
#include "support/machine.h"

namespace mpiwhy::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Healthy {
 public:
  explicit Healthy(const std::string& preload = "", const Words& mode = {})
      : program_({Words{sample("healthy")} + mode, {"LD_PRELOAD=" + preload}}),
        printed_(program_.wait_for("ready")) {
    wait_for_state("S (sleeping)");
  }

  Program& program() { return program_; }
  Words target() const { return {"-p", std::to_string(program_.pid()), "--only"}; }
  Truth truth(const std::string& name) const { return truth_in(printed_, name).value(); }

  Json pointer(const std::string& name, const Words& options = {}) const {
    return shell_report(Words{"alloc", "--address", truth(name).address} + target() +
                        options)["ranks"][0]["allocator"]["pointer"];
  }

  std::string status() const {
    return read_whole_file("/proc/" + std::to_string(program_.pid()) + "/status").value();
  }
  void wait_for_state(const std::string& state) const {
    wait_until(state, [&] { return status().find(state) != std::string::npos; });
  }

 private:
  Program program_;
  std::string printed_;
};

struct Allocator {
  std::string name;
  std::string preload;
  std::string heap;  // part of its module's path
  std::string certainty = "proved";
};

class Allocators : public testing::TestWithParam<Allocator> {};

TEST_P(Allocators, OwnTheirBlocksAndNothingElse) {
  Healthy healthy(GetParam().preload);
  for (const char* name : {"block", "thread-block", "large", "middle", "middle-of-large"}) {
    const Json pointer = healthy.pointer(name);
    EXPECT_EQ(pointer["address"], healthy.truth(name).address);
    EXPECT_THAT(pointer["owner"].dump(), HasSubstr(GetParam().heap)) << name << pointer;
    if (std::string(name) == "block") {
      EXPECT_EQ(pointer["certainty"], GetParam().certainty);
      EXPECT_NE(pointer["state"], "interior");
    }
  }
  for (const auto& [name, place] :
       {std::pair{"stack", "stack"}, {"static", "static"}, {"tls", "static-tls"}}) {
    const Json pointer = healthy.pointer(name);
    EXPECT_EQ(pointer["owner"], nullptr) << name;
    EXPECT_EQ(pointer["place"], place);
  }
  const Outcome outcome = shell(healthy.target() + Words{"--json"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(report_in(outcome)["findings"], Json::array());
  EXPECT_EQ(report_in(outcome)["ranks"][0]["allocator"]["providers"]["malloc"],
            healthy.truth("block").owner);
  EXPECT_EQ(healthy.program().finish().status, 0);
}

INSTANTIATE_TEST_SUITE_P(
    Real, Allocators,
    testing::Values(Allocator{"glibc", "", "/libc.so.6"},
                    Allocator{"jemalloc", "libjemalloc.so.2", "libjemalloc"},
                    Allocator{"tcmalloc", "libtcmalloc_minimal.so.4", "libtcmalloc"},
                    Allocator{"mimalloc", "libmimalloc.so.2", "libmimalloc"},
                    Allocator{"tbb", "libtbbmalloc_proxy.so.2", "libtbbmalloc.so"},
                    Allocator{"profiler", sample("libcounting.so"), "/libc.so.6"},
                    Allocator{"never_seen", sample("libstandin.so"), "libstandin", "likely"}),
    [](const auto& each) { return each.param.name; });

TEST(Address, TheMiddleOfABlockIsNamedAsSuch) {
  for (const char* preload : {"", "libjemalloc.so.2", "libtcmalloc_minimal.so.4"}) {
    const Healthy healthy(preload);
    EXPECT_EQ(healthy.pointer("middle")["state"], "interior") << preload;
    EXPECT_EQ(healthy.pointer("middle-of-large")["state"], "interior") << preload;
  }
  const Healthy healthy;
  EXPECT_EQ(healthy.pointer("middle")["block"]["address"], healthy.truth("block").address);
}

TEST(Address, WithoutAReplicaTheOwnerIsOnlyInferred) {
  const Healthy healthy("libjemalloc.so.2");
  const Json report = shell_report(
      Words{"--no-replica", "--address", healthy.truth("block").address} + healthy.target());
  EXPECT_NE(report["ranks"][0]["allocator"]["pointer"]["certainty"], "proved");
  EXPECT_THAT(report["unread"].dump(), HasSubstr("--no-replica"));
}

TEST(Address, AGapBetweenAModulesSegmentsIsNotPartOfIt) {
  const Scratch scratch;
  write_file(scratch / "gap.c", R"(
    #include <sys/mman.h>
    #include "truth.h"
    extern char __executable_start;
    int main(void) {
      announce("gap", mmap(&__executable_start + (1 << 20), 4096, PROT_READ,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0), NULL);
      return getchar();
    })");
  ASSERT_EQ(run({{"cc", "-D_GNU_SOURCE", "-I" + source_path("samples"), scratch / "gap.c", "-o",
                  scratch / "gap", "-Wl,-z,max-page-size=0x200000"}})
                .status,
            0);
  Program program({{scratch / "gap"}});
  const std::string address = truth_in(program.wait_for("gap="), "gap").value().address;
  const Json report =
      shell_report({"--address", address, "-p", std::to_string(program.pid()), "--only"});
  EXPECT_EQ(report["ranks"][0]["allocator"]["pointer"]["place"], "anonymous");
}

TEST(Live, AWaitThatAStopWouldInterruptIsLeftAlone) {
  Healthy healthy("libjemalloc.so.2", {"epoll"});
  const Json report =
      shell_report(Words{"--address", healthy.truth("block").address} + healthy.target());
  EXPECT_EQ(report["ranks"][0]["threads"][0]["frames"][0]["function"],
            kIsArm ? "epoll_pwait" : "epoll_wait");
  EXPECT_EQ(report["ranks"][0]["allocator"]["pointer"]["certainty"], "proved");
  EXPECT_EQ(healthy.program().finish().status, 0);
}

TEST(Live, SoAreSignalWaitsTimedSocketsAndBlockedWrites) {
  Healthy healthy("libjemalloc.so.2", {"fragile"});
  wait_until("all five threads sleep", [&] {
    const std::string states = fmt::format("cat /proc/{}/task/*/status", healthy.program().pid());
    return run({{"sh", "-c", states + " | grep -c sleeping"}}).output == "5\n";
  });
  const Json report =
      shell_report(Words{"--address", healthy.truth("block").address} + healthy.target());
  Words calls;
  for (const Json& thread : report["ranks"][0]["threads"])
    calls.push_back(thread["frames"][0]["function"]);
  EXPECT_THAT(calls, ElementsAre("read", "sigtimedwait", "recv", "read", "write"));
  EXPECT_EQ(healthy.program().finish().status, 0);
}

TEST(Live, AStoppedProcessStaysStopped) {
  Healthy healthy;
  kill(healthy.program().pid(), SIGSTOP);
  healthy.wait_for_state("T (stopped)");
  EXPECT_EQ(shell(healthy.target()).status, 0);
  healthy.wait_for_state("T (stopped)");
  EXPECT_THAT(healthy.status(), HasSubstr("TracerPid:\t0"));
  kill(healthy.program().pid(), SIGCONT);
  EXPECT_EQ(healthy.program().finish().status, 0);
}

TEST(Live, ADeletedOrReplacedLibraryIsReadFromMemory) {
  const Scratch scratch;
  const std::string library = scratch / "libgone.so";
  write_file(library, read_whole_file(sample("libstandin.so")).value());
  const Healthy healthy(library);
  unlink(library.c_str());
  for (int look = 0; look < 2; ++look) {
    const Json report = shell_report(healthy.target());
    EXPECT_EQ(report["unread"], Json::array());
    EXPECT_EQ(report["ranks"][0]["allocator"]["providers"]["valloc"], library);
    write_file(library, read_whole_file(sample("libplugin.so")).value());
  }
}

TEST(Live, ASplitAloneIsAHazardAndNoCause) {
  const Healthy healthy(sample("libstandin.so") + ":libtcmalloc_minimal.so.4");
  const Outcome outcome = shell(healthy.target() + Words{"--json"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(finding_names(report_in(outcome)), ElementsAre("allocator-split hazard"));
}

TEST(BadPid, OneThatIsGone) {
  Program gone({{"true"}});
  const std::string pid = std::to_string(gone.pid());
  wait_until("a zombie", [&] {
    return read_whole_file("/proc/" + pid + "/status")->find("zombie") != std::string::npos;
  });
  EXPECT_THAT(shell({"-p", pid, "--only"}).errors, HasSubstr("pid " + pid + " has ended"));
  gone.finish();
  const Outcome outcome = shell({"-p", pid, "--only"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.errors, HasSubstr("pid " + pid + " does not exist"));
}

TEST(BadPid, OneThatIsAnotherUsers) {
  constexpr uid_t kNobody = 65534;
  // Root may read anything, so there the test asks as someone else, with a copy that they can run.
  const Scratch scratch;
  ASSERT_EQ(run({{"install", "-m", "755", mpiwhy_path(), scratch / "mpiwhy"}}).status, 0);
  ASSERT_EQ(run({{"chmod", "755", scratch.path()}}).status, 0);
  const bool is_root = geteuid() == 0;
  const Outcome outcome =
      run({{scratch / "mpiwhy", "-p", is_root ? std::to_string(getpid()) : "1", "--only"},
           {},
           "/",
           false,
           is_root ? std::optional(kNobody) : std::nullopt});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.errors, HasSubstr("belongs to another user"));
}

// The setting is a test double. The refusal is real: we ask from a user namespace of our own.
// tests/under_yama.sh has the real Yama.
TEST(BadPid, OneThatYamaShields) {
  MPIWHY_NEEDS(run({{"unshare", "-rm", "true"}}).status == 0, "user namespaces are not allowed");
  const Healthy healthy;
  const auto advice_at = [&](const std::string& scope) {
    const Words apart = {"unshare",
                         "-rm",
                         "sh",
                         "-ec",
                         R"(mount -t tmpfs none /proc/sys/kernel; mkdir /proc/sys/kernel/yama
                            echo $0 >/proc/sys/kernel/yama/ptrace_scope; exec "$@")",
                         scope};
    const Outcome outcome = run({apart + Words{mpiwhy_path()} + healthy.target()});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.errors, HasSubstr("ptrace_scope is " + scope));
    return outcome.errors;
  };
  using testing::AllOf;
  using testing::Not;
  EXPECT_THAT(advice_at("1"), AllOf(HasSubstr("'mpiwhy run'"), HasSubstr("'mpiwhy gdb'")));
  EXPECT_THAT(advice_at("2"), AllOf(HasSubstr("as root"), Not(HasSubstr("'mpiwhy "))));
  EXPECT_THAT(advice_at("3"), AllOf(HasSubstr("cores"), Not(HasSubstr("root")),
                                    Not(HasSubstr("'mpiwhy ")), Not(HasSubstr("to be 0"))));
}

TEST(BadPid, OneThatADebuggerHolds) {
  Healthy healthy;
  Program debugger({gdb() + Words{"-p", std::to_string(healthy.program().pid())}});
  debugger.wait_for("(gdb)");
  EXPECT_THAT(shell(healthy.target()).errors,
              HasSubstr("already traced by pid " + std::to_string(debugger.pid())));
  debugger.type("mpiwhy\n");
  EXPECT_THAT(debugger.finish().output, HasSubstr("did not crash"));
  EXPECT_EQ(healthy.program().finish().status, 0);
}

}  // namespace
}  // namespace mpiwhy::test
