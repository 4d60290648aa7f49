// Damaged and missing files: a clear reason, the rest still read, nothing made up.
#include <elf.h>
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "base/text.h"
#include "support/crash.h"
#include "support/fronts.h"

namespace mpiwhy::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// A crash of copies of a sample and of its allocator, which a test may then remove or replace.
class BadInput : public testing::Test {
 protected:
  BadInput() {
    fs::copy_file(sample("partial_preload"), program_);
    fs::copy_file(sample("libstandin.so"), library_);
    core_ = crash(cores_, {program_}, {"LD_PRELOAD=" + library_}).core;
  }

  std::string cut_core(double fraction) const {
    const std::string whole = read_whole_file(core_).value();
    write_file(
        files_ / "cut",
        whole.substr(0, static_cast<std::size_t>(static_cast<double>(whole.size()) * fraction)));
    return files_ / "cut";
  }

  static void expect_refusal(const std::string& path, const std::string& reason) {
    const Outcome outcome = shell({path, "--json"});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.errors, AllOf(HasSubstr(path), HasSubstr(reason)));
    const Json report = report_in(outcome);
    EXPECT_EQ(report["ranks"], Json::array());
    EXPECT_EQ(report["unread"].at(0)["source"], path);
  }

  static std::string build_id() {
    const Outcome notes = run(
        {{"sh", "-c", R"(readelf -n "$0" | sed -n 's/.*Build ID: //p')", sample("libstandin.so")}});
    return notes.output.substr(0, 40) + " ";
  }

  void expect_library_refused(const Json& report, const std::string& reason) const {
    ASSERT_EQ(report["unread"].size(), 1);
    EXPECT_EQ(report["unread"][0]["source"], library_);
    EXPECT_THAT(report["unread"][0]["reason"].dump(),
                AllOf(HasSubstr(reason), HasSubstr("the one with build id " + build_id())));
    const Json& thread = report["ranks"][0]["threads"][0];
    EXPECT_EQ(thread["frames"].back()["module"], library_);
    EXPECT_EQ(thread["frames"].back()["function"], nullptr);
    EXPECT_THAT(thread["cut_because"].dump(), HasSubstr("libmine.so"));
    // A slot that was filled in is in the core, so it is still known.
    EXPECT_EQ(module_named(report["ranks"][0], "/program")["providers"]["free"], library_);
    for (const Json& finding : report["findings"])
      EXPECT_NE(finding["certainty"], "proved") << finding;
  }

  Scratch files_;
  Scratch cores_;
  const std::string program_ = files_ / "program";
  const std::string library_ = files_ / "libmine.so";
  std::string core_;
};

TEST_F(BadInput, FilesThatAreNoCores) {
  write_file(files_ / "empty", "");
  write_file(files_ / "notes.txt", "Segmentation fault\n");
  fs::create_directory(files_ / "folder");
  ASSERT_EQ(
      run({{"sh", "-c", "mkfifo pipe && gzip -c $0 > packed", program_}, {}, files_.path()}).status,
      0);
  expect_refusal(files_ / "absent", "No such file");
  expect_refusal(files_ / "empty", "is empty");
  expect_refusal(files_ / "notes.txt", "is not a core");
  expect_refusal(files_ / "folder", "holds no core");
  expect_refusal(files_ / "pipe", "not a regular file");
  expect_refusal(files_ / "packed", "is a program");
  expect_refusal(program_, "is a program");
  expect_refusal(cut_core(0.0005), "cut short");
}

TEST_F(BadInput, ACoreOfAnotherArchitectureIsRefusedByName) {
  const auto with = [&](char width, char order, const std::string& type_and_machine) {
    std::string start = read_whole_file(core_).value().substr(0, 4096);
    start.replace(EI_CLASS, 2, {width, order}).replace(EI_NIDENT, 4, type_and_machine);
    write_file(files_ / "foreign", start);
    return files_ / "foreign";
  };
  expect_refusal(with(ELFCLASS64, ELFDATA2LSB, {ET_CORE, 0, static_cast<char>(EM_RISCV), 0}),
                 "RISC-V");
  expect_refusal(with(ELFCLASS64, ELFDATA2MSB, {0, ET_CORE, 0, EM_PPC64}), "POWER");
  expect_refusal(with(ELFCLASS32, ELFDATA2LSB, {ET_CORE, 0, EM_386, 0}), "32-bit");
}

