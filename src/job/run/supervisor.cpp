#include "job/run/supervisor.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <set>

#include "base/containers.h"
#include "base/text.h"
#include "job/run/hang_detector.h"
#include "job/run/node_snapshots.h"
#include "job/run/signals.h"
#include "job/run/unheld_failures.h"
#include "known/signals.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

using namespace std::chrono_literals;

constexpr auto kLateSnapshotWait = 1s;    // once the launcher has ended
constexpr auto kLauncherOutputWait = 3s;  // so that the report follows the launcher's output
constexpr auto kGraceOfLauncher = 8s;
constexpr auto kMaxStartTime = 30s;    // until the first rank registers
constexpr auto kMaxCleanUpTime = 30s;  // from a signal to the launcher's ending of the ranks
constexpr int kSamplesAtTermination = 3;

bool has_died(const Snapshot& process) { return process.has_died(); }

bool is_training(const Job& job) {
  return any_process(job, [](const Snapshot& each) {
    return each.distributed && !each.distributed->groups.empty();
  });
}

// A plain exit may be the program's own way to end; only the job's status shows that it was not.
bool has_failed_for_sure(const Snapshot& process) {
  const Thread* thread = process.ending_thread();
  const bool is_by_library = process.mpi_error || (thread != nullptr && thread->mpi);
  return process.has_died() && !was_not_held(process) &&
         (process.crash || process.exit->kind != Exit::Kind::kStatus || is_by_library);
}

// A shell, or a launcher, exits so when its program has died of a signal.
bool means_fatal_signal(int status) {
  const int signal = WEXITSTATUS(status) - kSignalStatus;
  return WIFEXITED(status) && (is_crash_signal(signal) || signal == SIGKILL);
}

std::string status_in_words(int status) {
  if (WIFSIGNALED(status))
    return fmt::format("The job was killed by {}.", signal_name(WTERMSIG(status)));
  const int signal = WEXITSTATUS(status) - kSignalStatus;
  if (!means_fatal_signal(status))
    return fmt::format("The job has failed with status {}.", WEXITSTATUS(status));
  return fmt::format(
      "The job's status means {}, but no process could be held. It was killed outright, is "
      "linked statically, or did not get LD_PRELOAD.",
      signal_name(signal));
}

class Supervisor {
 public:
  Supervisor(Descriptor listener, const RunSettings& settings, const Supervised& job,
             const Reporting& reporting)
      : settings_(settings),
        reporting_(reporting),
        job_(job),
        channel_(job.socket),
        rendezvous_(settings.folder),
        monitor_(std::move(listener), settings, reporting.render, job.launcher),
        hangs_(settings) {}

  void run() {
    while (!ended_at_ || round_is_open_ ||
           (ending_at_ && !monitor_.is_idle() && now() < *ending_at_ + kGraceOfLauncher)) {
      monitor_.step(ended_at_ || !has_proxy_ ? -1 : job_.socket);
      keep_time();
      was_launcher_ = was_launcher_ || runs_one_job();
      listen_to_proxy();
      const RunControl control = rendezvous_.control().value_or(RunControl());
      warn_of_unmonitored_ranks(control);
      follow_round(control);
      look_for_hang();
      follow_stuck_rank(control);
      if (report_at_ && now() > *report_at_) report_pending();
      if (ending_at_ && !ended_at_ && now() > *ending_at_ + kGraceOfLauncher)
        kill(job_.launcher, SIGKILL);
    }
    if (report_at_) report_pending();
    if (!is_closed_) report_afterwards();
    rendezvous_.remove();
  }

 private:
  // A sentence about a signal that the launcher's proxy has received.
  struct Signal {
    std::string text;
    Seconds at{0};
  };

  Seconds now() const { return clock_.now(); }

  // We have a session of our own, so a Ctrl-Z stops only the others.
  void keep_time() {
    const bool is_suspended = !ended_at_ && !ending_at_ &&
                              (procfs::status_of(job_.launcher).state == 'T' ||
                               procfs::status_of(job_.proxy).state == 'T');
    clock_.tick(is_suspended);
    if (is_suspended) hangs_.note_suspension(now());
  }

