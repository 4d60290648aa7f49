// The replica runs a real process's code, and lets it reach nothing.
#include "process/replica.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "base/containers.h"
#include "inspect/loader/thread_storage.h"
#include "support/crash.h"
#include "support/machine.h"
#include "target/core_file.h"
#include "target/live_process.h"
#include "target/procfs.h"

namespace mpiwhy::test {
namespace {

using testing::HasSubstr;
using Result = CallResult::Outcome;

class ReplicaTest : public testing::Test {
 protected:
  CallResult call(std::string_view name, const std::vector<std::uint64_t>& arguments,
                  std::string scratch = {}) {
    const auto* libc = find_first(process_.modules(),
                                  [](const auto& each) { return each.soname() == "libc.so.6"; });
    return replica_.call(libc->exported(name).value(), arguments, std::move(scratch));
  }

  Program program_{{{sample("healthy"), "vast"}}};
  const std::uint64_t block_ =
      std::stoull(truth_in(program_.wait_for("ready"), "block").value().address, nullptr, 16);
  const std::uint64_t scratch_ = Replica::scratch_address().value();
  std::unique_ptr<Target> target_ = sample_process(program_.pid());
  ImageStore images_{"", {}};
  Process process_{*target_, images_};
  Replica replica_{process_, some_thread_pointer(process_, 0).value()};
};

TEST_F(ReplicaTest, SeesTheTargetsMemoryButChangesOnlyItsCopy) {
  EXPECT_EQ(call("malloc_usable_size", {block_}).value, 264);
  ASSERT_TRUE(call("free", {block_}).returned());
  EXPECT_EQ(Memory(*target_).word(Address(block_ + kWordSize)), 0);  // free would have written here
  EXPECT_EQ(program_.finish().status, 0);
}

TEST_F(ReplicaTest, CannotTouchFilesSocketsOrProcesses) {
  const Scratch folder;
  const std::vector<CallResult> results = {
      call("creat", {scratch_, 0600}, folder / "made"),
      call("open", {scratch_, 0}, sample("healthy")),
      call("socket", {1, 1, 0}),
      call("vfork", {}),
      call("kill", {static_cast<std::uint64_t>(program_.pid()), SIGKILL}),
      call("write", {2, scratch_, 1})};
  for (const CallResult& result : results)
    EXPECT_THAT(result.reason, HasSubstr("the replica forbids"));
  EXPECT_FALSE(std::filesystem::exists(folder / "made"));
  EXPECT_EQ(program_.finish().status, 0);
}

TEST_F(ReplicaTest, TellsAFaultFromAHeldLock) {
  EXPECT_EQ(call("malloc_usable_size", {0x1230}).outcome, Result::kFaulted);
  const CallResult blocked = call("pthread_mutex_lock", {scratch_}, "\x01");
  EXPECT_EQ(blocked.outcome, Result::kUnknown);
  EXPECT_THAT(blocked.reason, HasSubstr("lock that is held"));
  EXPECT_THAT(call("pthread_spin_lock", {scratch_}, kIsArm ? "\x01" : "").reason,
              HasSubstr("did not answer in time"));
  EXPECT_EQ(run({{"pgrep", "--parent", std::to_string(getpid()), "mpiwhy-replica"}}).status, 1);
  EXPECT_EQ(call("malloc_usable_size", {block_}).value, 264);
}

TEST_F(ReplicaTest, CannotTakeInAllOfALargeTarget) {
  const std::uint64_t vast =
      std::stoull(truth_in(program_.wait_for("ready"), "vast").value().address, nullptr, 16);
  // On a busy machine, its time is up first.
  EXPECT_THAT(call("memfrob", {vast, 100'000'000}).reason,
              testing::AnyOf(HasSubstr("too much memory"), HasSubstr("did not answer in time")));
}

// The user that the replica of this target runs as.
std::uint64_t uid_of_replica(Target& target) {
  ImageStore images("", {});
  Process process(target, images);
  Replica replica(process, some_thread_pointer(process, 0).value());
  const auto* libc =
      find_first(process.modules(), [](const auto& each) { return each.soname() == "libc.so.6"; });
  const auto pid = static_cast<int>(replica.call(libc->exported("getpid").value(), {}).value);
  const std::string status = procfs::read(pid, "status").value();
  EXPECT_THAT(status, testing::Not(testing::ContainsRegex("(Uid|Gid|Groups):[0-9\t ]*\t0[\t ]")));
  EXPECT_THAT(status, HasSubstr("CapPrm:\t0000000000000000"));
  return procfs::status(pid, pid).value().uid;
}

TEST(ReplicaUnderRoot, RunsAsTheOwnerOfTheProcessOrOfTheCore) {
  MPIWHY_NEEDS(geteuid() == 0, "a second user needs root");
  constexpr uid_t kOther = 54321;
  constexpr uid_t kNobody = 65534;
  Program theirs({{"sh", "-c", "echo ready; read line"}, {}, "/", false, kOther});
  theirs.wait_for("ready");
  EXPECT_EQ(uid_of_replica(*sample_process(theirs.pid())), kOther);

  const Scratch folder;
  const std::string core = crash(folder, {sample("bad_pointer"), "null-read"}).core;
  EXPECT_EQ(uid_of_replica(*open_core(core, core)), kNobody);
  ASSERT_EQ(chown(core.c_str(), kOther, kOther), 0);
  EXPECT_EQ(uid_of_replica(*open_core(core, core)), kOther);
}

}  // namespace
}  // namespace mpiwhy::test
