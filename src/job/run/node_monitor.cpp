#include "job/run/node_monitor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <set>
#include <thread>

#include "base/containers.h"
#include "base/processors.h"
#include "job/local/own_ranks.h"
#include "job/run/signals.h"
#include "store/snapshot_file.h"
#include "target/procfs.h"
#include "target/tracing_proxy.h"

namespace mpiwhy {
namespace {

using namespace std::chrono_literals;
using preload::Event;

constexpr auto kIdleWait = 250ms;
constexpr auto kHoldingWait = 20ms;
constexpr auto kSettling = 100ms;    // for the other ranks to get to their next call
constexpr auto kMaxHoldTime = 20s;   // after our snapshot, if nobody closes the round
constexpr auto kTeardownTime = 20s;  // for a launcher to end the other ranks
constexpr auto kGraceBeforeKill = 4s;
constexpr int kMaxSingleSnapshots = 64;
constexpr int kSamplesAtDeath = 2;

bool is_termination(const ProcessEvent& each) {
  return each.event.kind == Event::kSignal && each.event.signal == SIGTERM;
}

// "HOST@NUMBER": containers on one host may share its name, but not its sockets.
std::string own_name() {
  struct stat network {};
  stat("/proc/self/ns/net", &network);
  return fmt::format("{}@{}", own_scheduler_node().value_or(procfs::host_name()), network.st_ino);
}

// The faulting pc is taken modulo the page size, so that the load address does not matter.
std::string kind_of_crash(const Event& event, const ProcessEntry& entry) {
  return fmt::format("{} {} {} {}", entry.program, static_cast<int>(event.kind), event.signal,
                     event.registers.at(host_architecture().program_counter) % kPageSize);
}

void replace_processes(Job& job, std::vector<Snapshot> newer) {
  for (Snapshot& process : newer) {
    std::erase_if(job.processes, [&](const Snapshot& each) { return each.pid == process.pid; });
    job.processes.push_back(std::move(process));
  }
}

// Where Yama forbids reading a rank, it has still told us how it ends.
void add_if_unreadable(Job& job, const ProcessEvent& held, const SharedRecord& record) {
  const auto entry = read_process(held.pid);
  const auto exit = held.hold().exit;
  if (!entry || !exit ||
      any_of(job.processes, [&](const Snapshot& each) { return each.pid == held.pid; }))
    return;
  const RankIdentity& identity = entry->identity;
  Snapshot process{fmt::format("pid {}", held.pid),
                   held.pid,
                   identity.rank,
                   identity.size,
                   identity.host.value_or(procfs::host_name()),
                   identity.job};
  process.exit = exit;
  if (held.event.kind == Event::kSignal) {
    process.exit->kind = Exit::Kind::kUnseen;
    process.sent_signal = SentSignal{held.event.signal};
  }
  add_last_words_from(record, process);
  std::erase_if(job.absent, [&](const AbsentRank& each) {
    if (each.rank == process.rank)
      job.unread.push_back({fmt::format("rank {}", each.rank), each.detail});
    return each.rank == process.rank;
  });
  job.processes.push_back(std::move(process));
}

}  // namespace

NodeMonitor::NodeMonitor(Descriptor listener, RunSettings settings, RenderJob render,
                         std::optional<int> launcher)
    : listener_(std::move(listener)),
      settings_(std::move(settings)),
      render_(std::move(render)),
      rendezvous_(settings_.folder),
      name_(own_name()),
      launcher_(launcher) {
  listen(listener_.get(), SOMAXCONN);  // From now on a peer is told our pid, and not our starter's.
}

void NodeMonitor::step(int other) {
  std::array<pollfd, 3> waits = {
      {{listener_.get(), POLLIN, 0}, {other, POLLIN, 0}, {processes_.exit_poll(), POLLIN, 0}}};
  const Clock::duration until_search = unmonitored_.due_at() - Clock::now();
  const auto time = std::clamp<Clock::duration>(until_search, kHoldingWait,
                                                held_.empty() ? kIdleWait : kHoldingWait);
  poll(waits.data(), waits.size(), static_cast<int>(time / 1ms));
  catch_up();
}

void NodeMonitor::catch_up() {
  clock_.tick();
  const RunControl control = rendezvous_.control().value_or(
      RunControl{1, last_round_, last_round_, has_reported_alone_ ? last_round_ : 0});
  if (last_round_at_ &&
      (control.closed_round >= last_round_ || clock_.now() > *last_round_at_ + kMaxHoldTime))
    held_.clear();
  forget_readings(control);
  receive(control);
  post_status();
  look_for_stuck_handler(control);
  if (needs_round_) {
    const bool is_frozen = any_of(held_, is_termination);
    if (!is_frozen && oom_victims_.empty()) std::this_thread::sleep_for(kSettling);
    const RunControl now = rendezvous_.control().value_or(control);
    const int round = std::max({now.round, now.closed_round + 1, last_round_ + 1});
    const int samples = is_frozen || !oom_victims_.empty() ? 1 : kSamplesAtDeath;
    if (round > now.round) rendezvous_.start_round(round, samples);
    read_for_round(round, samples, control);
  } else if (control.round > last_round_) {
    // A monitor that started after the round was closed takes no part in it.
    if (is_posted_ && control.closed_round < control.round)
      read_for_round(control.round, control.samples, control);
    last_round_ = control.round;
  } else if (Clock::now() >= unmonitored_.due_at()) {
    if (const auto warning = unmonitored_.search(processes_, launcher_))
      rendezvous_.post_warning(name_, *warning);
  }
  if (control.must_end && !kill_at_) kill_at_ = clock_.now() + kGraceBeforeKill;
  if (kill_at_ && clock_.now() > *kill_at_) processes_.kill_ranks();
}

bool NodeMonitor::is_reported(int launcher, const RunControl& control) const {
  const auto reading = readings_.find(launcher);
  return control.is_reported ||
         (reading != readings_.end() && reading->second.round <= control.reported_round);
}

bool NodeMonitor::was_just_read(int launcher) const {
  const auto reading = readings_.find(launcher);
  return reading != readings_.end() && clock_.now() < reading->second.at + kTeardownTime;
}

void NodeMonitor::forget_readings(const RunControl& control) {
  if (readings_.empty()) return;
  const std::set<int> running = processes_.launchers();
  std::erase_if(readings_, [&](const auto& each) {
    return each.second.round == control.harmless_round ||
           (!running.contains(each.first) && !was_just_read(each.first));
  });
}

int NodeMonitor::start_round(int samples) {
  const int round = rendezvous_.control().value_or(RunControl()).round + 1;
  rendezvous_.start_round(round, samples);
  return round;
}

void NodeMonitor::start_round_for_termination(int samples, std::optional<int> sender) {
  const RunControl control = rendezvous_.control().value_or(RunControl());
  const std::set<int> launchers = processes_.launchers();
  const auto is_known = [&](int each) { return is_reported(each, control) || was_just_read(each); };
  if (control.round > control.closed_round || control.is_reported ||
      (!launchers.empty() && all_of(launchers, is_known)))
    return;
  if (sender) {
    rendezvous_.post_signal(control.round + 1, name_,
                            fmt::format("mpiwhy's monitor on {} got SIGTERM{}.",
                                        procfs::host_name(), from_sender(*sender)));
  }
  start_round(samples);
}

void NodeMonitor::receive(const RunControl& control) {
  for (ProcessEvent& incoming : accept_events(listener_.get())) {
    if (incoming.event.kind == Event::kReadForUser) {
      if (processes_.has(incoming.event.code))
        serve_as_tracing_proxy(std::move(incoming.link), incoming.pid, incoming.event.code);
      continue;
    }
    if (incoming.event.kind != Event::kRegister) {
      admit(std::move(incoming), control);
      continue;
    }
    processes_.add(incoming.pid, std::move(incoming.record));
    has_seen_ranks_ = has_seen_ranks_ || processes_.is_rank(incoming.pid);
    unmonitored_.note_start(processes_, incoming.pid, incoming.event);
  }
  for (FailedProcess& failed : processes_.sweep()) note_failure(std::move(failed), control);
  if (const auto warning = unmonitored_.check_containers(processes_, listener_.get()))
    rendezvous_.post_warning(name_, *warning);
}

// An OOM kill is a failure for sure. Any other end counts only if the job then fails, so it is
// posted for the supervisor to look at then.
void NodeMonitor::note_failure(FailedProcess failed, const RunControl& control) {
  const bool is_over = is_reported(failed.launcher, control);
  if (failed.process.exit->kind == Exit::Kind::kOomKill) {
    if (is_over) return;
    needs_round_ = true;
    add_last_words_from(failed.record, failed.process);
    heaps_.add_last_heap(failed.process);
    oom_victims_.push_back(std::move(failed.process));
    return;
  }
  if (failed.process.rank && (is_over || was_just_read(failed.launcher))) return;
  if (auto rank = failed_.add(std::move(failed))) {
    std::vector<Unread> unread = rank->unread;
    post_single({{std::move(*rank)}, {}, std::move(unread)}, -1);
  }
}

// Only the latest snapshots are kept: a script may go on after any number of crashes.
void NodeMonitor::post_single(Job job, int link) {
  const std::string name = fmt::format("{}-{}", name_, single_snapshots_++ % kMaxSingleSnapshots);
  if (!rendezvous_.post_snapshot(0, name, encode_job(job)) && link >= 0 &&
      job.processes.front().crash)
    send_all(link, render_(std::move(job)));
}

void NodeMonitor::look_for_stuck_handler(const RunControl& control) {
  const auto pid = held_.empty() ? stuck_handlers_.find(processes_, clock_.now()) : stuck_pid_;
  if (pid == stuck_pid_) return;
  if (std::exchange(stuck_pid_, std::nullopt)) rendezvous_.set(&RunControl::stuck_rank, -1);
  const auto entry = pid ? read_process(*pid) : std::nullopt;
  if (!entry) return;
  Collector collector(options(1));
  collector.add_process(*pid);
  const Job job = collector.finish_part();
  if (job.processes.empty() || !job.processes.front().crash || !job.processes.front().rank)
    return stuck_handlers_.dismiss(*pid);
  stuck_pid_ = pid;
  rendezvous_.set(&RunControl::stuck_rank, *job.processes.front().rank);
  needs_round_ = needs_round_ || !is_reported(processes_.launcher_of(*entry), control);
}

// A Python program that has failed may still wait in MPI_Finalize.
void NodeMonitor::add_last_words_to(Job& job) {
  for (Snapshot& process : job.processes) {
    const bool has_failed = process.has_died() || (process.python && process.python->has_failed());
    if (!has_failed || process.log || process.threads.empty()) continue;
    const std::size_t known = process.unread.size();
    add_last_words_from(processes_.record_of(process.pid), process);
    if (process.unread.size() != known) job.unread.push_back(process.unread.back());
    failed_.note_held(process.pid);
  }
}

void NodeMonitor::admit(ProcessEvent incoming, const RunControl& control) {
  const auto entry = control.is_reported ? std::nullopt : read_process(incoming.pid);
  if (!entry) return;
  const bool is_in_group = is_group_rank(*entry);
  incoming.launcher = processes_.launcher_of(*entry);
  if (is_in_group && incoming.launcher == 0) incoming.launcher = entry->parent;
  if (incoming.launcher != 0 && is_reported(incoming.launcher, control)) return;
  if (incoming.event.kind == Event::kHeapGrew || incoming.event.kind == Event::kHeapAtEnd) {
    if (auto process = heaps_.answer(incoming)) post_single({{std::move(*process)}}, -1);
    return;
  }
  const bool is_rank =
      is_in_group || (entry->identity.rank && entry->has_mpi && !is_started_by_rank(*entry));
  // After MPI_Finalize no other rank waits for it, and the program may just end that way.
  const bool has_finished =
      incoming.event.kind == Event::kExit && incoming.event.was_after_mpi != 0;
  if (!is_rank || has_finished || incoming.event.kind == Event::kMaybeSingleton) {
    if (!is_termination(incoming)) read_single_process(incoming, *entry);
    return;
  }
  const bool is_victim = was_just_read(incoming.launcher) &&
                         (is_termination(incoming) || incoming.event.kind == Event::kExit);
  // Holding a rank after the round has closed would keep the launcher from ending the other nodes'
  // ranks.
  if (is_victim && control.closed_round >= last_round_) return;
  needs_round_ = needs_round_ || !is_victim;
  held_.push_back(std::move(incoming));
}

CollectOptions NodeMonitor::options(int samples) const {
  CollectOptions options;
  options.samples = samples;
  options.inspect.use_replica = settings_.use_replica;
  options.inspect.heap = HeapReading::kUse;
  options.inspect.values.keeps_all = settings_.keeps_values;
  if (const auto node = own_scheduler_node()) options.scheduler_node = *node;
  for (const ProcessEvent& each : held_) options.inspect.holds[each.pid] = each.hold();
  return options;
}

void NodeMonitor::read_single_process(const ProcessEvent& incoming, const ProcessEntry& entry) {
  const bool is_singleton_check = incoming.event.kind == Event::kMaybeSingleton;
  const std::string kind = kind_of_crash(incoming.event, entry);
  // The ranks of a program without a known MPI come here too, and each of them is read.
  const bool is_throttled = !is_singleton_check && (incoming.launcher != entry.parent ||
                                                    incoming.event.was_after_mpi != 0);
  if ((is_singleton_check && world_size_is_checked_) || (is_throttled && !throttle_.allows(kind)))
    return;
  const Clock::time_point started_at = Clock::now();
  CollectOptions with_hold = options(1);
  with_hold.inspect.holds[incoming.pid] = incoming.hold();
  Collector collector(with_hold);
  collector.add_process(incoming.pid);
  Job job = collector.finish_part();
  throttle_.note_reading(kind, started_at);
  if (job.processes.empty()) return;
  const Snapshot& process = job.processes.front();
  if (is_singleton_check && !(process.mpi && process.mpi->world_size == 1 && process.size > 1)) {
    world_size_is_checked_ = true;
    return;
  }
  add_last_words_to(job);
  post_single(std::move(job), incoming.link.get());
}

std::vector<ProcessEntry> NodeMonitor::ranks() const {
  if (processes_.has_ranks() || !launcher_) return processes_.ranks();
  std::map<std::string, NodeStatus> others = rendezvous_.nodes();
  others.erase(name_);
  if (!others.empty()) return {};
  std::vector<ProcessEntry> entries;
  for (const int pid : find_rank_pids(*launcher_)) {
    if (auto entry = read_process(pid)) entries.push_back(std::move(*entry));
  }
  return entries;
}

Job NodeMonitor::read_ranks(int samples) {
  // A script may run several jobs at once. Only the jobs in which a rank is dying are read.
  std::vector<ProcessEntry> entries;
  for (const ProcessEvent& each : held_) {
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
void NodeMonitor::post_termination(int round) const {
  const ProcessEvent* first = find_first(held_, is_termination);
  const auto entry = first != nullptr ? read_process(first->pid) : std::nullopt;
  if (!entry) return;
  // If the rank has its own pid namespace, the sender's pid means another process to us.
  const bool is_known =
      first->event.code <= 0 && procfs::status_of(first->pid).inner_tid == first->pid;
  const int sender = is_known ? first->hold().thread.signal->sender() : 0;
  const char* who = sender == first->pid        ? ", that is, from itself"
                    : sender == first->launcher ? ", its launcher, whose output may say why"
                                                : "";
  rendezvous_.post_signal(
      round, name_,
      fmt::format("{} got SIGTERM{}{}.",
                  entry->identity.rank ? fmt::format("Rank {}", *entry->identity.rank)
                                       : fmt::format("Pid {}", entry->pid),
                  from_sender(sender), sender != 0 ? who : ""));
}

void NodeMonitor::read_for_round(int round, int samples, const RunControl& control) {
  receive(control);
  post_termination(round);
  std::set<int> launchers = held_.empty() ? processes_.launchers() : std::set<int>();
  Job job = read_ranks(samples);
  // Ranks that have begun to die meanwhile were read too early.
  const std::size_t known = held_.size();
  receive(control);
  Collector late(options(1));
  for (const ProcessEvent& each : std::span(held_).subspan(known)) {
    if (!is_termination(each)) late.add_process(each.pid);
  }
  replace_processes(job, late.finish_part().processes);
  share_spawned_ranks(job.processes);
  for (const ProcessEvent& each : held_) {
    if (!is_termination(each)) add_if_unreadable(job, each, processes_.record_of(each.pid));
  }
  add_last_words_to(job);
  failed_.add_spawned_rank_to(job);
  if (!oom_victims_.empty()) {
    // The launcher is ending the others by now.
    job.absent.clear();
    job.unread.clear();
    replace_processes(job, std::exchange(oom_victims_, {}));
  }
  for (const ProcessEvent& each : held_) launchers.insert(each.launcher);
  for (const int launcher : launchers) readings_[launcher] = {round, clock_.now()};
  needs_round_ = false;
  last_round_ = round;
  last_round_at_ = clock_.now();
  if (rendezvous_.post_snapshot(round, name_, encode_job(job)) || held_.empty()) return;
  job.unread.push_back({"the other nodes", fmt::format("are not read: {} cannot write to {}",
                                                       procfs::host_name(), settings_.folder)});
  send_all(held_.front().link.get(), render_(std::move(job)));
  has_reported_alone_ = true;
  held_.clear();
}

void NodeMonitor::post_status() {
  const bool is_due =
      settings_.hang_after.count() > 0 && Clock::now() >= sampled_at_ + settings_.period();
  if (!is_due) {
    const bool has_ranks = processes_.has_ranks();
    if (has_ranks && !is_posted_) rendezvous_.post_status(name_, {});
    if (!has_ranks && is_posted_ && !launcher_) rendezvous_.withdraw(name_);
    is_posted_ = has_ranks || (is_posted_ && launcher_);
    return;
  }
  std::vector<int> pids;
  std::set<std::string> training_jobs;
  for (const ProcessEntry& entry : ranks()) {
    // A process with PyTorch loaded may be a rank's parent or its child.
    if (entry.has_group_library) {
      if (!contains(pids, entry.pid) && training_jobs.insert(entry.identity.job).second)
        append(pids, find_rank_pids(entry.pid));
    } else if (entry.has_mpi || !entry.identity.rank) {
      pids.push_back(entry.pid);
    }
  }
  sort_uniquely(pids);
  const NodeStatus status = hang_sampler_.sample(pids);
  sampled_at_ = Clock::now();
  is_posted_ = !pids.empty() || processes_.has_ranks();
  is_posted_ ? rendezvous_.post_status(name_, status) : rendezvous_.withdraw(name_);
}

void monitor_node(const RunSettings& settings, const RenderJob& render) {
  // We have inherited a rank's descriptors, which the launcher waits on, and its binding to one
  // core.
  for (const int number : numbered_entries("/proc/self/fd")) {
    if (number != STDIN_FILENO) close(number);
  }
  const Descriptor output(open("/dev/null", O_WRONLY));
  const Descriptor errors(open("/dev/null", O_WRONLY));
  use_all_processors();
  shield_from_signals();

  NodeMonitor monitor(Descriptor(STDIN_FILENO), settings, render);
  for (auto last_needed = Clock::now(); Clock::now() < last_needed + kIdleWait;) {
    monitor.step();
    if (const auto sender = take_termination_signal(); sender && monitor.has_ranks())
      monitor.start_round_for_termination(1, sender);
    if (!monitor.is_idle()) last_needed = Clock::now();
  }
}

}  // namespace mpiwhy