  // False for a script, which may start any number of jobs.
  bool runs_one_job() const { return is_launcher(procfs::status_of(job_.launcher).name); }

  // Outside an allocation, a scheduler's launcher first waits for nodes.
  bool may_be_queued() const {
    const Launcher& launcher = launcher_of_program(procfs::status_of(job_.launcher).name);
    return launcher.has_scheduler() && !own_environment().contains(launcher.scheduler.job_variable);
  }

  void listen_to_proxy() {
    const std::optional<int> sender = take_termination_signal();
    if (ended_at_) return;
    if (!has_proxy_ && procfs::status_of(job_.launcher).has_ended()) ended_at_ = now();
    bool is_terminating = sender.has_value();
    while (has_proxy_ && !ended_at_ && channel_.has_message_within(0ms)) {
      const auto message = channel_.receive();
      has_proxy_ = message.has_value();
      if (!message) break;
      if (message->verb == run_verb::kInterrupted) interruption_ = {message->payload, now()};
      if (message->verb == run_verb::kTerminating) {
        termination_ = {fmt::format("The job got SIGTERM{}.", message->payload), now()};
        is_terminating = proxy_waits_ = true;
      }
      if (message->verb == run_verb::kEnded) {
        status_ = parse_int(message->payload);
        ended_at_ = now();
        monitor_.catch_up();  // The launcher itself may be what the OOM killer chose.
      }
    }
    if (is_terminating && !ended_at_ && !rendezvous_.nodes().empty())
      monitor_.start_round_for_termination(kSamplesAtTermination, sender);
  }

  void warn_of_unmonitored_ranks(const RunControl& control) {
    if (has_warned_) return;
    std::string warning = control.has_warning ? rendezvous_.warning() : "";
    has_seen_ranks_ = has_seen_ranks_ || control.round > 0 || !rendezvous_.nodes().empty();
    if (warning.empty() && !has_seen_ranks_ && now() > kMaxStartTime && runs_one_job() &&
        !may_be_queued()) {
      warning = fmt::format(
          "No rank has been heard from in {} s. If they have started, they are not monitored, as "
          "under Docker, or their nodes do not see {}.",
          kMaxStartTime.count(), printable(settings_.folder));
    }
    if (warning.empty()) return;
    has_warned_ = true;
    reporting_.deliver(warning + " A crash may get no report.", std::nullopt);
  }

  void follow_round(const RunControl& control) {
    const bool was_open = std::exchange(round_is_open_, control.round > control.closed_round);
    if (!round_is_open_) {
      if (std::exchange(proxy_waits_, false)) channel_.send(run_verb::kRead);
      return;
    }
    const std::vector<std::string> answered = rendezvous_.nodes_with_snapshot(control.round);
    if (std::exchange(snapshots_, answered.size()) != answered.size() || !was_open)
      last_snapshot_at_ = now();
    const std::set<std::string> heard(answered.begin(), answered.end());
    std::vector<std::string> silent;
    for (const auto& [node, status] : rendezvous_.nodes()) {
      if (!heard.contains(node) && !hangs_.is_dead(node, now()))
        silent.push_back(node.substr(0, node.rfind('@')));
    }
    const bool is_late = now() > last_snapshot_at_ + kMaxSilence ||
                         (ended_at_ && now() > *ended_at_ + kLateSnapshotWait);
    if ((!silent.empty() || answered.empty()) && !is_late) return;

    Job job = merge_node_snapshots(
        rendezvous_, {reporting_.collect, control.round, answered, is_hung_ && silent.empty(),
                      pending_ ? &*pending_ : nullptr});
    for (const std::string& node : silent)
      job.unread.push_back(
          {"node " + node, "did not answer in time: it is down, or its ranks have ended"});
    round_is_open_ = false;
    judge(control.round, std::move(job));
    rendezvous_.set(&RunControl::closed_round, control.round);
  }

