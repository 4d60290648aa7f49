#include "diagnose/deaths.h"

#include <csignal>
#include <map>

#include "base/containers.h"
#include "diagnose/process_findings.h"

namespace mpiwhy {
namespace {

bool has_stack(const Snapshot& process) {
  const Thread* thread = process.ending_thread();
  return thread != nullptr && !thread->frames.empty();
}

// The signal of its crash, the signal that it was sent, and the kind and code of its exit.
using Ending = std::tuple<int, int, std::optional<Exit::Kind>, std::optional<int>>;

Ending ending_of(const Snapshot& process) {
  if (process.crash) return {process.crash->signal, 0, {}, {}};
  const int sent = process.sent_signal ? process.sent_signal->signal : 0;
  if (!process.exit) return {0, sent, {}, {}};
  return {0, sent, process.exit->kind, process.exit->code};
}

// The frame that deaths are grouped by. For a crash in an allocator that is the caller, since the
// place inside the allocator varies by chance.
const Frame* place_of_death(const Snapshot& process) {
  const Thread* thread = process.ending_thread();
  if (thread == nullptr || thread->frames.empty()) return nullptr;
  const auto& crash = process.crash;
  if (crash && crash->allocator_call && crash->allocator_call->caller_frame && process.was_read())
    return &*crash->allocator_call->caller_frame;
  const Frame* own = crash ? process.responsible_frame() : process.place_of(*thread);
  return own != nullptr                ? own
         : crash && process.was_read() ? &crash->frame
                                       : &thread->frames.front();
}

// The function that it crashed in, or the allocator or MPI function that it had called.
std::string function_of_crash(const Snapshot& process) {
  const Crash& crash = *process.crash;
  if (crash.allocator_call) return crash.allocator_call->symbol;
  if (const Operation* call = process.crashed_call()) return call->name;
  return crash.raised_by_itself ? "" : crash.frame.function.value_or("");
}

// A process's own message, without the numbers and addresses that differ from rank to rank.
std::string without_numbers(std::string message) {
  std::erase_if(message, [](char each) { return each >= '0' && each <= '9'; });
  return message.substr(0, message.find(" x"));
}

// Processes with equal keys are reported once, so the key holds all that the report says of them.
struct DeathKey {
  bool was_read = true;
  std::optional<FindingKey> cause;
  Ending ending;
  std::string function;
  std::tuple<std::optional<std::string>, std::optional<std::uint64_t>, std::optional<std::string>,
             std::optional<int>>
      place;
  std::string last_words;
  bool heap_is_damaged = false;

  auto operator<=>(const DeathKey&) const = default;
};

DeathKey death_key(const Snapshot& process, const std::optional<Finding>& cause) {
  DeathKey key{process.was_read()};
  if (cause) key.cause = key_of(*cause);
  // Where a stack runs out varies by chance, so the place is left out.
  if (cause && cause->subject == Subject::kStack) return key;
  const std::string* words = process.last_words();
  if (words != nullptr && !(cause && process.was_read())) key.last_words = without_numbers(*words);
  // Of ranks that raise the same exception, a launcher gives the exit status of only the first.
  if (process.crash || words == nullptr) key.ending = ending_of(process);
  if (const Frame* place = place_of_death(process)) {
    key.place = {place->module, process.crash || !place->function ? place->offset : std::nullopt,
                 place->function, place->line};
  }
  if (process.crash) {
    key.function = function_of_crash(process);
    key.heap_is_damaged = !process.crash->allocator_call && process.crash->heaps.is_damaged();
  }
  return key;
}

// At the first death the launcher kills the other ranks, while they are still printing their
// stacks.
bool was_cut_off(const Snapshot& logged) {
  return logged.crash && logged.crash->address && !has_stack(logged) &&
         !logged.log->is_listed_twice && !logged.log->stack_was_dropped;
}

// A log says how the process ended, but its stack is missing or belongs to another entry.
bool lacks_details(const Snapshot& process) {
  return !process.was_read() &&
         (process.log->is_listed_twice || process.log->stack_was_dropped || was_cut_off(process));
}

class DeathFinder {
 public:
  DeathFinder(const Job& job, FindingList& others)
      : job_(job),
        others_(others),
        log_shows_failure_(any_of(job.processes, [](const Snapshot& each) {
          return !each.was_read() && !each.sent_signal;
        })) {}

