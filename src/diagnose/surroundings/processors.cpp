// cpu-oversubscribed: the job is slow because its threads take turns on too few processors.
#include "wording/processors.h"

#include <algorithm>
#include <set>

#include "base/containers.h"
#include "base/rank_set.h"
#include "base/text.h"
#include "diagnose/rules.h"
#include "diagnose/surroundings/crowds.h"
#include "known/launchers.h"
#include "known/names.h"
#include "known/thread_settings.h"
#include "wording/activity.h"

namespace mpiwhy {
namespace {

class CrowdExplainer {
 public:
  CrowdExplainer(const Job& job, const Crowd& crowd)
      : crowd_(crowd),
        first_(job.processes[crowd.processes.front()]),
        resources_(*first_.resources),
        who_(first_.rank ? ranks_in_words(job.ranks_of(crowd.processes)) : process_name(first_)),
        threads_each_((crowd.threads - 1) / crowd.processes.size() + 1) {}

  Finding explain() const {
    const bool is_measured = crowd_.kind <= Crowd::Kind::kFarTooMany;
    return {is_measured ? Certainty::kProved : Certainty::kLikely, Severity::kHazard, summary(),
            evidence(), fix()};
  }

 private:
  bool is_whole_node() const { return crowd_.processors == processors_in(resources_.online); }
  bool is_whole_cpuset() const { return crowd_.processors == processors_in(resources_.cpuset); }
  bool is_inherited() const {
    return !is_whole_node() && !is_whole_cpuset() &&
           crowd_.processors == processors_in(resources_.launcher_binding);
  }
  // As OMP_PLACES or pthread_setaffinity_np may do.
  bool is_part_of_own_binding() const {
    return crowd_.processes.size() == 1 && crowd_.processors != processors_in(resources_.binding);
  }

  // May be null.
  const Thread* progress_thread() const {
    for (const BusyThread& each : resources_.use->busy) {
      const Thread& thread = first_.threads[each.thread];
      if (thread.role == Thread::Role::kMpiHelper) return &thread;
    }
    return nullptr;
  }

  // The setting by which OpenMP pins threads. It starts each rank at the same processor, unless the
  // launcher has given each its own. May be null.
  const std::string* pinning_of_all_ranks() const {
    if (crowd_.processes.size() == 1 || is_whole_node() || is_whole_cpuset() || is_inherited())
      return nullptr;
    const auto is_openmp = [](const Module& each) {
      return is_library_of(Component::kOpenMp, each.path);
    };
    if (!any_of(first_.modules, is_openmp) || any_of(resources_.settings, turns_pinning_off))
      return nullptr;
    return find_first(resources_.settings, pins_threads);
  }

  std::string summary() const {
    const std::string busy =
        counted(crowd_.threads, threads_each_ == 1 && first_.rank ? "busy rank" : "busy thread");
    const std::string processors = counted(crowd_.processors.size(), "processor");
    switch (crowd_.kind) {
      case Crowd::Kind::kBesideIdle:
        return fmt::format("the job is slow: {} share {}, while others on the node are idle", busy,
                           processors);
      case Crowd::Kind::kOverQuota:
        return fmt::format("the job is slow: {} share a quota of {}", busy,
                           share_in_words(*resources_.use->quota));
      case Crowd::Kind::kFarTooMany:
        return fmt::format("the job is slow: {} share {}", busy, processors);
      case Crowd::Kind::kBesideUnused:
        return fmt::format("the job is slow: {} share {}, while it leaves others unused", busy,
                           processors);
      case Crowd::Kind::kWithOthers: break;
    }
    return "the job is slow: it is bound to processors that other programs use too, while others "
           "on the node are idle";
  }

  std::vector<std::string> evidence() const {
    const auto count = static_cast<int>(crowd_.threads);
    const std::string processors = processors_in_words(crowd_.processors);
    const std::string node = first_.host.value_or("the node");
    std::vector<std::string> lines = {
        is_whole_node() ? fmt::format("{} has only {}, for {} of {}", node, processors,
                                      counted(crowd_.threads, "busy thread"), who_)
                        : fmt::format("on {}, {} of {} may run only on {}", node,
                                      counted(crowd_.threads, "busy thread"), who_, processors),
        fmt::format("over {:.1f} s, {} got {}, and waited for one {}% of the time",
                    first_.seconds_watched, count == 1 ? "it" : "on average each",
                    share_in_words(crowd_.ran / count), crowd_.queued / count)};
    if (!crowd_.idle.empty()) {
      lines.push_back(fmt::format("meanwhile {} {} mostly idle", processors_in_words(crowd_.idle),
                                  crowd_.idle.size() == 1 ? "was" : "were"));
    } else if (crowd_.kind == Crowd::Kind::kBesideUnused) {
      lines.push_back(fmt::format("the node has {}, but other programs kept the rest busy",
                                  processors_in_words(processors_in(resources_.online))));
    }
    if (crowd_.kind == Crowd::Kind::kOverQuota)
      lines.emplace_back("the kernel throttled their cgroup meanwhile");
    if (!resources_.use->competitors.empty())
      lines.push_back(fmt::format("also ready to run on {}: {}", processors,
                                  list_in_words(resources_.use->competitors)));
    if (const Thread* thread = progress_thread())
      lines.push_back(fmt::format("thread {} of {} is MPI's own, and spins to make progress",
                                  thread->tid, process_name(first_)));
    if (is_inherited()) lines.emplace_back("the launcher has that binding too, and passes it on");
    if (is_whole_cpuset() && !is_whole_node())
      lines.emplace_back("that is all that their cpuset allows: a scheduler or a container set it");
    if ((threads_each_ > 1 || pinning_of_all_ranks() != nullptr) && !resources_.settings.empty())
      lines.push_back("they were started with " + list_in_words(resources_.settings));
    return lines;
  }

