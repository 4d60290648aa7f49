#include "run/supervisor.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <set>

#include "base/containers.h"
#include "base/text.h"
#include "store/snapshot_file.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestSilence = 15s;     // between one node's answer and the next
constexpr auto kLastAnswers = 1s;         // once the launcher has ended
constexpr auto kLaunchersLastWords = 3s;  // the report comes after them, if they come at all
constexpr auto kGraceOfLauncher = 8s;
constexpr int kSamplesAtTermination = 3;
constexpr int kSignalStatus = 128;

template <typename Test>
bool any_process(const Job& job, Test test) {
  return std::any_of(job.processes.begin(), job.processes.end(), test);
}

// A plain exit may be the program's own way to end; only the job's status shows that it was not.
bool has_failed_for_sure(const Snapshot& process) {
  const Thread* thread = process.ending_thread();
  const bool is_by_library = thread != nullptr && thread->mpi;
  return process.has_died() &&
         (process.crash || process.exit->kind != Exit::Kind::kStatus || is_by_library);
}

// Whatever --ranks says, a rank that has died is reported.
CollectOptions with_the_dead(CollectOptions options, const std::vector<Job>& parts,
                             const std::optional<Job>& earlier) {
  if (!options.ranks) return options;
  std::string ranks = options.ranks->text();
  const auto add = [&](const Job& part) {
    for (const Snapshot& process : part.processes) {
      if (process.rank && process.has_died()) ranks += fmt::format(",{}", *process.rank);
    }
  };
  std::for_each(parts.begin(), parts.end(), add);
  if (earlier) add(*earlier);
  options.ranks = RankSet::parse(ranks);
  return options;
}

class Supervisor {
 public:
  Supervisor(Descriptor listener, const RunSettings& settings, int launcher, int front,
             const Reporting& reporting)
      : settings_(settings),
        reporting_(reporting),
        launcher_(launcher),
        front_(front),
        channel_(front),
        place_(settings.folder),
        watcher_(std::move(listener), settings, reporting.render) {
    watcher_.fall_back_on(launcher);
  }

  void run() {
    while (!ended_at_ || round_is_open_ ||
           (ending_at_ && !watcher_.is_idle() && Clock::now() < *ending_at_ + kGraceOfLauncher)) {
      watcher_.step(ended_at_ ? -1 : front_);
      listen_to_front();
      follow_round();
      look_for_hang();
      if (report_at_ && Clock::now() > *report_at_) report_pending();
      if (ending_at_ && !ended_at_ && Clock::now() > *ending_at_ + kGraceOfLauncher)
        kill(launcher_, SIGKILL);
    }
    if (report_at_) report_pending();
    if (!has_reported_) report_afterwards();
    place_.remove();
  }

 private:
  void listen_to_front() {
    bool is_terminating = take_termination_signal();
    if (ended_at_) return;
    if (front_ < 0 && procfs::status(launcher_, launcher_).value_or(procfs::Status()).has_ended())
      ended_at_ = Clock::now();
    while (front_ >= 0 && !ended_at_ && channel_.has_message_within(0ms)) {
      const auto message = channel_.receive();
      if (!message) front_ = -1;
      if (message && message->verb == run_verb::kTerminating) is_terminating = front_waits_ = true;
      if (message && message->verb == run_verb::kEnded) {
        status_ = parse_int(message->payload);
        ended_at_ = Clock::now();
        watcher_.catch_up();  // The launcher itself may be what the OOM killer chose.
      }
    }
    if (is_terminating && !ended_at_ && !place_.nodes().empty()) {
      was_terminated_ = true;
      watcher_.call_round(kSamplesAtTermination, false);
    }
  }

