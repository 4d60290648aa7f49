// rank-died, for a rank that ends the job without a crash.
#include <cerrno>
#include <csignal>

#include "base/containers.h"
#include "base/text.h"
#include "diagnose/logged/error_evidence.h"
#include "diagnose/logged/error_meanings.h"
#include "diagnose/rules.h"
#include "known/signals.h"
#include "wording/places.h"

namespace mpiwhy {
namespace {

bool was_interrupted(const Snapshot& process) {
  return process.has_python_exception() &&
         process.python->exception->starts_with("KeyboardInterrupt");
}

// Only its signal is known, as under Yama or in a container that could not be followed.
bool has_crashed_unread(const Snapshot& process) {
  return process.was_read() && process.exit && process.exit->kind == Exit::Kind::kUnseen &&
         process.sent_signal && is_crash_signal(process.sent_signal->signal);
}

// Null if the exit did not end the job.
const char* summary_of(const Snapshot& process) {
  const Thread* thread = process.ending_thread();
  const Operation* call = thread != nullptr && thread->mpi ? &*thread->mpi : nullptr;
  const bool is_logged = !process.was_read();
  if (was_interrupted(process) && (is_logged || process.exit))
    return "SIGINT from outside ended it";
  if (is_logged && process.python) return "a Python exception that nobody caught ended the job";
  // A launcher kills the other ranks too, so a kill counts only where nothing came before it.
  if (is_logged && process.sent_signal)
    return process.log->stage == LogFacts::Stage::kRoot ? "a signal from outside ended it"
                                                        : nullptr;
  if (!process.exit) return nullptr;
  const Exit& exit = *process.exit;
  if (process.has_python_exception() && !process.sent_signal && exit.kind != Exit::Kind::kUnseen &&
      exit.code != 0)
    return "a Python exception ended the job";
  if (exit.kind == Exit::Kind::kAbort) return "the program gave up, and called MPI_Abort";
  if (has_crashed_unread(process)) return "it got the signal of a crash, and could not be read";
  if (process.sent_signal) return "a signal from outside ended it";
  if (exit.kind == Exit::Kind::kUnseen)
    return "it vanished, without calling exit() or getting a signal that can be caught";
  if (!is_logged && sure_error_of(process) != nullptr && exit.code != 0 && call == nullptr)
    return "the program reported an error, and exited";
  if (exit.was_in_mpi) return "it left without calling MPI_Finalize";
  if (call != nullptr && call->kind == CallKind::kInit) return "MPI could not start";
  if (exit.was_after_mpi) return "it exited with an error after MPI_Finalize";
  if (is_logged && !exit.code) return "it exited before the other ranks, which ends the job";
  const bool has_failed = is_logged || (process.log && exit.code.value_or(0) != 0);
  return has_failed ? "it exited with an error, which ends the job" : nullptr;
}

std::vector<std::string> next_steps(const Snapshot& process) {
  const int signal = process.sent_signal ? process.sent_signal->signal : 0;
  const bool is_unseen = process.exit && process.exit->kind == Exit::Kind::kUnseen;
  constexpr int kShellsStatusOfSigkill = 128 + SIGKILL;
  const LogError* error = sure_error_of(process);
  if (signal == SIGKILL || (is_unseen && signal == 0) ||
      (error == nullptr && process.exit && process.exit->code == kShellsStatusOfSigkill)) {
    return {
        "Check first whether it ran out of memory: SIGKILL most often comes from the kernel for "
        "that. Otherwise a scheduler or a person sent it.",
        how_to_see_memory_use(process.log ? process.log->batch_system : BatchSystem::kUnknown)};
  }
  if (has_crashed_unread(process))
    return {"Run it again under ulimit -c unlimited, and give mpiwhy the core."};
  if (signal == SIGXCPU) return {"Raise the limit on CPU time, ulimit -t."};
  if (signal == SIGXFSZ) return {"Raise the limit on the size of a file, ulimit -f."};
  if (signal == SIGPIPE) return {"Find out why the reader of its pipe or socket had gone."};
  if (signal != 0) return {fmt::format("Find out who sent {}.", signal_name(signal))};
  if (was_interrupted(process))
    return {
        "Find out who sent it: Ctrl-C does, and so do some schedulers when a job is cancelled."};
  if (process.has_python_exception() && (error == nullptr || error->topic == ErrorTopic::kUnknown))
    return {
        "Start from that message, and check the values, files and options that reach that line."};
  if (error != nullptr) return {std::string(meaning_of(error->topic).fix.front())};
  if (!process.was_read()) {
    return {
        "Look for its message in the job's other output and in the program's own log files, "
        "and give those to mpiwhy too. To see the line that ended it: mpiwhy run -- LAUNCH..."};
  }
  if (process.exit->was_in_mpi && process.exit->code == 0)
    return {
        "If it meant to give up, see why, and end with MPI_Abort. Otherwise call MPI_Finalize on "
        "every path that ends the program."};
  return {process.log
              ? "Check the condition that leads to that call, and the program's own log files."
              : "Check the condition that leads to that call. Give mpiwhy the job's log too, "
                "for the program's message."};
}

}  // namespace

std::optional<Finding> cpu_time_limit(const Snapshot& process) {
  if (!process.exit->cpu_limit_reached) return std::nullopt;
  return Finding{
      Certainty::kLikely,
      Severity::kCause,
      "it reached its limit on CPU time, and the kernel killed it",
      {fmt::format(
          "its hard limit (ulimit -t, RLIMIT_CPU) is {} s, and it had used about that much",
          *process.exit->cpu_limit_reached)},
      {"Raise the limit with ulimit -t. Login nodes often have one: run the job on compute "
       "nodes."}};
}

std::optional<Finding> ended_the_job(const Snapshot& process) {
  const bool is_crash_of_abort =
      !process.was_read() && process.exit && process.exit->kind == Exit::Kind::kAbort;
  const char* summary = process.crash && !is_crash_of_abort ? nullptr : summary_of(process);
  if (summary == nullptr ||
      (process.was_read() && !process.rank && process.last_words() == nullptr))
    return std::nullopt;
  Finding finding{Certainty::kProved, Severity::kCause, summary};
  const Thread* thread = process.ending_thread();
  if (!process.was_read()) {
    if (!process.log->error)
      finding.evidence = {list_in_words(process.log->reporters) +
                          " reported it, and the log shows no crash"};
  } else if (process.python && process.python->raised_at) {
    finding.evidence = {"the exception came from " + place_of_failure(process)};
  } else if (thread != nullptr) {
    const std::string place = place_of_failure(process);
    finding.evidence = {fmt::format("thread {} was held as it ended the process{}", thread->tid,
                                    place.empty() ? "" : ", under " + place)};
  } else if (process.exit->kind == Exit::Kind::kUnseen) {
    finding.certainty = process.exit->certainty;
    finding.evidence = {"it could not be read before it went, so it has no stack"};
  }
  if (process.was_read() && process.has_python_exception())
    finding.evidence.push_back("Python's last exception is " + *process.python->exception);
  if (process.surroundings.error_number == ENOMEM) {
    finding.evidence.emplace_back(
        "its errno is ENOMEM, but no limit is near: check the size that it asked for, and see with "
        "mpiwhy alloc who provides malloc and realloc");
  }
  finding.fix = next_steps(process);
  return finding;
}

}  // namespace mpiwhy
