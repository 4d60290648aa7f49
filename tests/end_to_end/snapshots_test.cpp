// Saved snapshots: every view without the program, nothing private inside, and damage contained.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <filesystem>

#include "base/text.h"
#include "support/gpu_node.h"
#include "support/watched_run.h"

namespace mpiwhy::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class Snapshots : public testing::Test {
 protected:
  std::string content() const { return read_whole_file(saved_).value(); }

  std::string save_ring(int ranks) const {
    MpiJob job({"openmpi", "messages", "split-ring", ranks});
    job.settle();
    shell(job.target() + Words{"--save", saved_});
    return content();
  }

  const Scratch folder_;
  const std::string saved_ = folder_ / "saved";
};

TEST_F(Snapshots, EveryViewReadsTheSameWithoutTheProgramOrItsCore) {
  const Scratch gone;
  const std::string program = gone /
                              "pr\xe9"
                              "cis 100%";  // No UTF-8.
  fs::copy_file(sample("partial_preload"), program);
  const std::string core = crash(gone, {program}, {"LD_PRELOAD=" + sample("libstandin.so")}).core;
  std::map<std::string, std::string> views;
  for (const char* view : {"why", "alloc", "threads", "cuda", "verdict", "--json"})
    views[view] = shell({view, core, "--all", "--save", saved_, "--with-values"}).output;
  fs::remove(program);
  fs::remove(core);
  for (const auto& [view, text] : views) {
    const Outcome outcome = shell({view, saved_, "--all"});
    EXPECT_EQ(outcome.output, text);
    EXPECT_EQ(outcome.status, 1);
  }
  EXPECT_EQ(run({{"sh", "-c", R"(cat "$1" | "$0" verdict --all -)", mpiwhy_path(), saved_}}).output,
            views["verdict"]);
}

TEST_F(Snapshots, LiveJobsWithCudaAndPythonComeBackWhole) {
  const GpuNode node({true, true, false});
  MpiJob job(node.job("openmpi", 2, "stray"), 2);
  const Json live = node.report(job.target() + Words{"--save", saved_});
  ASSERT_FALSE(live["ranks"][0]["cuda"]["contexts"].empty());
  EXPECT_EQ(Json::diff(live, shell_report({saved_})), Json::array());

  Program python({{"/usr/bin/python3", "-uc", "print('ready'); input()"}});
  python.wait_for("ready");
  EXPECT_TRUE(report_checked_against_snapshot(
                  {"-p", std::to_string(python.pid()), "--samples", "1"})["ranks"][0]["python"]
                  .is_object());
}

TEST_F(Snapshots, HoldNeitherMemoryNorOtherVariablesNorArguments) {
  Program python({{"/usr/bin/python3", "-uc", "kept = 'heap' + '-secret'; print('ready'); input()",
                   "argument-secret"},
                  {"API_TOKEN=variable-secret", "LD_PRELOAD=libm.so.6"}});
  python.wait_for("ready");
  shell({"-p", std::to_string(python.pid()), "--samples", "1", "--save", saved_});
  EXPECT_THAT(content(), HasSubstr(R"("preload":"libm.so.6")"));
  EXPECT_THAT(content(), Not(HasSubstr("secret")));
  EXPECT_THAT(content(), Not(HasSubstr("API_TOKEN")));
}

TEST_F(Snapshots, AnAlikeRankAddsLittle) {
  const std::string text = save_ring(6);
  const auto lines = split(text, "\n");
  ASSERT_EQ(lines.size(), 7);
  EXPECT_LT(lines.back().size() * 10, lines[1].size());
  EXPECT_EQ(shell_report({saved_, "--ranks", "2-3"})["ranks"].size(), 2);
}

TEST_F(Snapshots, DamageCostsOnlyTheRanksThatItHits) {
  const std::string whole = save_ring(3);
  write_file(saved_, whole.substr(0, whole.size() - 20));
  Json report = shell_report({saved_});
  EXPECT_EQ(report["ranks"].size(), 2);
  EXPECT_THAT(report["unread"].dump(), HasSubstr("lost 1 of its 3"));

  std::string wrong = whole;
  wrong.insert(wrong.rfind("\"like\""), R"("caller":{"module":99999},)");
  write_file(saved_, wrong);
  EXPECT_EQ(shell_report({saved_})["ranks"].size(), 2);

  write_file(saved_, whole.substr(0, 30));
  EXPECT_THAT(shell({saved_}).errors, HasSubstr("first line is damaged"));
  write_file(saved_, R"({"mpiwhy_snapshot":99,"new":true})");
  const Outcome later = shell({saved_});
  EXPECT_EQ(later.status, 2);
  EXPECT_THAT(later.errors, HasSubstr("use a later release"));
}

TEST_F(Snapshots, AFailedSaveKeepsTheOldFileAndStillGivesTheReport) {
  const std::string core = crash(folder_, {sample("bad_pointer"), "null-read"}).core;
  write_file(saved_, "older");
  const Outcome outcome =
      run({{"sh", "-c", R"(trap '' XFSZ; ulimit -f 1; "$0" verdict "$1" --save "$2")",
            mpiwhy_path(), core, saved_}});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.errors, HasSubstr("cannot be written"));
  EXPECT_THAT(outcome.output, HasSubstr("null-dereference"));
  EXPECT_EQ(content(), "older");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_.path()), {}), 2);
}

TEST_F(Snapshots, ADebuggerSavesOneToo) {
  const std::string core = crash(folder_, {sample("bad_pointer"), "null-read"}).core;
  gdb_core(sample("bad_pointer"), core, {"mpiwhy --save " + saved_});
  EXPECT_THAT(finding_names(shell_report({saved_})), ElementsAre("null-dereference cause"));
}

// All that the old report holds must still be there. Findings are made anew, so their words may
// change.
void expect_within(const Json& old, const Json& now, const std::string& path) {
  if (!old.is_structured()) {
    EXPECT_EQ(now, old) << path;
    return;
  }
  ASSERT_TRUE(old.is_object() ? now.is_object() : now.size() == old.size()) << path;
  for (const auto& [key, value] : old.items()) {
    if (key == "summary" || key == "evidence" || key == "fix" || key == "description") continue;
    expect_within(value, old.is_array() ? now.at(std::stoi(key)) : now.at(key),
                  fmt::format("{}/{}", path, key));
  }
}

TEST_F(Snapshots, ThoseOfEveryReleasedFormatStillOpenWhole) {
  int opened = 0;
  for (const auto& entry : fs::directory_iterator(source_path("tests/stored"))) {
    if (entry.path().extension() != ".snapshot") continue;
    const Outcome old =
        run({{"gzip", "-dc", fs::path(entry.path()).replace_extension(".json.gz")}});
    Json expected = Json::parse(old.output);
    // These hold equal samples and no witness, which a healthy loop would have left too.
    if (entry.path().stem() == "1-python" || entry.path().stem() == "1-strides")
      expected["findings"][0]["certainty"] = "likely";
    expect_within(expected, shell_report({entry.path()}), entry.path().filename());
    ++opened;
  }
  EXPECT_GE(opened, 3);
}

}  // namespace
}  // namespace mpiwhy::test
