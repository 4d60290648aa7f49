// launcher-mismatch, and rank-died for a rank that ends the job without a crash.
#include <cerrno>

#include "diagnose/surroundings/rules.h"

namespace mpiwhy {

std::optional<Finding> launcher_mismatch(const Snapshot& process) {
  const Module* library = process.mpi_library();
  if (!process.mpi || process.mpi->world_size != 1 || process.size.value_or(1) == 1 ||
      library == nullptr)
    return std::nullopt;
  const std::string launcher = process.launcher.value_or("the launcher");
  return Finding{
      "launcher-mismatch",
      Certainty::kProved,
      Severity::kCause,
      fmt::format("each of the {} ranks believes that it is rank 0 of 1: {} cannot talk to {}",
                  *process.size, library->runtime->family, launcher),
      {fmt::format("the variables that {} set make this rank {} of {}", launcher,
                   process.rank.value_or(0), *process.size),
       fmt::format("{} gives MPI_COMM_WORLD a size of 1", library->path),
       "so each runs the whole problem alone, and they overwrite each other's files"},
      {launcher == "srun"
           ? "Give srun the interface that this MPI speaks: --mpi=pmix or --mpi=pmi2 (srun "
             "--mpi=list shows them). Or start it with that MPI's own mpirun."
           : fmt::format("Start it with the mpirun that belongs to {}, or rebuild it with the "
                         "mpicc that stands beside the launcher.",
                         library->path)}};
}

std::optional<Finding> ended_the_job(const Snapshot& process) {
  if (process.crash || !process.rank) return std::nullopt;
  const Exit& exit = *process.exit;
  Finding finding{"rank-died", Certainty::kProved, Severity::kCause};
  const Thread* thread = process.ending_thread();
  if (thread != nullptr) {
    const Frame* place = process.place_of(*thread);
    finding.evidence.push_back(fmt::format("thread {} was held as it ended the process{}",
                                           thread->tid,
                                           place != nullptr ? ", under " + describe(*place) : ""));
  }
  finding.fix = {"Read what that rank printed last: the reason is the program's own."};
  if (exit.kind == Exit::Kind::kAbort) {
    finding.summary = "the program gave up, and called MPI_Abort";
  } else if (process.sent_signal) {
    finding.summary = "a signal from outside ended it";
    finding.fix = {"Find out who sent it. SIGXCPU and SIGXFSZ come of ulimit -t and ulimit -f."};
  } else if (exit.was_in_mpi) {
    finding.summary = "it left without calling MPI_Finalize";
  } else if (thread != nullptr && thread->mpi && thread->mpi->kind == CallKind::kInit) {
    finding.summary = "MPI could not start";
    finding.fix = {"Read what that rank printed last, or give the job's log to mpiwhy."};
  } else {
    return std::nullopt;
  }
  if (process.python && process.python->exception)
    finding.evidence.push_back("Python's last exception is " + *process.python->exception);
  if (process.surroundings.error_number == ENOMEM) {
    finding.evidence.emplace_back(
        "its errno is ENOMEM, but no limit is near: check the size that it asked for, and see "
        "with mpiwhy alloc who provides malloc and realloc");
  }
  return finding;
}

}  // namespace mpiwhy
