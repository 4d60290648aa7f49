#include "job/run/node_watcher.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/containers.h"
#include "base/processors.h"
#include "job/run/signals.h"
#include "store/snapshot_file.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

using namespace std::chrono_literals;
using watch::Event;

constexpr auto kIdleWait = 250ms;
constexpr auto kHoldingWait = 20ms;
constexpr auto kSettling = 100ms;   // for the other ranks to get to their next call
constexpr auto kLongestHold = 20s;  // after our own answer, if nobody closes the round
constexpr auto kAftermath = 20s;    // in which a launcher ends the other ranks
constexpr auto kGraceBeforeKill = 4s;
constexpr int kMaxAsides = 64;
constexpr int kSamplesAtDeath = 2;

bool is_termination(const Arrival& each) {
  return each.event.kind == Event::kSignal && each.event.signal == SIGTERM;
}

// "HOST@NUMBER": containers on one host may share its name, but not its sockets.
std::string own_name() {
  struct stat network {};
  stat("/proc/self/ns/net", &network);
  return fmt::format("{}@{}", own_slurm_node().value_or(procfs::host_name()), network.st_ino);
}

// The place of the fault is taken within its page, which is the same wherever a file is loaded.
std::string kind_of_crash(const Event& event, const ProcessEntry& entry) {
  return fmt::format("{} {} {} {}", entry.program, static_cast<int>(event.kind), event.signal,
                     static_cast<std::uint64_t>(event.registers[REG_RIP]) % kPageSize);
}

void replace_processes(Job& job, std::vector<Snapshot> newer) {
  for (Snapshot& process : newer) {
    std::erase_if(job.processes, [&](const Snapshot& each) { return each.pid == process.pid; });
    job.processes.push_back(std::move(process));
  }
}

}  // namespace

NodeWatcher::NodeWatcher(Descriptor listener, RunSettings settings, RenderJob render)
    : listener_(std::move(listener)),
      settings_(std::move(settings)),
      render_(std::move(render)),
      place_(settings_.folder),
      name_(own_name()) {}

void NodeWatcher::step(int other) {
  wait(other);
  catch_up();
}

void NodeWatcher::wait(int other) const {
  std::vector<pollfd> waits = {{listener_.get(), POLLIN, 0}, {other, POLLIN, 0}};
  members_.add_ends_to(waits);
  const Clock::duration until_search = unwatched_.due_at() - Clock::now();
  const auto time = std::clamp<Clock::duration>(until_search, kHoldingWait,
                                                held_.empty() ? kIdleWait : kHoldingWait);
  poll(waits.data(), waits.size(), static_cast<int>(time / 1ms));
}

void NodeWatcher::catch_up() {
  clock_.tick();
  const Notices notices = place_.notices().value_or(
      Notices{answered_, 1, answered_, has_reported_alone_ ? answered_ : 0});
  if (answered_at_ &&
      (notices.closed_round >= answered_ || clock_.now() > *answered_at_ + kLongestHold))
    held_.clear();
  forget_readings(notices);
  receive(notices);
  post_status();
  if (needs_round_) {
    const bool is_frozen = std::any_of(held_.begin(), held_.end(), is_termination);
    if (!is_frozen && oom_victims_.empty()) std::this_thread::sleep_for(kSettling);
    const Notices now = place_.notices().value_or(notices);
    const int round = std::max({now.round, now.closed_round + 1, answered_ + 1});
    const int samples = is_frozen || !oom_victims_.empty() ? 1 : kSamplesAtDeath;
    if (round > now.round) place_.call_round(round, samples);
    answer(round, samples, notices);
  } else if (notices.round > answered_) {
    // A watcher that has started since has no part in a round that is closed.
    if (is_posted_ && notices.closed_round < notices.round)
      answer(notices.round, notices.samples, notices);
    answered_ = notices.round;
  } else if (Clock::now() >= unwatched_.due_at()) {
    if (const auto warning = unwatched_.search(members_, launcher_))
      place_.post_warning(name_, *warning);
  }
  if (notices.is_to_end && !kill_at_) kill_at_ = clock_.now() + kGraceBeforeKill;
  if (kill_at_ && clock_.now() > *kill_at_) members_.kill_ranks();
}

bool NodeWatcher::is_reported(int launcher, const Notices& notices) const {
  const auto reading = readings_.find(launcher);
  return notices.is_reported ||
         (reading != readings_.end() && reading->second.round <= notices.reported_round);
}

bool NodeWatcher::was_just_read(int launcher) const {
  const auto reading = readings_.find(launcher);
  return reading != readings_.end() && clock_.now() < reading->second.at + kAftermath;
}

void NodeWatcher::forget_readings(const Notices& notices) {
  if (readings_.empty()) return;
  const std::set<int> running = members_.launchers();
  std::erase_if(readings_, [&](const auto& each) {
    return each.second.round == notices.harmless_round ||
           (!running.contains(each.first) && !was_just_read(each.first));
  });
}