TEST_F(BadInput, ACompressedCoreReadsTheSameUnderSystemdsNameAndThroughAPipe) {
  const Json plain = shell_report({core_});
  for (const std::string tool : {"zstd", "lz4", "gzip", "xz", "bzip2"}) {
    SCOPED_TRACE(tool);
    const Scratch folder;
    const std::string packed =
        folder / ("core.program.1000.0123456789abcdef.4711.1700000000000000." + tool);
    ASSERT_EQ(run({{"sh", "-c", R"("$0" -1 -c <"$1" >"$2")", tool, core_, packed}}).status, 0);
    for (const Json& report :
         {shell_report({packed}), shell_report({folder.path()}),
          report_in(run({{"sh", "-c", R"(cat "$1" | "$0" --json -)", mpiwhy_path(), packed}}))}) {
      EXPECT_EQ(report["findings"], plain["findings"]);
      EXPECT_EQ(report["ranks"].at(0)["threads"], plain["ranks"][0]["threads"]);
      EXPECT_EQ(report["unread"], Json::array());
    }
    fs::resize_file(packed, fs::file_size(packed) * 2 / 3);
    const Outcome cut = shell({packed, "--all"});
    EXPECT_THAT(cut.both(), testing::AnyOf(HasSubstr("cut short"), HasSubstr("cannot be unpacked"),
                                           HasSubstr("holds nothing")));
  }
}

TEST_F(BadInput, UnpackingLeavesNothingBehindAndNamesALackOfRoom) {
  const Scratch temporary;
  ASSERT_EQ(run({{"gzip", "-1", core_}}).status, 0);
  const Words command = {mpiwhy_path(), core_ + ".gz"};
  EXPECT_EQ(run({command, {"TMPDIR=" + temporary.path()}}).status, 1);
  const Outcome full =
      run({Words{"sh", "-c", R"(trap '' XFSZ; ulimit -f 8; exec "$@")", "sh"} + command,
           {"TMPDIR=" + temporary.path()}});
  EXPECT_EQ(full.status, 2);
  EXPECT_THAT(full.errors, AllOf(HasSubstr(temporary.path()), HasSubstr("Set TMPDIR")));
  EXPECT_TRUE(fs::is_empty(temporary.path()));
}

TEST_F(BadInput, OneBadFileDoesNotCostTheOthers) {
  write_file(cores_ / "core.empty", "");
  write_file(cores_ / "job.out", "This is not meant to be a core, and is passed over.\n");
  const Outcome outcome = shell({cores_.path(), core_, "--json"});
  EXPECT_EQ(outcome.status, 1);
  const Json report = report_in(outcome);
  EXPECT_EQ(report["ranks"].size(), 1);
  ASSERT_EQ(report["unread"].size(), 1);
  EXPECT_EQ(report["unread"][0]["source"], cores_ / "core.empty");
  EXPECT_THAT(shell({cores_.path()}).output,
              AllOf(HasSubstr("allocator-mismatch"), HasSubstr("core.empty is empty")));
  EXPECT_THAT(shell({"verdict", cores_.path()}).errors, HasSubstr("core.empty is empty"));
}

TEST_F(BadInput, ACutCoreGivesOnlyWhatTheWholeOneGives) {
  MPIWHY_NEEDS_KERNEL_CORES();
  const Json whole = shell_report({core_})["ranks"][0];
  for (const double fraction : {0.1, 0.3, 0.5, 0.6, 0.7, 0.9, 0.97}) {
    SCOPED_TRACE(fraction);
    const Json report = shell_report({cut_core(fraction)});
    EXPECT_THAT(
        report["unread"].at(0)["reason"].dump(),
        HasSubstr(fmt::format("cut short: {} of its {} are missing",
                              size_in_words(fs::file_size(core_) - fs::file_size(files_ / "cut")),
                              size_in_words(fs::file_size(core_)))));
    const Json& rank = report["ranks"].at(0);
    EXPECT_EQ(rank["crash"]["address"], whole["crash"]["address"]);
    const Json& frames = rank["threads"][0]["frames"];
    for (std::size_t i = 0; i < frames.size(); ++i)
      EXPECT_EQ(frames[i], whole["threads"][0]["frames"].at(i));
    for (const Json& module : rank["allocator"]["modules"]) {
      for (const auto& [symbol, provider] : module["providers"].items()) {
        EXPECT_EQ(provider, module_named(whole, module["path"])["providers"][symbol]);
      }
    }
    for (const Json& finding : report["findings"]) {
      EXPECT_TRUE(finding["id"] == "allocator-mismatch" || finding["severity"] == "hazard" ||
                  finding["certainty"] == "possible")
          << finding;
    }
  }
}

// It has its notes last.
TEST_F(BadInput, ACutCoreOfGcoresIsRefusedWithTheLoss) {
  core_ = files_ / "gcore";
  gdb_live({{program_}, {"LD_PRELOAD=" + library_}}, {"gcore " + core_});
  expect_refusal(cut_core(0.5), "are missing, with all its threads");
}

