#include "diagnose/deaths.h"

#include <cmath>
#include <csignal>
#include <map>

#include "base/containers.h"
#include "diagnose/logged/error_evidence.h"
#include "diagnose/process_findings.h"

namespace mpiwhy {
namespace {

using Stage = LogFacts::Stage;

Stage stage_of(const Snapshot& process) {
  return process.log ? process.log->stage : Stage::kUnordered;
}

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

// Its module, offset, function and line.
using PlaceKey = std::tuple<std::optional<std::string>, std::optional<std::uint64_t>,
                            std::optional<std::string>, std::optional<int>>;

PlaceKey place_key(const Snapshot& process) {
  const Frame* place = place_of_death(process);
  if (place == nullptr) return {};
  return {place->module, process.crash || !place->function ? place->offset : std::nullopt,
          place->function, place->line};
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
  message.resize(std::min(message.size(), message.find("0x")));
  std::erase_if(message, [](char each) { return each >= '0' && each <= '9'; });
  constexpr std::size_t kComparedBytes = 120;  // A long one may be cut off.
  return message.substr(0, kComparedBytes);
}

// Processes with equal keys are reported once, so the key holds all that the report says of them.
struct DeathKey {
  bool was_read = true;
  std::optional<FindingKey> cause;
  Ending ending;
  std::string function;
  PlaceKey place;
  std::string last_words;
  bool heap_is_damaged = false;
  bool is_symptom = false;

  auto operator<=>(const DeathKey&) const = default;
};

DeathKey death_key(const Snapshot& process, const std::optional<Finding>& cause, bool is_symptom) {
  DeathKey key{process.was_read()};
  if (cause) key.cause = key_of(*cause);
  // Where a stack runs out varies by chance, so the place is left out.
  if (cause && cause->subject == Subject::kStack) return key;
  // Ranks that only waited are one group, wherever they were.
  if (cause && !cause->blames_processes) return key;
  key.is_symptom = is_symptom;
  const std::string* words = process.last_words();
  // A cause that was found in the process says all that matters, but a quoted one does not.
  const bool is_quoted = sure_error_of(process) != nullptr && !process.mpi_error &&
                         !(process.crash && process.crash->abort_message);
  if (words != nullptr && (!cause || !process.was_read() || is_quoted))
    key.last_words = without_numbers(*words);
  // Of ranks that raise the same exception, a launcher gives the exit status of only the first.
  // How MPI ends a rank after an error is its own affair.
  if (process.mpi_error && process.was_read()) {
    key.function = process.mpi_error->call;
  } else if (process.crash || words == nullptr) {
    key.ending = ending_of(process);
  }
  key.place = place_key(process);
  if (process.crash && !process.mpi_error) {
    key.function = function_of_crash(process);
    key.heap_is_damaged = !process.crash->allocator_call && process.crash->heaps.is_damaged();
  }
  return key;
}

// At the first death the launcher kills the other ranks, while they are still printing their
// stacks.
bool was_cut_off(const Snapshot& logged) {
  return logged.crash &&
         (logged.crash->address || logged.crash->signal == SIGILL ||
          logged.crash->signal == SIGFPE) &&
         !has_stack(logged) && !logged.log->is_listed_twice && !logged.log->stack_was_dropped;
}

// A log says how the process ended, but its stack is missing or belongs to another entry.
bool lacks_details(const Snapshot& process) {
  return !process.was_read() &&
         (process.log->is_listed_twice || process.log->stack_was_dropped || was_cut_off(process));
}

bool called_exit(const Snapshot& process) {
  return process.was_read() && process.exit && process.exit->kind == Exit::Kind::kStatus;
}

// Of many ranks that exit alike, only the first few are held. The others leave just their status.
bool exited_unheld(const Snapshot& process) { return called_exit(process) && !has_stack(process); }

// Its peers may then fail inside MPI, in the shared memory that it overran or the buffer that it
// freed.
bool spoils_transfers(const Snapshot& process) {
  return process.misuse && process.misuse->buffer && !process.was_stopped_for_misuse();
}

class DeathFinder {
 public:
  DeathFinder(const Job& job, FindingList& others)
      : job_(job),
        others_(others),
        log_shows_failure_(
            any_of(job.processes,
                   [](const Snapshot& each) { return !each.was_read() && !each.sent_signal; })),
        has_first_hand_death_(any_of(job.processes,
                                     [](const Snapshot& each) {
                                       return each.was_read() && each.has_died() &&
                                              !only_noticed(each);
                                     })),
        has_misused_buffer_(any_of(job.processes, spoils_transfers)) {}

  std::vector<DeathGroup> run() {
    // A group is described by its first process, so the root goes first.
    const auto pass_of = [](const Snapshot& each) {
      return lacks_details(each) || exited_unheld(each) ? 2
             : (each.was_read() ? sure_error_of(each) != nullptr : stage_of(each) == Stage::kRoot)
                 ? 0
                 : 1;
    };
    for (const int pass : {0, 1, 2}) {
      for (std::size_t index = 0; index < job_.processes.size(); ++index) {
        if (pass_of(job_.processes[index]) == pass) judge(index);
      }
    }
    order_groups();
    // After one failure the other ranks exit with errors, and a log does not show which came first.
    for (DeathGroup& group : groups_) {
      if (&group != groups_.data() && only_exited(group)) group.cause.reset();
      // A launcher may list the ranks that it has killed like the one that died first.
      if (only_exited(group) && first_of(group).sent_signal && group.processes.size() > 1)
        group.cause->certainty = Certainty::kPossible;
    }
    return std::move(groups_);
  }