  std::vector<DeathGroup> run() {
    for (const bool is_second_pass : {false, true}) {
      for (std::size_t index = 0; index < job_.processes.size(); ++index) {
        if (lacks_details(job_.processes[index]) == is_second_pass) judge(index);
      }
    }
    const auto weight_of = [&](const DeathGroup& each) { return weight(each); };
    sort_by(groups_, weight_of, std::greater());
    // After one failure the other ranks exit with errors, and a log does not show which came first.
    for (DeathGroup& group : groups_) {
      if (&group != groups_.data() && only_exited(group)) group.cause.reset();
    }
    return std::move(groups_);
  }

 private:
  const Snapshot& first_of(const DeathGroup& group) const {
    return job_.processes[group.processes.front()];
  }

  bool only_exited(const DeathGroup& group) const {
    return group.cause && group.cause->subject == Subject::kEndedRank &&
           !first_of(group).was_read();
  }

  // The order of the groups. A crash outweighs an error, since it makes other ranks report errors.
  std::tuple<bool, Certainty, bool, bool, bool, bool, bool> weight(const DeathGroup& group) const {
    const Snapshot& process = first_of(group);
    const bool has_cause = group.cause && !only_exited(group);
    return {process.was_read(),
            has_cause ? group.cause->certainty : Certainty::kPossible,
            process.crash.has_value(),
            has_cause,
            process.exit && process.last_words() != nullptr,
            process.exit.has_value(),
            has_stack(process)};
  }

  void judge(std::size_t index) {
    const Snapshot& process = job_.processes[index];
    // A log names a process only if it failed, or was sent a signal.
    const bool has_failed = process.has_died() || !process.was_read();
    auto [cause, others] = findings_of(process, has_failed);
    if (!process.was_read() && process.sent_signal) {
      // A launcher kills the other ranks after a failure. Only SIGKILL may be the OOM killer's.
      const bool is_clean_up = log_shows_failure_ && process.sent_signal->signal != SIGKILL;
      if (is_clean_up || (!cause && others.empty())) return;
    }
    for (Finding& finding : others) {
      finding.processes = {index};
      others_.merge(std::move(finding));
    }
    if (!has_failed) return;
    DeathGroup* group = lacks_details(process) ? group_with_details(process) : nullptr;
    if (group == nullptr) {
      const auto [known, is_new] = by_key_.try_emplace(death_key(process, cause), groups_.size());
      if (is_new && !process.was_read() && !lacks_details(process))
        logged_by_ending_[ending_of(process)].push_back(groups_.size());
      group = is_new ? &groups_.emplace_back(DeathGroup{{}, std::move(cause)})
                     : &groups_[known->second];
    }
    group->processes.push_back(index);
  }

  // Of the groups that ended alike, the one that this process must belong to. May be null.
  DeathGroup* group_with_details(const Snapshot& logged) {
    const std::vector<std::size_t>& alike = logged_by_ending_[ending_of(logged)];
    if (alike.empty() || (alike.size() > 1 && !logged.log->stack_was_dropped)) return nullptr;
    DeathGroup& group = groups_[alike.front()];
    return !was_cut_off(logged) || logged.crash->address == first_of(group).crash->address
               ? &group
               : nullptr;
  }

  const Job& job_;
  FindingList& others_;
  bool log_shows_failure_;
  std::vector<DeathGroup> groups_;
  std::map<DeathKey, std::size_t> by_key_;
  std::map<Ending, std::vector<std::size_t>> logged_by_ending_;
};

}  // namespace

std::vector<DeathGroup> find_deaths(const Job& job, FindingList& others) {
  return DeathFinder(job, others).run();
}

}  // namespace mpiwhy