  void follow_round() {
    const Notices notices = place_.notices().value_or(Notices());
    const bool was_open = std::exchange(round_is_open_, notices.round > notices.closed_round);
    if (!round_is_open_) {
      if (std::exchange(front_waits_, false)) channel_.send(run_verb::kRead);
      return;
    }
    const std::vector<std::string> answered = place_.who_answered(notices.round);
    if (std::exchange(answers_, answered.size()) != answered.size() || !was_open)
      last_answer_ = Clock::now();
    const std::set<std::string> heard(answered.begin(), answered.end());
    std::vector<std::string> silent;
    for (const auto& [node, status] : place_.nodes()) {
      if (!heard.contains(node) && !is_dead(node))
        silent.push_back(node.substr(0, node.rfind('@')));
    }
    const bool is_late = Clock::now() > last_answer_ + kLongestSilence ||
                         (ended_at_ && Clock::now() > *ended_at_ + kLastAnswers);
    if ((!silent.empty() || answered.empty()) && !is_late) return;

    Job job = gather(notices.round, answered, is_hung_ && silent.empty());
    for (const std::string& node : silent)
      job.unread.push_back(
          {"node " + node, "did not answer in time: it is down, or its ranks have ended"});
    round_is_open_ = false;
    judge(std::move(job));
    place_.close_round(notices.round);
  }

  Job gather(int round, const std::vector<std::string>& nodes, bool is_whole = false) const {
    std::vector<Job> parts;
    std::vector<Unread> lost;
    for (const std::string& node : nodes) {
      try {
        parts.push_back(decode_job(place_.answer(round, node), "the answer of " + node));
      } catch (const Error& error) {
        lost.push_back({"the answer of " + node, error.what()});
      }
    }
    Collector collector(with_the_dead(reporting_.collect, parts, pending_));
    for (Unread& each : lost) collector.note_unread(std::move(each));
    // Of two readings of a process, the one that saw it die comes first.
    const auto add_dead_of = [&](const Job& part) {
      Job dead;
      std::copy_if(part.processes.begin(), part.processes.end(), std::back_inserter(dead.processes),
                   [](const Snapshot& each) { return each.exit && each.has_died(); });
      collector.add_read(std::move(dead));
    };
    // Nothing has held the launcher back after an OOM kill, so what is missing then is no news.
    bool has_oom_victim = false;
    for (const Job& part : parts) {
      add_dead_of(part);
      has_oom_victim = has_oom_victim || any_process(part, [](const Snapshot& each) {
                         return each.exit && each.exit->kind == Exit::Kind::kOomKill;
                       });
    }
    for (Job& part : parts) collector.add_read(std::move(part));
    if (pending_ && round != 0) add_dead_of(*pending_);
    if (round != 0 && !has_oom_victim) collector.account_for_the_rest(is_whole);
    return collector.finish();
  }

  void judge(Job job) {
    if (is_hung_) {
      deliver(fmt::format("Ranks have waited in the same calls for {:g} s, so the job is ended.",
                          settings_.hang_after.count()),
              has_reported_ && is_closed_ ? std::nullopt : std::optional(std::move(job)));
      return end_job();
    }
    if (any_process(job, has_failed_for_sure)) {
      close();
      report_at_ = Clock::now() + kLaunchersLastWords;
      pending_ = std::move(job);
    } else if (any_process(job, [](const Snapshot& each) { return each.has_died(); })) {
      if (!pending_) pending_ = std::move(job);
    } else if (!job.processes.empty() &&
               (was_terminated_ ||
                any_process(job, [](const Snapshot& each) { return each.exit.has_value(); }))) {
      deliver("The job got SIGTERM, as at a time limit. This is where its ranks were.",
              std::move(job));
    }
  }

  void close() {
    is_closed_ = true;
    place_.mark_reported();
  }

  void deliver(const std::string& occasion, std::optional<Job> job) {
    if (job) {
      for (Snapshot& process : job->processes) process.from_file = true;  // They will be gone.
    }
    reporting_.deliver(occasion, std::move(job));
    has_reported_ = true;
  }

  void report_pending() {
    report_at_.reset();
    deliver("", std::exchange(pending_, std::nullopt));
  }

  // A watcher that was killed with its step leaves its last status behind.
  bool is_dead(const std::string& node) const {
    const auto known = heard_.find(node);
    return known != heard_.end() &&
           Clock::now() > known->second.second + 3 * settings_.period() + kLongestSilence;
  }