int NodeWatcher::call_round(int samples) {
  const int round = place_.notices().value_or(Notices()).round + 1;
  place_.call_round(round, samples);
  return round;
}

void NodeWatcher::call_round_for_termination(int samples, std::optional<int> sender) {
  const Notices notices = place_.notices().value_or(Notices());
  const std::set<int> launchers = members_.launchers();
  const auto is_known = [&](int each) { return is_reported(each, notices) || was_just_read(each); };
  if (notices.round > notices.closed_round || notices.is_reported ||
      (!launchers.empty() && std::all_of(launchers.begin(), launchers.end(), is_known)))
    return;
  if (sender) {
    place_.post_signal(notices.round + 1, name_,
                       fmt::format("mpiwhy's watcher on {} got SIGTERM{}.", procfs::host_name(),
                                   from_sender(*sender)));
  }
  call_round(samples);
}

void NodeWatcher::receive(const Notices& notices) {
  for (Arrival& arrival : take_arrivals(listener_.get())) {
    if (arrival.event.kind != Event::kGreeting) {
      admit(std::move(arrival), notices);
      continue;
    }
    members_.add(arrival.pid);
    unwatched_.note_start();
  }
  for (Members::Victim& victim : members_.sweep()) {
    if (is_reported(victim.launcher, notices)) continue;
    needs_round_ = true;
    oom_victims_.push_back(std::move(victim));
  }
}

void NodeWatcher::admit(Arrival arrival, const Notices& notices) {
  const auto entry = notices.is_reported ? std::nullopt : read_process(arrival.pid);
  if (!entry) return;
  arrival.launcher = members_.launcher_of(*entry);
  if (arrival.event.kind == Event::kLosesVariables) {
    // A rank's script may run any helper so.
    if (arrival.launcher == entry->parent) place_.post_warning(name_, behind_env(*entry));
    return;
  }
  if (arrival.launcher != 0 && is_reported(arrival.launcher, notices)) return;
  const bool is_rank = entry->identity.rank && entry->has_mpi && !is_started_by_rank(*entry);
  if (!is_rank || arrival.event.kind == Event::kPerhapsAlone) {
    if (!is_termination(arrival)) read_aside(arrival, *entry);
    return;
  }
  const bool is_victim = was_just_read(arrival.launcher) &&
                         (is_termination(arrival) || arrival.event.kind == Event::kExit);
  // One that waits for the end of a round keeps the launcher from ending the other nodes' ranks.
  if (is_victim && notices.closed_round >= answered_) return;
  needs_round_ = needs_round_ || !is_victim;
  held_.push_back(std::move(arrival));
}

CollectOptions NodeWatcher::options(int samples) const {
  CollectOptions options;
  options.samples = samples;
  options.inspect.use_replica = settings_.use_replica;
  if (const auto node = own_slurm_node()) options.slurm_node = *node;
  for (const Arrival& each : held_) options.inspect.holds[each.pid] = each.hold();
  return options;
}

void NodeWatcher::read_aside(const Arrival& arrival, const ProcessEntry& entry) {
  const bool is_question = arrival.event.kind == Event::kPerhapsAlone;
  const std::string kind = kind_of_crash(arrival.event, entry);
  // The ranks of a program without a known MPI come here too, and each of them is read.
  const bool is_throttled = !is_question && arrival.launcher != entry.parent;
  if ((is_question && launcher_is_right_) || (is_throttled && !throttle_.allows(kind))) return;
  const Clock::time_point started_at = Clock::now();
  CollectOptions with_hold = options(1);
  with_hold.inspect.holds[arrival.pid] = arrival.hold();
  Collector collector(with_hold);
  collector.add_process(arrival.pid);
  Job job = collector.finish_part();
  throttle_.note_reading(kind, started_at);
  if (job.processes.empty()) return;
  const Snapshot& process = job.processes.front();
  if (is_question && !(process.mpi && process.mpi->world_size == 1 && process.size > 1)) {
    launcher_is_right_ = true;
    return;
  }
  // The latest are kept: a script may go on after any number of its commands have crashed.
  const std::string name = fmt::format("{}-{}", name_, asides_++ % kMaxAsides);
  if (!place_.post_answer(0, name, encode_job(job)) && process.crash)
    send_all(arrival.link.get(), render_(std::move(job)));
}

std::vector<ProcessEntry> NodeWatcher::ranks() const {
  if (members_.has_ranks() || !launcher_) return members_.ranks();
  std::vector<ProcessEntry> entries;
  std::map<std::string, NodeStatus> others = place_.nodes();
  others.erase(name_);
  try {
    const auto job = others.empty() ? find_job(*launcher_) : std::nullopt;
    for (const FoundRank& rank : job.value_or(FoundJob()).ranks) {
      if (auto entry = read_process(rank.pid)) entries.push_back(std::move(*entry));
    }
  } catch (const Error&) {
    return {};  // It has no ranks here, or not yet.
  }
  return entries;
}

