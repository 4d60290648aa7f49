#include "support/mpi_job.h"

#include <sched.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <random>

#include "base/error.h"
#include "base/text.h"

namespace mpiwhy::test {

std::string seed() {
  static const std::string value = [] {
    const char* given = std::getenv("MPIWHY_TEST_SEED");
    std::string drawn = given != nullptr ? given : std::to_string(std::random_device()() % 1000000);
    std::cout << "MPIWHY_TEST_SEED=" << drawn << '\n' << std::flush;
    return drawn;
  }();
  return value;
}

Words rank_command(const JobPlan& plan) {
  return plan.wrapper +
         Words{sample(fmt::format("variants/{}/{}.{}", plan.variant, plan.sample, plan.mpi)),
               plan.mode, seed()};
}

// Hung ranks spin, and would starve the debuggers if they had every processor.
Words launcher(const std::string& mpi) {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  int first = 0;
  while (!CPU_ISSET(first, &allowed)) ++first;
  return Words{"taskset", "-c", std::to_string(first), "mpirun." + mpi} +
         (mpi == "openmpi" ? Words{"--allow-run-as-root", "--oversubscribe", "--bind-to", "none"}
                           : Words());
}

MpiJob::MpiJob(const JobPlan& plan)
    : MpiJob(
          test::launcher(plan.mpi) + Words{"-n", std::to_string(plan.ranks)} + rank_command(plan),
          plan.ranks) {}

MpiJob::MpiJob(const Words& command, int ranks, std::optional<uid_t> user) : size_(ranks) {
  if (user) chmod(folder_.path().c_str(), ACCESSPERMS);
  // A launcher that is killed leaves its files behind.
  const Words environment = {"TMPDIR=" + folder_.path(), "HOME=" + folder_.path(),
                             "OMPI_MCA_btl_vader_backing_directory=" + folder_.path()};
  launcher_.emplace(Launch{command, environment, folder_.path(), false, user});
  wait_until("every rank to be ready", [&] {
    const std::string printed = launcher_->wait_for("ready=1");
    for (const std::string_view line : split(printed, "\r\n")) {
      const auto fields = split(line.substr(std::min(line.find("rank="), line.size())), " =");
      for (std::size_t i = 0; i + 1 < fields.size(); i += 2) {
        said_[parse_int(fields[1]).value()][std::string(fields[i])] =
            parse_int(fields[i + 1]).value_or(0);
      }
    }
    return std::count_if(said_.begin(), said_.end(),
                         [](const auto& each) { return each.second.contains("ready"); }) == ranks;
  });
}

// A stopped rank would outlive its launcher. The variable shows that a pid is still that rank's.
void MpiJob::end() {
  for (const auto& [rank, values] : said_) {
    const std::string environment =
        read_whole_file(fmt::format("/proc/{}/environ", values.at("pid"))).value_or("");
    if (environment.find(folder_.path()) != std::string::npos) kill(values.at("pid"), SIGKILL);
  }
  if (!launcher_->is_running()) return;
  kill(launcher_->pid(), SIGTERM);
  try {
    launcher_->finish();
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
  }
}

void MpiJob::settle(std::optional<int> busy) {
  wait_until("the ranks to block", [&] {
    const Json report = shell_report(target() + Words{"--samples", "2"});
    for (const Json& rank : report.at("ranks")) {
      for (const Json& thread : rank.at("threads")) {
        if (thread.at("moved") == true && thread.at("helper") == false &&
            rank.at("rank") != busy.value_or(-1))
          return false;
      }
    }
    return true;
  });
}

std::string MpiJob::take_cores() const {
  std::string cores = folder_ / "cores";
  std::filesystem::create_directory(cores);
  Words command = {"gdb",
                   "-q",
                   "-nx",
                   "-batch",
                   "--readnever",
                   "-iex",
                   "set auto-solib-add off",
                   "-iex",
                   "set debug-file-directory /nonexistent"};
  for (int rank = 0; rank < size_; ++rank) {
    if (state_of(pid(rank)) == '?') continue;
    command = command + Words{"-ex", fmt::format("attach {}", pid(rank)),
                              "-ex", fmt::format("gcore {}/core.{}", cores, rank),
                              "-ex", "detach"};
  }
  const Outcome outcome = run({command});
  if (outcome.status != 0) throw Error("gcore failed:\n{}", outcome.both());
  return cores;
}

char state_of(int pid) {
  const std::string stat = read_whole_file(fmt::format("/proc/{}/stat", pid)).value_or("");
  return stat.empty() ? '?' : stat.at(stat.rfind(')') + 2);
}

Json rank_in(const Json& report, int rank) {
  for (const Json& each : report.at("ranks")) {
    if (each.at("rank") == rank) return each;
  }
  throw Error("rank {} was not read: {}", rank, report.at("unread").dump());
}

std::string finding(const std::string& id, std::vector<int> ranks) {
  std::sort(ranks.begin(), ranks.end());
  return id + " " + Json(ranks).dump();
}

Words causes_in(const Json& report) {
  Words causes;
  for (const Json& each : report.at("findings")) {
    if (each.at("severity") == "cause")
      causes.push_back(each.at("id").get<std::string>() + " " + each.at("ranks").dump());
  }
  return causes;
}

Json as_reported(int value) {
  return value == kWildcard ? Json("any") : value == kNone ? Json() : Json(value);
}

}  // namespace mpiwhy::test
