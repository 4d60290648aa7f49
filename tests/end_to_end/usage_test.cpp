// Mistakes on the command line are named, and destroy nothing.
#include <gmock/gmock.h>

#include "support/crash.h"
#include "support/fronts.h"

namespace mpiwhy::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

TEST(Usage, MistakesAreNamedAndGiveNoJson) {
  const std::vector<std::pair<Words, std::string>> mistakes = {
      {{"--frobnicate", "core"}, "--frobnicate"},
      {{"alloc"}, "name a core"},
      {{"--address", "xyz", "core"}, "xyz"},
      {{"alloc", "0x1234", "core"}, "--address 0x1234"},
      {{"--ranks", "3-1", "core"}, "3-1"},
      {{"-p", "soon"}, "must be a whole number, which 'soon' is not"},
      {{"--only", "core"}, "--only goes with -p"},
      {{"--samples"}, "--samples"},
      {{"--all=maybe", "core"}, "--all takes no value"},
      {{"rank", "core"}, "did you mean 'ranks'"},
      {{"why", "threads", "core"}, "'threads' must be the first word"},
      {{"core", "threads"}, "'threads' must be the first word"},
      {{"--html", "a", "--html", "b", "core"}, "--html takes one FILE"},
      {{"--record", "core"}, "--record goes with 'mpiwhy run'"},
      {{"run", "--frobnicate", "true"}, "there is no option --frobnicate"},
      {{"--html", "-", "core"}, "--html needs a file's name"},
      {{"--html", "same", "--save", "./same", "core"}, "both name"},
      {{"--sysroot", "/nonexistent", "core"}, "/nonexistent"}};
  for (const auto& [words, named] : mistakes) {
    const Outcome outcome = shell(words + Words{"--json"});
    EXPECT_EQ(outcome.status, 2) << named;
    EXPECT_EQ(outcome.output, "");
    EXPECT_THAT(outcome.errors, HasSubstr(named));
  }
}

TEST(Usage, LongWorkShowsItsProgressOnlyOnATerminalAndWipesIt) {
  const std::string command = mpiwhy_path() + R"( --launcher 'sh -c "sleep 2" sh')";
  EXPECT_THAT(run({{"script", "-qec", command, "/dev/null"}}).output,
              testing::ContainsRegex("\rmpiwhy: has read 0 .*nodes.*\r {60}\r"));
  EXPECT_THAT(run({{"sh", "-c", command}}).both(), Not(HasSubstr("has read")));
}

TEST(Usage, ALaunchLineKeepsAllItsWordsWithOrWithoutTwoDashesBeforeIt) {
  const Scratch folder;
  for (const Words& start :
       {Words{"run"}, Words{"run", "--all", "--"}, Words{"--all", "run", "--"}}) {
    const Words line = {"echo", "--json", "why", "++", "--", "-p"};
    EXPECT_EQ(run({Words{mpiwhy_path()} + start + line, {}, folder.path()}).output,
              "--json why ++ -- -p\n");
  }
}

TEST(Usage, HelpListsTheCommands) {
  const Outcome outcome = shell({"--help"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.output, AllOf(HasSubstr("alloc"), HasSubstr("lldb"), HasSubstr("--sysroot")));
}

TEST(Usage, ABareNumberOrABadListOfHostsGetsAHint) {
  EXPECT_THAT(shell({"4711"}).errors, AllOf(HasSubstr("-p 4711"), HasSubstr("--job 4711")));
  for (const std::string hosts : {"n[4-1]", "n[1-", "n[a-b]", "n[]"})
    EXPECT_THAT(shell({"--launcher", "ssh " + hosts}).errors, HasSubstr("is no list of hosts"));
}

TEST(Usage, AnOutputNeverOverwritesACoreASnapshotOrAnInput) {
  const Scratch folder;
  const std::string core = crash(folder, {sample("bad_pointer"), "null-read"}).core;
  const std::string log = folder / "job.out";
  write_file(log, "Segmentation fault\n");
  ASSERT_EQ(shell({core, "--save", folder / "saved"}).status, 1);
  for (const Words& words : {Words{"--html", core, log}, Words{"--save", core, log},
                             Words{"--html", folder / "saved", core}, Words{"--html", log, log}}) {
    const auto before = read_whole_file(words[1]);
    const Outcome outcome = shell(words);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.errors, HasSubstr("would overwrite"));
    EXPECT_TRUE(read_whole_file(words[1]) == before);
  }
  EXPECT_EQ(shell({core, "--save", folder / "saved"}).status, 1);
}

TEST(Usage, VersionGivesTheNameAndThreeNumbers) {
  const Outcome outcome = shell({"--version"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.output, testing::MatchesRegex("mpiwhy [0-9]+\\.[0-9]+\\.[0-9]+\n"));
}

}  // namespace
}  // namespace mpiwhy::test