Job NodeWatcher::read_ranks(int samples) {
  // A script may run several jobs at once. Only those in which a rank is dying are of interest.
  std::vector<ProcessEntry> entries;
  for (const Arrival& each : held_) {
    if (auto entry = read_process(each.pid)) entries.push_back(std::move(*entry));
  }
  if (entries.empty()) entries = ranks();
  Collector collector(options(samples));
  std::set<std::pair<std::string, std::optional<int>>> jobs;
  for (const ProcessEntry& entry : entries) {
    if (jobs.emplace(entry.identity.job, entry.identity.size).second) collector.add_job(entry.pid);
  }
  return collector.finish_part();
}

// Says only what the signal itself shows: a scheduler, a launcher and a user all send the same.
void NodeWatcher::post_termination(int round) const {
  const Arrival* first = find_first(held_, is_termination);
  const auto entry = first != nullptr ? read_process(first->pid) : std::nullopt;
  if (!entry || !entry->identity.rank) return;
  // In a pid namespace of the rank's own, the number means another process than it does to us.
  const bool is_known =
      first->event.code <= 0 &&
      procfs::status(first->pid, first->pid).value_or(procfs::Status()).inner_tid == first->pid;
  const int sender = is_known ? first->hold().thread.signal->sender() : 0;
  const char* who = sender == first->pid        ? ", that is, from itself"
                    : sender == first->launcher ? ", its launcher, whose output may say why"
                                                : "";
  place_.post_signal(round, name_,
                     fmt::format("Rank {} got SIGTERM{}{}.", *entry->identity.rank,
                                 from_sender(sender), sender != 0 ? who : ""));
}

void NodeWatcher::answer(int round, int samples, const Notices& notices) {
  receive(notices);
  post_termination(round);
  std::set<int> launchers = held_.empty() ? members_.launchers() : std::set<int>();
  Job job = read_ranks(samples);
  // Ranks that have begun to die meanwhile were read too early.
  const std::size_t known = held_.size();
  receive(notices);
  Collector late(options(1));
  for (const Arrival& each : std::span(held_).subspan(known)) {
    if (!is_termination(each)) late.add_process(each.pid);
  }
  replace_processes(job, late.finish_part().processes);
  if (!oom_victims_.empty()) {
    // The launcher is ending the others by now.
    job.absent.clear();
    job.unread.clear();
    for (Members::Victim& victim : std::exchange(oom_victims_, {}))
      replace_processes(job, {std::move(victim.process)});
  }
  for (const Arrival& each : held_) launchers.insert(each.launcher);
  for (const int launcher : launchers) readings_[launcher] = {round, clock_.now()};
  needs_round_ = false;
  answered_ = round;
  answered_at_ = clock_.now();
  if (place_.post_answer(round, name_, encode_job(job)) || held_.empty()) return;
  job.unread.push_back({"the other nodes", fmt::format("are not read: {} cannot write to {}",
                                                       procfs::host_name(), settings_.folder)});
  send_all(held_.front().link.get(), render_(std::move(job)));
  has_reported_alone_ = true;
  held_.clear();
}

void NodeWatcher::post_status() {
  const bool is_due =
      settings_.hang_after.count() > 0 && Clock::now() >= sampled_at_ + settings_.period();
  if (!is_due) {
    const bool has_ranks = members_.has_ranks();
    if (has_ranks && !is_posted_) place_.post_status(name_, {});
    if (!has_ranks && is_posted_ && !launcher_) place_.withdraw(name_);
    is_posted_ = has_ranks || (is_posted_ && launcher_);
    return;
  }
  std::vector<int> pids;
  for (const ProcessEntry& entry : ranks()) {
    if (entry.has_mpi) pids.push_back(entry.pid);
  }
  const NodeStatus status = monitor_.look(pids);
  sampled_at_ = Clock::now();
  is_posted_ = !pids.empty() || members_.has_ranks();
  is_posted_ ? place_.post_status(name_, status) : place_.withdraw(name_);
}

void watch_node(const RunSettings& settings, const RenderJob& render) {
  // It has inherited a rank's descriptors, which the launcher waits on, and that rank's one core.
  for (const int number : procfs::numbered_entries("/proc/self/fd")) {
    if (number != STDIN_FILENO) close(number);
  }
  const Descriptor output(open("/dev/null", O_WRONLY));
  const Descriptor errors(open("/dev/null", O_WRONLY));
  use_all_processors();
  shield_from_signals();

  NodeWatcher watcher(Descriptor(STDIN_FILENO), settings, render);
  for (auto last_needed = Clock::now(); Clock::now() < last_needed + kIdleWait;) {
    watcher.step();
    if (const auto sender = take_termination_signal(); sender && watcher.has_ranks())
      watcher.call_round_for_termination(1, sender);
    if (!watcher.is_idle()) last_needed = Clock::now();
  }
}

}  // namespace mpiwhy
