// rank-died, for a rank that ends the job without a crash.
#include <cerrno>

#include "base/text.h"
#include "diagnose/rules.h"

namespace mpiwhy {
namespace {

// Null if the exit did not end the job.
const char* summary_of(const Snapshot& process) {
  const Thread* thread = process.ending_thread();
  const Operation* call = thread != nullptr && thread->mpi ? &*thread->mpi : nullptr;
  // A log names the exception or the MPI call that failed. A process only shows the exit that
  // followed.
  if (!process.was_read() && process.python)
    return "a Python exception that nobody caught ended the job";
  if (!process.was_read() && call != nullptr) return "an MPI call failed, which ends the job";
  if (process.exit->kind == Exit::Kind::kAbort) return "the program gave up, and called MPI_Abort";
  if (process.sent_signal) return "a signal from outside ended it";
  if (process.exit->was_in_mpi) return "it left without calling MPI_Finalize";
  if (call != nullptr && call->kind == CallKind::kInit) return "MPI could not start";
  return process.was_read() ? nullptr : "it exited with an error, which ends the job";
}

}  // namespace

std::optional<Finding> ended_the_job(const Snapshot& process) {
  const char* summary = summary_of(process);
  if (summary == nullptr || (!process.rank && process.last_words() == nullptr)) return std::nullopt;
  Finding finding{Certainty::kProved, Severity::kCause, summary};
  const Thread* thread = process.ending_thread();
  if (!process.was_read()) {
    finding.evidence = {list_in_words(process.log->reporters) +
                        " reported it, and the log shows no crash"};
  } else if (thread != nullptr) {
    const Frame* place = process.place_of(*thread);
    finding.evidence = {fmt::format("thread {} was held as it ended the process{}", thread->tid,
                                    place != nullptr ? ", under " + describe(*place) : "")};
  }
  if (process.was_read() && process.python && process.python->exception)
    finding.evidence.push_back("Python's last exception is " + *process.python->exception);
  if (process.surroundings.error_number == ENOMEM) {
    finding.evidence.emplace_back(
        "its errno is ENOMEM, but no limit is near: check the size that it asked for, and see with "
        "mpiwhy alloc who provides malloc and realloc");
  }
  finding.fix = {process.sent_signal
                     ? "Find out who sent it. SIGXCPU and SIGXFSZ come of ulimit -t and ulimit -f."
                 : process.last_words() != nullptr ? "Start from its last words, above."
                 : process.log
                     ? "Read what that rank printed last: the reason is the program's own."
                     : "Read what that rank printed last, or give the job's log to mpiwhy."};
  return finding;
}

}  // namespace mpiwhy