 private:
  const Snapshot& first_of(const DeathGroup& group) const {
    return job_.processes[group.processes.front()];
  }

  bool is_symptom(const Snapshot& process) const {
    const bool is_victim = has_misused_buffer_ && process.was_read() && process.crash &&
                           !process.misuse && process.crashed_call() != nullptr;
    return stage_of(process) == Stage::kSymptom || is_victim ||
           (has_first_hand_death_ && only_noticed(process));
  }

  // When its first process died.
  std::optional<double> time_of(const DeathGroup& group) const {
    std::optional<double> first;
    for (const std::size_t index : group.processes) {
      const std::optional<Exit>& exit = job_.processes[index].exit;
      if (exit && exit->time && (!first || exit->time < first)) first = exit->time;
    }
    return first;
  }

  // Of the processes that were read, the one that died first explains the others. Unless all their
  // times are known, the weight decides.
  void order_groups() {
    sort_by(
        groups_, [&](const DeathGroup& each) { return weight(each); }, std::greater());
    const auto lacks_time = [&](const DeathGroup& each) {
      return first_of(each).was_read() && !is_symptom(first_of(each)) && !time_of(each);
    };
    if (any_of(groups_, lacks_time)) return;
    sort_by(groups_, [&](const DeathGroup& each) {
      return is_symptom(first_of(each)) ? HUGE_VAL : time_of(each).value_or(HUGE_VAL);
    });
  }

  bool only_exited(const DeathGroup& group) const {
    return group.cause && group.cause->subject == Subject::kEndedRank &&
           !first_of(group).was_read();
  }

  // The order of the groups. A crash outweighs an error, since it makes other ranks report errors.
  std::tuple<bool, bool, bool, Certainty, bool, bool, bool, bool, bool> weight(
      const DeathGroup& group) const {
    const Snapshot& process = first_of(group);
    const bool has_cause = group.cause && !only_exited(group);
    return {!is_symptom(process) && stage_of(process) != Stage::kSurvived,
            process.was_read(),
            stage_of(process) == Stage::kRoot && (group.cause || !process.crash),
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
    const bool has_survived = stage_of(process) == Stage::kSurvived;
    auto [cause, others] = findings_of(process, has_failed && !has_survived);
    // The scheduler names an OOM kill for the whole job, so that any rank may carry it.
    const bool is_oom_kill = process.log && process.log->clue(LogClue::Kind::kOomKill) != nullptr;
    const bool follows = is_symptom(process) && !is_oom_kill;
    if (follows) cause.reset();
    if (follows && !process.was_read()) others.clear();
    if (!process.was_read() && process.sent_signal) {
      // A launcher kills the other ranks after a failure. Only SIGKILL may be the OOM killer's.
      const bool is_clean_up = log_shows_failure_ && process.sent_signal->signal != SIGKILL;
      if (is_clean_up || (!cause && others.empty())) return;
    }
    const bool is_only_hazard = has_survived && !others.empty();
    for (Finding& finding : others) {
      finding.processes = {index};
      others_.merge(std::move(finding));
    }
    if (!has_failed || is_only_hazard) return;
    DeathGroup* group = lacks_details(process) ? group_with_details(process) : nullptr;
    if (group == nullptr) group = group_with_reason(process);
    if (group == nullptr) {
      DeathKey key = death_key(process, cause, follows);
      const auto [known, is_new] = by_key_.try_emplace(key, groups_.size());
      if (is_new && called_exit(process)) {
        key.place = {};
        by_key_.try_emplace(key, groups_.size());  // for those that exited unheld
      }
      if (is_new && process.was_read() && sure_error_of(process) != nullptr && !follows)
        with_reason_.push_back(groups_.size());
      if (is_new && !process.was_read() && !lacks_details(process))
        logged_by_ending_[ending_of(process)].push_back(groups_.size());
      group = is_new ? &groups_.emplace_back(DeathGroup{{}, std::move(cause), follows})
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

  // Often all ranks give up at one line, and only one says why. May be null.
  DeathGroup* group_with_reason(const Snapshot& silent) {
    if (!silent.was_read() || sure_error_of(silent) != nullptr || silent.mpi_error ||
        silent.exception || silent.last_words() != nullptr ||
        (silent.crash && !silent.crash->raised_by_itself) || place_of_death(silent) == nullptr)
      return nullptr;
    const std::size_t* alike = find_first(with_reason_, [&](std::size_t each) {
      const Snapshot& other = first_of(groups_[each]);
      return ending_of(other) == ending_of(silent) && place_key(other) == place_key(silent);
    });
    return alike != nullptr ? &groups_[*alike] : nullptr;
  }

  const Job& job_;
  FindingList& others_;
  bool log_shows_failure_;
  bool has_first_hand_death_;
  bool has_misused_buffer_;
  std::vector<DeathGroup> groups_;
  std::map<DeathKey, std::size_t> by_key_;
  std::map<Ending, std::vector<std::size_t>> logged_by_ending_;
  std::vector<std::size_t> with_reason_;  // groups that were read, and printed an error
};

}  // namespace

std::vector<DeathGroup> find_deaths(const Job& job, FindingList& others) {
  return DeathFinder(job, others).run();
}

}  // namespace mpiwhy
