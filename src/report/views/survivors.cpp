#include "report/views/survivors.h"

#include <algorithm>
#include <map>

#include "base/containers.h"
#include "base/rank_set.h"
#include "base/text.h"
#include "report/views/sentences.h"
#include "snapshot/unread_runtime.h"
#include "wording/activity.h"

namespace mpiwhy {
namespace {

// How much a process shows that it is not hung. The least is first.
enum class Standing : std::uint8_t { kUnknown, kWaits, kRuns, kProgresses };

class Survivor {
 public:
  Survivor(const Snapshot& process, bool is_plural, bool has_cause)
      : process_(process),
        leader_(leading_thread(process)),
        is_plural_(is_plural),
        has_cause_(has_cause) {}

  std::pair<Standing, std::string> describe() const {
    if (process_.was_lost()) return {Standing::kUnknown, lost()};
    if (const auto runtime = find_unread_runtime(process_))
      return {Standing::kUnknown, mpiwhy::describe(*runtime, is_plural_)};
    if (const auto& sent = process_.sent_signal; sent && !process_.exit) {
      return {Standing::kWaits,
              fmt::format("did not crash: {} came from {}", signal_name(sent->signal),
                          sent->sender ? fmt::format("pid {}", *sent->sender) : "outside")};
    }
    if (process_.run_state == RunState::kStopped && !process_.from_core)
      return {Standing::kWaits, fmt::format("did not crash, and {} stopped by a signal", is())};
    if (auto moving = motion()) return std::move(*moving);
    return {Standing::kWaits, "did not crash" + wait()};
  }

 private:
  const char* verb(const char* one, const char* many) const { return is_plural_ ? many : one; }
  const char* is() const { return verb("is", "are"); }

  std::string lost() const {
    return fmt::format(
        "{}{}",
        process_.observation->has_ended
            ? verb("ended while it was being read", "ended while they were being read")
            : "could not be read to the end",
        leader_ != nullptr && leader_->mpi
            ? fmt::format(", and {} last seen in {}", verb("was", "were"), leader_->mpi->name)
            : "");
  }

  std::optional<std::pair<Standing, std::string>> motion() const {
    const auto gets_on = [](const Thread& each) {
      return each.role == Thread::Role::kProgram &&
             (each.progress.made_call || each.progress.works_in_call);
    };
    const auto runs = [](const Thread& each) {
      return each.role == Thread::Role::kProgram && each.moved && !each.mpi &&
             (!each.wait || each.wait->kind != Wait::Kind::kSystemCall);
    };
    const auto& threads = process_.threads;
    const Thread* main =
        find_first(threads, [&](const Thread& each) { return each.tid == process_.pid; });
    if (find_first(threads, gets_on) != nullptr) {
      // A thread in the background may go on with its calls, whatever has become of the program.
      if (main == nullptr || gets_on(*main) || (main->wait && main->wait->is_for_a_thread()))
        return std::pair(Standing::kProgresses, fmt::format("{} making progress", is()));
      return std::pair(
          runs(*main) ? Standing::kRuns : Standing::kWaits,
          fmt::format("{} MPI calls, but not in the main thread", verb("makes", "make")));
    }
    const bool has_traffic = process_.observation && process_.observation->has_traffic();
    const std::string_view traffic = has_traffic ? ", and data moves between ranks" : "";
    if (leader_ != nullptr && leader_->mpi && leader_->mpi->polls && process_.samples > 1) {
      return std::pair(
          has_traffic ? Standing::kRuns : Standing::kWaits,
          fmt::format("{} with {}{}", verb("polls", "poll"), leader_->mpi->name, traffic));
    }
    if (leader_ != nullptr && leader_->progress.may_have_moved && has_traffic) {
      return std::pair(Standing::kRuns,
                       fmt::format("{} in {} in every sample{}", verb("was", "were"),
                                   leader_->mpi->name, traffic));
    }
    if (leader_ != nullptr && leader_->mpi) {
      if (main == nullptr || !runs(*main)) return std::nullopt;
      return std::pair(Standing::kRuns,
                       fmt::format("{} running in the main thread, while another is in {}", is(),
                                   leader_->mpi->name));
    }
    if (find_first(threads, runs) == nullptr) {
      if (!has_traffic) return std::nullopt;
      return std::pair(Standing::kRuns, fmt::format("{} outside MPI in every sample{}",
                                                    verb("was", "were"), traffic));
    }
    return std::pair(Standing::kRuns, fmt::format("{} running{}{}", is(),
                                                  process_.mpi ? " outside MPI" : "", traffic));
  }

