// Launch lines and the collectors' wire format.
#include <gmock/gmock.h>

#include "base/error.h"
#include "job/remote/fan_out.h"
#include "job/remote/route.h"
#include "job/remote/wire.h"
#include "preload/hold/protocol.h"
#include "store/snapshot_file.h"
#include "support/crash.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

using testing::ElementsAre;

TEST(Routes, HostListsAreExpandedWithTheirZeros) {
  EXPECT_THAT(expand_hosts("n[08-10,7],login"), ElementsAre("n08", "n09", "n10", "n7", "login"));
  EXPECT_THAT(expand_hosts("r[1-2]n[1,3]"), ElementsAre("r1n1", "r1n3", "r2n1", "r2n3"));
  EXPECT_THROW(expand_hosts("n[0-99999999999]"), Error);
}

TEST(Routes, APrefixIsSplitLikeAShellsButNothingIsExpanded) {
  EXPECT_THAT(split_command(R"(ssh -o 'A b' "$x;" c\ d)"),
              ElementsAre("ssh", "-o", "A b", "$x;", "c d"));
  EXPECT_THROW(split_command("ssh 'n1"), Error);
}

TEST(Routes, SshsHostIsToldFromItsOptionsValues) {
  EXPECT_EQ(ssh_destination({"timeout", "9", "/usr/bin/ssh", "-xp", "22", "-oA=p", "n1", "orted"}),
            6);
  EXPECT_TRUE(lacks_hosts({"ssh", "-i", "key"}));
  EXPECT_FALSE(lacks_hosts({"mpirun", "--mca", "plm_rsh_agent", "ssh"}));
  EXPECT_THAT(routes_through({"ssh", "me@n[1-2]"}, {}).at(1).prefix, ElementsAre("ssh", "me@n2"));
  EXPECT_THAT(hosts_named_in({"mpirun", "-H", "a:4,b:4,a,-oProxyCommand=x,c;d"}, "."),
              ElementsAre("a", "b"));
}

TEST(Routes, AWordIsQuotedOnlyForAShell) {
  EXPECT_EQ((Route{{"ssh", "n1"}}.command({"/a b'c"}).back()), R"('/a b'\''c')");
  EXPECT_EQ(Route{{"srun"}}.command({"/a b"}).back(), "/a b");
  EXPECT_EQ(Route{{"./wrapper"}}.command({"/opt/mpiwhy"}).back(), "/opt/mpiwhy");
  EXPECT_THROW(Route{{"./wrapper"}}.command({"/a b"}), Error);
}

TEST(Wire, ATextSurvivesLabelsButNotALostLine) {
  std::string text;
  for (unsigned i = 0; i < 2000; ++i) text += std::to_string(i * 2654435761U);
  std::string bytes;
  for (const std::string& piece : pack(text)) {
    const std::string line =
        WireLine{random_id(), std::string(200, 'h'), WireLine::kData, piece}.encode();
    ASSERT_EQ(line.size(), 512);
    bytes += WireLine::find_in("[1,0]<stdout>: " + line).value().bytes;
  }
  EXPECT_EQ(unpack(bytes), text);
  EXPECT_THROW(unpack(bytes.erase(400, 200)), Error);
  EXPECT_FALSE(WireLine::find_in("Welcome to @mpiwhy1 node"));
}

// The launcher is a test double that prints the lines of a collector with no process.
bool is_complete_answer(const std::string& note, bool has_missed_nodes, int processes_sent) {
  Job job;
  job.unread.push_back({note, "cannot be opened"});
  std::string lines;
  const auto add = [&](WireLine::Kind kind, const std::string& bytes) {
    lines += WireLine{"id", "n1", kind, bytes}.encode();
  };
  for (const std::string& piece : pack(encode_job(job))) add(WireLine::kData, piece);
  if (has_missed_nodes) add(WireLine::kNodeMissed, "");
  add(WireLine::kEnd, std::to_string(processes_sent));
  NodeRequest request{random_id()};
  request.timeout = std::chrono::seconds(60);
  const NodeResults results =
      read_nodes({{{"sh", "-c", R"(printf %s "$0")", lines}, {"n1"}}}, request, {});
  EXPECT_EQ(results.parts.size(), 1);
  return results.is_complete();
}

TEST(Collectors, AnAnswerIsCompleteByItsFactsAndNotByItsWording) {
  EXPECT_TRUE(is_complete_answer("/opt/libnode.so", false, 0));
  EXPECT_FALSE(is_complete_answer("n2", true, 0));
  EXPECT_FALSE(is_complete_answer("n2", false, 1));
}

// Whether a collector reads its node while this user holds the name that collectors claim.
bool reads_node_claimed_by(uid_t uid) {
  const NodeRequest request{random_id(), {.name = "no such job"}};
  const preload::SocketName name(request.id, procfs::host_name());
  const Descriptor claim(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  EXPECT_EQ(bind(claim.get(), name.get(), name.size), 0);
  EXPECT_EQ(seteuid(uid), 0);
  EXPECT_EQ(listen(claim.get(), 1), 0);
  EXPECT_EQ(seteuid(0), 0);
  const test::Outcome outcome =
      test::run({{test::mpiwhy_path(), std::string(kCollectorOption), request.encode()}});
  return WireLine::find_in(outcome.output).value().kind != WireLine::kDuplicate;
}

TEST(Collectors, OnlyOneOfOurOwnKeepsAnotherFromReadingANode) {
  MPIWHY_NEEDS(geteuid() == 0, "a second user needs root");
  EXPECT_FALSE(reads_node_claimed_by(0));
  EXPECT_TRUE(reads_node_claimed_by(54321));
}

}  // namespace
}  // namespace mpiwhy