  void judge(int round, Job job) {
    // Another node may still have ranks of a script's earlier job.
    const bool has_new_death = any_process(
        job, [&](const Snapshot& each) { return each.has_died() && !failed_.has(each); });
    const bool is_known = is_closed_ || (failed_.has_any_of(job) && !has_new_death);
    if (is_hung_ && !(job_.keep_going && any_process(job, has_failed_for_sure)))
      return report_hang(round, is_known ? std::nullopt : std::optional(std::move(job)));
    is_hung_ = false;
    if (is_known) return rendezvous_.set(&RunControl::reported_round, round);
    // In a training job, the ranks that are held may only have lost their connection to one that
    // was killed.
    if (any_process(job, has_died)) {
      if (is_training(job)) add_ended_ranks(job);
      return note_death(round, std::move(job));
    }
    if (add_ended_ranks(job)) return note_failure(round, std::move(job));
    const std::string headline = termination_in_words(round);
    // A scheduler signals the ranks, their monitors and us, all at about one time.
    const bool is_repeat =
        terminated_at_ && now() < *terminated_at_ + kMaxCleanUpTime && terminated_.has_any_of(job);
    if (job.processes.empty() || headline.empty() || is_repeat) return;
    terminated_.add(job);
    terminated_at_ = now();
    deliver(headline + " This is where the ranks were.", std::move(job));
    rendezvous_.discard_snapshots(0);
    has_explained_status_ = true;
  }

  Job single_processes() const {
    return merge_node_snapshots(rendezvous_,
                                {reporting_.collect, 0, rendezvous_.nodes_with_snapshot(0)});
  }

  // A launcher sends the ranks SIGTERM when one has failed that was not held, or was read alone.
  bool add_ended_ranks(Job& job) const {
    if (termination_ || interruption_) return false;
    JobIdentity identity;
    identity.add(job);
    Job ended = single_processes();
    std::erase_if(ended.processes, [&](const Snapshot& each) {
      const auto is_same_rank = [&](const Snapshot& other) {
        return other.rank == each.rank && !other.was_lost();
      };
      return !each.rank || !each.has_died() || !identity.has(each) ||
             any_process(job, is_same_rank) ||
             (each.sent_signal && each.sent_signal->signal == SIGTERM);
    });
    if (ended.processes.empty()) return false;
    keep_first_failures(ended);
    add_dead_ranks(job, std::move(ended));
    return true;
  }

  // Empty if there was none. Nothing tells us why a signal was sent, so no reason is given.
  std::string termination_in_words(int round) {
    const auto take = [&](std::optional<Signal>& signal) {
      const auto taken = std::exchange(signal, std::nullopt);
      return taken && now() < taken->at + kMaxCleanUpTime ? taken->text : "";
    };
    if (std::string text = take(termination_); !text.empty()) return text;
    const std::string of_ranks = rendezvous_.signal(round);
    const std::string before = of_ranks.empty() ? "" : take(interruption_);
    return before.empty() ? of_ranks : before + " " + of_ranks;
  }

  void note_death(int round, Job job) {
    JobIdentity identity;
    identity.add(job);
    if (pending_ && !identity.has_any_of(*pending_)) {  // The pending report is of an earlier job.
      if (report_at_ || reporting_.has_cause(*pending_)) report_pending();
      pending_.reset();
    }
    if (!any_process(job, has_failed_for_sure)) {
      if (!pending_) pending_ = std::move(job);
      return;
    }
    note_failure(round, std::move(job));
  }

  // A rank often gives up because its child has crashed.
  void add_crashed_child(Job& job) const {
    Job singles = single_processes();
    const auto is_child = [&](const Snapshot& child) {
      return child.crash && any_process(job, [&](const Snapshot& rank) {
               return rank.has_died() && !rank.crash && rank.pid == child.parent &&
                      rank.host == child.host;
             });
    };
    const auto time_of = [](const Snapshot& each) {
      return each.exit ? each.exit->time : std::nullopt;
    };
    sort_by(singles.processes, time_of, std::greater());
    Snapshot* child = find_first(singles.processes, is_child);
    if (child != nullptr && !reporting_.says_why(job)) job.processes.push_back(std::move(*child));
  }

  void note_failure(int round, Job job) {
    add_crashed_child(job);
    failed_.add(job);
    rendezvous_.set(&RunControl::reported_round, round);
    rendezvous_.discard_snapshots(0);
    if (runs_one_job()) close();
    report_at_ = now() + kLauncherOutputWait;
    pending_ = std::move(job);
  }