  std::string wait() const {
    if (leader_ == nullptr) return "";
    if (const auto& call = leader_->mpi) {
      const bool is_unexplained = call->is_collective() && process_.samples > 1 && !has_cause_;
      return fmt::format(", and {} in {}{}", is(), call->name,
                         is_unexplained ? "; no rank is seen to hold that up" : "");
    }
    const auto& wait = leader_->wait;
    if (wait && wait->owner && process_.rank)
      return fmt::format(", and {} for a lock or a thread", verb("waits", "wait"));
    if (leader_->gpu_wait() != nullptr)
      return fmt::format(", and {} for {}", verb("waits", "each waits"), mpiwhy::describe(*wait));
    if (wait && (wait->system_call == "wait4" || wait->system_call == "waitid"))
      return fmt::format(", and {} for a child process, which -p can read",
                         verb("waits", "each waits"));
    const Frame* place = process_.exit ? process_.place_of(*leader_) : nullptr;
    if (place != nullptr && place->function)
      return fmt::format(", and {} in {}", is(), short_name(*place));
    if (!wait || !process_.rank) return "";
    return wait->kind != Wait::Kind::kSystemCall
               ? fmt::format(", and {} to be woken by another thread", verb("waits", "wait"))
               : fmt::format(", and {} in {}", is(),
                             wait->system_call ? *wait->system_call + "()" : "a system call");
  }

  const Snapshot& process_;
  const Thread* leader_;
  bool is_plural_;
  bool has_cause_;
};

std::vector<bool> told_elsewhere(const Diagnosis& job) {
  std::vector<bool> is_told(job.processes.size());
  for (const RankWait& wait : job.waits) {
    for (const std::size_t index : wait.processes) is_told[index] = true;
  }
  for (const Finding& finding : job.findings) {
    for (const std::size_t index : finding.processes)
      is_told[index] = is_told[index] || finding.shown_thread;
  }
  return is_told;
}

std::optional<std::string> unread_ranks(const Diagnosis& job) {
  std::vector<int> ranks;
  const AbsentRank* first = nullptr;
  for (const AbsentRank& each : job.absent) {
    if (each.fate != AbsentRank::Fate::kUnread) continue;
    ranks.push_back(each.rank);
    if (first == nullptr) first = &each;
  }
  if (first == nullptr) return std::nullopt;
  return fmt::format("{} could not be read: rank {} {}.", capitalized(ranks_in_words(ranks)),
                     first->rank, first->detail);
}

std::string conclusion(const Diagnosis& job, Standing least) {
  const auto is_missing = [](const Module& each) { return !each.readable; };
  const auto lacks_files = [&](const Snapshot& each) {
    return each.modules.empty() || find_first(each.modules, is_missing) != nullptr;
  };
  const std::string_view libraries =
      find_first(job.processes, lacks_files) == nullptr
          ? "The allocators and runtimes that are loaded do not clash."
          : "The allocators and runtimes that could be read do not clash.";
  constexpr std::array kOfHangs = {
      "Whether the job hangs is unknown.", "No cause is found, but a hang is not ruled out.",
      "Nothing is seen to be blocked, but a loop that spins for ever looks like work.",
      "No deadlock is seen."};
  return fmt::format("{} {}", kOfHangs.at(static_cast<std::size_t>(least)), libraries);
}

bool lacks_ranks(const Diagnosis& job) {
  const auto jobs = job.by_job();
  return std::any_of(jobs.begin(), jobs.end(), [&](const auto& members) {
    return job.processes[members.front()].size > std::ssize(members);
  });
}

}  // namespace

SurvivorLines describe_survivors(const Diagnosis& job) {
  const std::vector<bool> is_told = told_elsewhere(job);
  Standing least =
      job.waits.empty() && !lacks_ranks(job) ? Standing::kProgresses : Standing::kWaits;
  std::map<std::pair<Standing, std::string>, std::vector<std::size_t>> groups;
  for (std::size_t index = 0; index < job.processes.size(); ++index) {
    const Snapshot& process = job.processes[index];
    if (process.has_died() || is_told[index]) continue;
    const auto group = groups.try_emplace(Survivor(process, false, false).describe()).first;
    group->second.push_back(index);
    least = std::min(least, group->first.first);
  }
  SurvivorLines lines;
  if (auto line = job.has_cause() ? std::nullopt : unread_ranks(job)) {
    lines.unknown.push_back(std::move(*line));
    least = Standing::kUnknown;
  }
  for (const auto& [key, processes] : groups) {
    const Survivor first(job.processes[processes.front()], processes.size() > 1, job.has_cause());
    (key.first == Standing::kUnknown ? lines.unknown : lines.others)
        .push_back(fmt::format("{} {}.", subject(job, processes), first.describe().second));
  }
  lines.conclusion = conclusion(job, least);
  lines.all_progress = least == Standing::kProgresses;
  return lines;
}

}  // namespace mpiwhy