  void look_for_hang() {
    if (settings_.hang_after.count() == 0 || is_hung_ || round_is_open_ || ended_at_ ||
        report_at_ || Clock::now() < looked_at_ + settings_.period() / 4)
      return;
    looked_at_ = Clock::now();
    bool some_wait = false;
    bool some_progress = false;
    const auto nodes = place_.nodes();
    if (!nodes.empty() || !is_closed_) ranks_seen_at_ = Clock::now();
    // Open MPI's launcher may hang on after a failed start. A script may have more to do.
    if (const auto entry = read_process(launcher_);
        entry && is_launcher(entry->program) &&
        Clock::now() > ranks_seen_at_ + settings_.hang_after + kLaunchersLastWords) {
      is_hung_ = true;
      deliver("The launcher hangs, though its ranks have gone, so it is ended.", std::nullopt);
      return end_job();
    }
    for (const auto& [node, status] : nodes) {
      const auto [known, is_new] = heard_.try_emplace(node);
      if (is_new || known->second.first != status.serial)
        known->second = {status.serial, Clock::now()};
      if (is_dead(node)) continue;
      some_wait = some_wait || status.longest_wait >= settings_.hang_after;
      some_progress = some_progress || status.since_progress < settings_.hang_after;
    }
    is_hung_ = some_wait && !some_progress;
    if (is_hung_) watcher_.call_round(reporting_.collect.samples, true);
  }

  void end_job() {
    close();
    if (ended_at_) return;
    channel_.send(run_verb::kHung);
    place_.mark_to_end();
    kill(launcher_, SIGTERM);
    ending_at_ = Clock::now();
  }

  // No rank was seen to die, so what is wrong can only lie around the launcher.
  Job failed_launch() const {
    Job job;
    Snapshot& process = job.processes.emplace_back(Snapshot{"the launcher", launcher_});
    process.host = procfs::host_name();
    process.exit = Exit{Exit::Kind::kStatus, WEXITSTATUS(*status_)};
    process.surroundings = SharedSurroundings().of(getpid(), own_environment());
    return job;
  }

  void report_afterwards() {
    const bool has_failed = status_ != 0;
    if (pending_ && has_failed && reporting_.has_cause(*pending_)) return report_pending();
    Job asides = gather(0, place_.who_answered(0));
    if (!has_failed)
      std::erase_if(asides.processes, [](const Snapshot& each) { return each.has_died(); });
    if (any_process(asides, has_failed_for_sure) || reporting_.has_cause(asides))
      return deliver(has_failed ? "" : "The job has ended with status 0, but something was wrong.",
                     std::move(asides));
    if (!has_failed || !status_ || !WIFEXITED(*status_)) return;
    if (Job job = failed_launch(); reporting_.has_cause(job)) return deliver("", std::move(job));
    const int signal = WEXITSTATUS(*status_) - kSignalStatus;
    if (contains(std::array{SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL, SIGKILL}, signal)) {
      deliver(
          fmt::format(
              "The job's status means {}, but no process could be held. It was killed outright, is "
              "linked statically, or did not get LD_PRELOAD. Give its log to mpiwhy.",
              signal_name(signal)),
          std::nullopt);
    }
  }

  const RunSettings& settings_;
  const Reporting& reporting_;
  int launcher_;
  int front_;
  Channel channel_;
  MeetingPlace place_;
  NodeWatcher watcher_;

  bool round_is_open_ = false;
  std::size_t answers_ = 0;
  Clock::time_point last_answer_;
  std::optional<Job> pending_;
  std::optional<Clock::time_point> report_at_;
  bool has_reported_ = false;
  bool is_closed_ = false;
  bool was_terminated_ = false;
  bool front_waits_ = false;

  Clock::time_point looked_at_;
  Clock::time_point ranks_seen_at_ = Clock::now();
  std::map<std::string, std::pair<std::uint64_t, Clock::time_point>> heard_;
  bool is_hung_ = false;
  std::optional<Clock::time_point> ending_at_;
  std::optional<Clock::time_point> ended_at_;
  std::optional<int> status_;
};

}  // namespace

void supervise(Descriptor listener, const RunSettings& settings, int launcher, int front,
               const Reporting& reporting) {
  Supervisor(std::move(listener), settings, launcher, front, reporting).run();
}

}  // namespace mpiwhy
