#include "support/watched_run.h"

#include <gtest/gtest.h>

#include <filesystem>

namespace mpiwhy::test {

Launch watched(const Scratch& folder, const Words& options, const Words& line,
               const Words& before) {
  return {before + Words{mpiwhy_path(), "run"} + options + Words{"--"} + line,
          {"TMPDIR=" + folder.path(), "OMPI_MCA_btl_vader_backing_directory=" + folder.path(),
           "OMPI_MCA_odls_base_sigkill_timeout=0"},
          folder.path()};
}

WatchedRun run_watched(const Words& options, const Words& line, const Words& before) {
  const Scratch folder;
  const Outcome outcome =
      run(watched(folder, options + Words{"--json", "--output", folder / "report"}, line, before));
  for (const auto& entry : std::filesystem::directory_iterator(folder.path()))
    EXPECT_FALSE(entry.path().filename().native().starts_with(".mpiwhy")) << "was left behind";
  return {outcome, parse_report(read_whole_file(folder / "report").value_or("null"))};
}

Json report_checked_against_snapshot(const Words& target) {
  const Scratch folder;
  Json report = shell_report(target + Words{"--save", folder / "saved", "--with-values"});
  EXPECT_EQ(Json::diff(report, shell_report({folder / "saved"})), Json::array());
  return report;
}

}  // namespace mpiwhy::test