  std::string fewer_threads() const {
    const std::size_t room = crowd_.kind == Crowd::Kind::kOverQuota
                                 ? static_cast<std::size_t>(*resources_.use->quota / 100)
                                 : crowd_.processors.size();
    return fmt::format(
        "OMP_NUM_THREADS={0}, and OPENBLAS_NUM_THREADS={0} or MKL_NUM_THREADS={0} for a BLAS",
        std::max<std::size_t>(1, room / crowd_.processes.size()));
  }

  std::vector<std::string> fix() const {
    const Launcher* launcher = launcher_named(first_.launcher.value_or(""));
    const BindingOptions options = launcher != nullptr ? launcher->binding : BindingOptions();
    std::string for_threads(options.cores_for_each);
    for (std::size_t at = 0; (at = for_threads.find("{}")) != std::string::npos;)
      for_threads.replace(at, 2, std::to_string(threads_each_));
    const std::string spread =
        threads_each_ == 1
            ? fmt::format("Give each rank a core of its own: {}.", options.core_for_each)
            : fmt::format("Give each rank a core for each of its threads: {}.", for_threads);
    const std::string fewer =
        threads_each_ > 1 ? "fewer threads: " + fewer_threads() : "fewer ranks on that node";
    std::vector<std::string> lines;
    if (crowd_.kind == Crowd::Kind::kWithOthers) {
      return {fmt::format("Give the jobs on this node different processors, or bind none: {}.",
                          options.none),
              "If those programs are left over from an earlier job, end them."};
    }
    if (progress_thread() != nullptr) {
      const std::string* setting = find_first(resources_.settings, starts_progress_thread);
      return {setting != nullptr
                  ? fmt::format("Turn off MPI's progress thread: leave out {}.", *setting)
                  : "See whether your MPI lets you turn off its progress thread.",
              "Or leave a core for it. " + spread};
    }
    if (crowd_.kind == Crowd::Kind::kOverQuota) {
      lines.emplace_back("Raise the CPU limit of the container or the cgroup.");
    } else if (const std::string* setting = pinning_of_all_ranks()) {
      return {fmt::format("With {}, OpenMP pins the threads of every rank to the same processors, "
                          "unless the launcher has set the ranks apart. {}",
                          *setting, spread),
              "Or leave out that setting."};
    } else if (is_part_of_own_binding()) {
      return {
          "Spread the threads over the rank's processors: OMP_PLACES=cores with "
          "OMP_PROC_BIND=close, or mend the call that pins them."};
    } else if (is_whole_node()) {
      return {fmt::format("Start {}.", fewer),
              fmt::format("Or use more nodes, with at most {} on each.",
                          counted(crowd_.processors.size(), "busy thread"))};
    } else if (!first_.rank) {
      lines.emplace_back("Let it use more processors: see taskset, numactl and its cpuset.");
    } else if (is_whole_cpuset()) {
      lines.push_back(fmt::format("Ask the scheduler or the container for {} on that node. {}",
                                  counted(crowd_.threads, "processor"), spread));
    } else if (is_inherited()) {
      lines = {
          "Start the launcher without that binding: take away the taskset or numactl in front "
          "of it, or the binding of the shell that runs it.",
          spread};
    } else {
      lines.push_back(
          fmt::format("{} Or bind nothing: {}, and no taskset or numactl in front of the program.",
                      spread, options.none));
    }
    lines.push_back(fmt::format("Or start {}.", fewer));
    return lines;
  }

  const Crowd& crowd_;
  const Snapshot& first_;
  const Resources& resources_;
  std::string who_;
  std::size_t threads_each_;
};

}  // namespace

std::vector<Finding> crowded_processors(const Job& job) {
  std::vector<Finding> findings;
  for (const auto& members : job.by_job()) {
    std::vector<Crowd> crowds = find_crowds(job, members);
    if (crowds.empty()) continue;
    sort_by(crowds, &Crowd::kind);
    Finding& finding = findings.emplace_back(CrowdExplainer(job, crowds.front()).explain());
    std::set<std::size_t> processes;
    for (const Crowd& each : crowds) processes.insert(each.processes.begin(), each.processes.end());
    finding.processes.assign(processes.begin(), processes.end());
    for (const std::size_t index : crowds.front().processes) processes.erase(index);
    if (!processes.empty()) {
      finding.evidence.push_back(
          fmt::format("processors are short for {} too",
                      ranks_in_words(job.ranks_of({processes.begin(), processes.end()}))));
    }
  }
  return findings;
}

}  // namespace mpiwhy