  void close() {
    is_closed_ = true;
    rendezvous_.set(&RunControl::is_reported, 1);
  }

  void deliver(const std::string& headline, std::optional<Job> job) {
    if (job) {
      for (Snapshot& process : job->processes) process.from_file = true;  // They will have ended.
    }
    reporting_.deliver(headline, std::move(job));
  }

  // The end of what the job printed, and the program that printed it.
  Job logged_output() {
    const auto& command = monitor_.failed().command();
    const SharedRecord record = command ? command->record : monitor_.record_of(job_.launcher);
    if (!record) return {};
    return read_launcher_output(last_output(*record), std::string(load_string(record->program)));
  }

  void report_failure(Job job) {
    if (!any_process(job, [](const Snapshot& each) { return each.crash.has_value(); }))
      add_crashed_child(job);
    if (any_process(job, was_not_held))
      add_launcher_output(job, logged_output(), reporting_.says_why);
    if (lacks_reason(job)) add_error_of_job(job, logged_output());
    monitor_.failed().forget_command();
    has_explained_status_ = true;
    deliver("", std::move(job));
  }

  void report_pending() {
    report_at_.reset();
    report_failure(*std::exchange(pending_, std::nullopt));
  }

  void follow_stuck_rank(const RunControl& control) {
    if (control.stuck_rank < 0) stuck_since_.reset();
    if (control.stuck_rank < 0 || round_is_open_ || report_at_ || ended_at_ || ending_at_) return;
    const bool may_end = settings_.hang_after.count() != 0 && !job_.keep_going;
    if (!stuck_since_) {
      stuck_since_ = now() - StuckHandlers::kPatience;
      deliver(
          fmt::format(
              "Rank {} has crashed, but hangs in its signal handler, so the job does not end. {}",
              control.stuck_rank,
              may_end ? "--hang-after will end it."
                      : "It is left running: cancel it, or use --hang-after."),
          std::nullopt);
    }
    if (may_end && now() > *stuck_since_ + settings_.hang_after) end_job();
  }

  void look_for_hang() {
    if (settings_.hang_after.count() == 0 || is_hung_ || round_is_open_ || ended_at_ ||
        report_at_ || now() < looked_at_ + settings_.period() / 4)
      return;
    looked_at_ = now();
    const auto nodes = rendezvous_.nodes();
    if (!nodes.empty() || !is_closed_) ranks_seen_at_ = now();
    // Open MPI's launcher may hang on after a failed start.
    if (now() > ranks_seen_at_ + settings_.hang_after + kLauncherOutputWait) {
      is_hung_ = true;
      deliver("The launcher hangs, though its ranks have gone. " + consequence(), std::nullopt);
      if (!job_.keep_going) end_job();
      return;
    }
    is_hung_ = hangs_.is_new_hang(nodes, now());
    if (is_hung_) monitor_.start_round(reporting_.collect.samples);
  }

  std::string consequence() const {
    return job_.keep_going ? "The job is left running (--keep-going)." : "So the job is ended.";
  }

  // The rank that the others wait for may be hard at work: nothing shows whether it would finish.
  void report_hang(int round, std::optional<Job> job) {
    const char* call =
        job && any_of(job->processes, &Snapshot::distributed) ? "an operation" : "an MPI call";
    deliver(fmt::format("At least one rank has waited for {:g} s (--hang-after), and no rank was "
                        "seen to complete {} in that time. {}",
                        settings_.hang_after.count(), call, consequence()),
            std::move(job));
    if (!job_.keep_going) return end_job();
    is_hung_ = false;
    rendezvous_.set(&RunControl::harmless_round, round);
  }

  void end_job() {
    close();
    if (ended_at_) return;
    channel_.send(run_verb::kHung);
    rendezvous_.set(&RunControl::must_end, 1);
    kill(job_.launcher, SIGTERM);
    ending_at_ = now();
  }

