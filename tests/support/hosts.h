// A fixture with the hosts login, n1 and n2, which tests/cluster.sh makes out of namespaces.
#pragma once

#include <gmock/gmock.h>

#include <filesystem>

#include "base/text.h"
#include "support/crash.h"
#include "support/mpi_job.h"

namespace mpiwhy::test {

inline Words hosts_in(const Json& report) {
  Words hosts;
  for (const Json& rank : report.at("ranks")) hosts.push_back(rank.at("host"));
  return hosts;
}

class Hosts : public testing::Test {
 protected:
  // `packages` is a folder of unpacked packages that the hosts see as installed.
  void start(const std::string& kind, const std::string& packages = "") {
    MPIWHY_NEEDS(geteuid() == 0, "making hosts out of namespaces needs root");
    if (!packages.empty()) std::filesystem::create_symlink(packages, home_ / "packages");
    hosts_.emplace(Launch{{script_, home_.path(), kind}});
    hosts_->wait_for("ready");
  }

  void TearDown() override {
    if (hosts_) hosts_->finish();
  }

  // UCX would take the hosts for one, since they have one kernel.
  Words on(const std::string& host) const {
    return {script_,
            home_.path(),
            "on",
            host,
            "env",
            "UCX_TLS=tcp,self",
            "OMPI_MCA_mpi_yield_when_idle=1",
            "OMPI_MCA_btl=self,tcp",
            "OMPI_MCA_pml=ob1"};
  }

  Words noting_pid() const {
    return {"sh", "-c", R"(echo $$ >"$0"; exec "$@")", home_ / "launcher"};
  }
  std::string launcher_pid() const {
    return std::string(trim(read_whole_file(home_ / "launcher").value()));
  }

  Json report_on(const std::string& host, const Words& arguments) const {
    return report_in(run({on(host) + before_mpiwhy_ + Words{mpiwhy_path(), "--json"} + arguments}));
  }

  // The ranks may still be on their way into their last calls.
  Json expect_cause(const std::string& host, const Words& arguments,
                    const std::string& cause) const {
    Json report;
    for (int look = 0; look < 4 && (report.is_null() || causes_in(report).empty()); ++look)
      report = report_on(host, arguments);
    EXPECT_THAT(causes_in(report), testing::ElementsAre(cause))
        << join(arguments, " ") << report["findings"] << report["unread"];
    EXPECT_EQ(hosts_in(report), hosts_of_ranks_);
    return report;
  }

  static Words ring(const std::string& mpi) { return {sample("messages." + mpi), "ring", seed()}; }

  Words hosts_of_ranks_ = {"n1", "n1", "n2", "n2"};
  Words before_mpiwhy_;
  const std::string script_ = source_path("tests/cluster.sh");
  const Scratch home_;
  std::optional<Program> hosts_;
};

}  // namespace mpiwhy::test