TEST_F(BadInput, AMissingLibraryIsNamedAndCanBeSupplied) {
  const Scratch elsewhere;
  fs::create_directories(elsewhere.path() + files_.path());
  fs::rename(library_, elsewhere.path() + library_);
  expect_library_refused(shell_report({core_}), "No such file");
  EXPECT_THAT(shell({core_}).output, Not(HasSubstr("No allocator is at fault")));
  for (const Words& options :
       {Words{"--sysroot", elsewhere.path()}, Words{"--file", elsewhere.path() + library_}}) {
    EXPECT_THAT(finding_names(shell_report(options + Words{core_})),
                ElementsAre("allocator-mismatch cause"));
  }
}

// The real client, on a folder that is laid out as a server's answers are.
TEST_F(BadInput, MissingFilesAndDebugFilesAreFoundByBuildId) {
  const Scratch served;
  const Outcome prepared = run({{"sh", "-c", R"sh(
      id=$(readelf -n "$0" | sed -n 's/.*Build ID: //p')
      mkdir -p buildid/$id root/usr/lib/debug/.build-id/$(echo $id | cut -c-2) &&
      objcopy --only-keep-debug "$0" buildid/$id/debuginfo && strip "$0" && cp "$0" buildid/$id/executable &&
      cp buildid/$id/debuginfo root/usr/lib/debug/.build-id/$(echo $id | sed 's|..|&/|').debug)sh",
                                 library_},
                                {},
                                served.path()});
  ASSERT_EQ(prepared.status, 0) << prepared.errors;
  const auto has_line = [&](const Json& report) {
    const Json& frames = report["ranks"].at(0)["threads"][0]["frames"];
    return std::any_of(frames.begin(), frames.end(), [&](const Json& each) {
      return each["module"] == library_ && !each["line"].is_null();
    });
  };
  EXPECT_FALSE(has_line(shell_report({core_})));
  EXPECT_TRUE(has_line(shell_report({core_, "--sysroot", served / "root", "--system-lines"})));

  fs::remove(library_);
  const Json report = report_in(run(
      {{mpiwhy_path(), core_, "--json"},
       {"DEBUGINFOD_URLS=file://" + served.path(), "DEBUGINFOD_CACHE_PATH=" + served / "cache"}}));
  EXPECT_THAT(finding_names(report), ElementsAre("allocator-mismatch cause"));
  EXPECT_EQ(report["unread"], Json::array());
  EXPECT_TRUE(has_line(report));
}

TEST_F(BadInput, ARebuiltLibraryIsRefusedInEveryFrontEnd) {
  fs::copy_file(sample("variants/debug_pie_now/libstandin.so"), library_,
                fs::copy_options::overwrite_existing);
  expect_library_refused(shell_report({core_}), "rebuilt");
  fs::copy_file(library_, cores_ / "libmine.so");
  EXPECT_THAT(shell_report({core_})["unread"].dump(),
              HasSubstr(cores_ / "libmine.so is not the file that was loaded"));
  expect_library_refused(report_in(gdb_core(program_, core_, {"mpiwhy --json"})), "rebuilt");
  expect_library_refused(report_in(lldb_core(program_, core_, {"mpiwhy --json"})), "rebuilt");
}

TEST_F(BadInput, AMovedProgramIsTakenFromTheCommandLineOrTheDebugger) {
  fs::rename(program_, files_ / "renamed");
  EXPECT_EQ(shell_report({core_})["unread"].at(0)["source"], program_);
  EXPECT_EQ(shell_report({files_ / "renamed", core_})["unread"], Json::array());
  EXPECT_EQ(report_in(gdb_core(files_ / "renamed", core_, {"mpiwhy --json"}))["unread"],
            Json::array());
}

TEST_F(BadInput, ACoreOnStandardInput) {
  EXPECT_EQ(run({{"sh", "-c", R"(cat "$1" | "$0" -)", mpiwhy_path(), core_}}).status, 1);
}

TEST_F(BadInput, RandomDamageNeverCrashesTheEngine) {
  const std::string whole = read_whole_file(core_).value();
  for (unsigned seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    std::string damaged = whole;
    // Half the rounds aim at the tables and notes at the start.
    const std::size_t reach = seed % 2 == 0 ? 8192 : whole.size();
    for (std::size_t i = 0; i < reach / 200; ++i)
      damaged.at(random() % reach) = static_cast<char>(random());
    write_file(files_ / "damaged", damaged);
    const Outcome outcome = shell({"alloc", files_ / "damaged", "--json"});
    ASSERT_LE(outcome.status, 2) << "seed " << seed << outcome.errors;
    EXPECT_EQ(report_in(outcome)["format"], 1) << "seed " << seed;
  }
}

}  // namespace
}  // namespace mpiwhy::test