  // No rank was seen to die, so only the launcher's environment is left to diagnose.
  Job failed_launch() const {
    Job job;
    Snapshot& process = job.processes.emplace_back(Snapshot{"the launcher", job_.launcher});
    process.host = procfs::host_name();
    process.exit = Exit{Exit::Kind::kStatus, WEXITSTATUS(*status_)};
    process.surroundings = SharedSurroundings().of(getpid(), own_environment());
    return job;
  }

  // A script may go on after its launcher has failed, and end with 0.
  void report_afterwards() {
    const bool has_failed =
        status_ != 0 || (monitor_.failed().has_failed_launcher() && !has_explained_status_);
    if (pending_ && has_failed) return report_pending();
    Job singles = single_processes();
    // After a signal to the whole job, ranks end as they are told to.
    const bool was_signalled = interruption_ || termination_ || terminated_at_;
    std::erase_if(singles.processes, [&](const Snapshot& each) {
      return each.has_died() &&
             (!has_failed || (was_not_held(each) && was_signalled) ||
              (!each.rank && !has_failed_for_sure(each) && !reporting_.has_cause({{each}})));
    });
    keep_first_failures(singles);
    if (any_process(singles, has_died)) return report_failure(std::move(singles));
    if (reporting_.has_cause(singles))
      return deliver(has_failed ? "" : "The job has ended with status 0, but something was wrong.",
                     std::move(singles));
    if (has_failed && status_) report_failed_launch();
  }

  void report_failed_launch() {
    Job logged = logged_output();
    if (has_explained_status_) {
      // The launcher may have said why it ended the ranks.
      if (terminated_at_ && reporting_.says_why(logged)) deliver("", std::move(logged));
      return;
    }
    if (const auto& signal = termination_ ? termination_ : interruption_)
      return deliver(signal->text, std::nullopt);
    if (Job job = failed_launch(); status_ != 0 && WIFEXITED(*status_) && reporting_.has_cause(job))
      return deliver("", std::move(job));
    const bool has_output = !logged.processes.empty();
    // A command that starts no MPI job speaks for itself, unless it vanished.
    const auto& command = monitor_.failed().command();
    const bool is_mpi_job = monitor_.has_seen_ranks() || has_seen_ranks_ || was_launcher_ ||
                            monitor_.failed().has_failed_launcher() ||
                            (command && command->record->links_mpi != 0);
    if (!is_mpi_job && !means_fatal_signal(*status_)) return;
    if (has_output && reporting_.has_cause(logged)) return deliver("", std::move(logged));
    if (status_ == 0) return;
    deliver(
        fmt::format(
            "{} No rank was seen to fail, so the first to fail and its last words are unknown.{}",
            status_in_words(*status_),
            has_output ? " This is from the end of the job's output." : ""),
        has_output ? std::optional(std::move(logged)) : std::nullopt);
  }

  const RunSettings& settings_;
  const Reporting& reporting_;
  Supervised job_;
  Channel channel_;
  bool has_proxy_ = true;
  RendezvousDirectory rendezvous_;
  NodeMonitor monitor_;
  RunningClock clock_;

  bool round_is_open_ = false;
  std::size_t snapshots_ = 0;
  Seconds last_snapshot_at_{0};
  std::optional<Job> pending_;
  std::optional<Seconds> report_at_;
  JobIdentity failed_;  // the jobs that have been reported
  bool has_explained_status_ = false;
  bool is_closed_ = false;  // no further report can follow
  std::optional<Signal> interruption_;
  std::optional<Signal> termination_;
  JobIdentity terminated_;
  std::optional<Seconds> terminated_at_;
  bool proxy_waits_ = false;
  bool has_seen_ranks_ = false;
  bool was_launcher_ = false;
  bool has_warned_ = false;

  HangDetector hangs_;
  Seconds looked_at_{0};
  Seconds ranks_seen_at_{0};
  bool is_hung_ = false;
  std::optional<Seconds> stuck_since_;
  std::optional<Seconds> ending_at_;
  std::optional<Seconds> ended_at_;
  std::optional<int> status_;
};

}  // namespace

void supervise(Descriptor listener, const RunSettings& settings, const Supervised& job,
               const Reporting& reporting) {
  Supervisor(std::move(listener), settings, job, reporting).run();
}

}  // namespace mpiwhy
