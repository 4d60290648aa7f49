// cuda-stray-context and cuda-shared-device: how a node's ranks are spread over its GPUs.
#include <set>

#include "base/containers.h"
#include "base/rank_set.h"
#include "base/text.h"
#include "diagnose/cuda/node_use.h"
#include "diagnose/rules.h"
#include "wording/activity.h"
#include "wording/cuda.h"

namespace mpiwhy {
namespace {

using Findings = std::vector<Finding>;

// A bare context takes a few hundred MiB. One that holds this much is being used.
constexpr std::uint64_t kLargestBareContext = 2ULL << 30U;
constexpr std::uint64_t kLargestWarmUp = 1U << 20U;

class Node {
 public:
  Node(const Job& job, const NodeUse& use, bool has_all_ranks)
      : job_(job),
        use_(use),
        has_all_ranks_(has_all_ranks),
        users_(use.gpus.size()),
        waste_(use.gpus.size()) {
    for (const std::size_t index : use.processes) {
      for (const CudaContext& context : contexts_of(index)) {
        if (const auto gpu = use.index_of(context.gpu)) users_[*gpu].insert(index);
      }
    }
    for (const std::size_t index : use.processes) {
      for (const CudaContext& context : contexts_of(index)) {
        const auto gpu = use.index_of(context.gpu);
        if (!gpu || !context.memory || home_beside(index, context) == nullptr) continue;
        ++waste_[*gpu].contexts;
        waste_[*gpu].bytes += *context.memory;
      }
    }
  }

  void add_strays(Findings& findings) const {
    for (const std::size_t index : use_.processes) {
      for (const CudaContext& context : contexts_of(index)) {
        if (&context == misplaced_by_mpi_init(*process(index).cuda)) continue;
        if (const CudaContext* home = home_beside(index, context))
          findings.emplace_back(stray(index, context, *home)).processes = {index};
      }
    }
  }

  void add_shared(Findings& findings) const {
    std::vector<std::vector<std::size_t>> workers(use_.gpus.size());
    for (const std::size_t index : use_.processes) {
      std::set<std::size_t> own;
      for (const CudaContext& context : contexts_of(index)) {
        if (&context == misplaced_by_mpi_init(*process(index).cuda)) continue;
        const auto gpu = use_.index_of(context.gpu);
        if (gpu && home_beside(index, context) == nullptr && !is_left_over(index, context))
          own.insert(*gpu);
      }
      if (own.size() == 1) workers[*own.begin()].push_back(index);
    }
    const std::vector<std::size_t> idle = idle_gpus();
    for (std::size_t gpu = 0; gpu < workers.size() && !idle.empty(); ++gpu) {
      if (workers[gpu].size() < 2) continue;
      findings.emplace_back(shared(gpu, workers[gpu], idle)).processes = workers[gpu];
    }
  }

 private:
  // The totals of the stray contexts on one GPU.
  struct Waste {
    std::size_t contexts = 0;
    std::uint64_t bytes = 0;
  };

  const Snapshot& process(std::size_t index) const { return job_.processes[index]; }

  std::span<const CudaContext> contexts_of(std::size_t index) const {
    if (!process(index).cuda) return {};
    return process(index).cuda->contexts;
  }

  std::size_t user_count(const CudaContext& context) const {
    const auto gpu = use_.index_of(context.gpu);
    return gpu ? users_[*gpu].size() : 1;
  }

  static bool is_elsewhere(const CudaContext& a, const CudaContext& b) {
    if (a.device && b.device) return a.device != b.device;
    return is_same_gpu(a.gpu, b.gpu) == false;
  }

  static bool does_less(const Snapshot& rank, const CudaContext& context, const CudaContext& home) {
    const std::uint64_t allocated = context.allocated.value_or(0);
    const std::uint64_t at_home = home.allocated.value_or(0);
    if (allocated != 0 && allocated >= (at_home != 0 ? at_home / 2 : kLargestWarmUp)) return false;
    if (context.is_current_on(rank.pid) && at_home == 0) return false;
    // A library's stray context holds its kernels too, and may outweigh a small program's own.
    return context.memory.value_or(0) < kLargestBareContext && allocated < kLargestBareContext;
  }

  // Another thread or library made the context on device 0, and nothing has used it.
  static bool is_left_on_default(const Snapshot& rank, const CudaContext& context,
                                 const CudaContext& home) {
    return rank.size > 1 && context.device == 0 && context.creator && home.creator &&
           (context.creator->tid != home.creator->tid ||
            context.creator->library() != home.creator->library()) &&
           !context.was_used && (home.is_current_on(rank.pid) || home.allocated.value_or(0) != 0);
  }

  // If this context is a stray, the context in which its rank really works. Otherwise null.
  const CudaContext* home_beside(std::size_t index, const CudaContext& context) const {
    const Snapshot& rank = process(index);
    return find_first(rank.cuda->contexts, [&](const CudaContext& home) {
      return is_elsewhere(context, home) && does_less(rank, context, home) &&
             (user_count(context) > user_count(home) || is_left_on_default(rank, context, home));
    });
  }

  // The context is unused, and the rank did its work on another GPU, in a context that has ended.
  bool is_left_over(std::size_t index, const CudaContext& context) const {
    const auto was_home = [&](const CudaContext& each) {
      return each.was_used && is_elsewhere(context, each);
    };
    return context.is_known_unused() && any_of(process(index).cuda->ended, was_home);
  }

  Finding stray(std::size_t index, const CudaContext& context, const CudaContext& home) const {
    const Snapshot& rank = process(index);
    const auto library = context.creator ? context.creator->library() : std::nullopt;
    // Never proved, since the program may want this context.
    Finding finding{
        context.source() == CudaSource::kInferred ? Certainty::kPossible : Certainty::kLikely,
        Severity::kHazard, "a rank holds a context on a GPU that it does not work on"};
    if (library) finding.summary += fmt::format(", made by {}", base_name(*library));
    finding.evidence = {
        fmt::format("{} works on {}", process_name(rank), gpu_phrase(home)),
        fmt::format("it also has a context ({}) on {}", sources_phrase(context),
                    gpu_phrase(context)),
        context.creator
            ? "that was made " + origin_phrase(rank, *context.creator)
            : "who made it is unknown; the recorder, or mpiwhy cuda --watch, would say"};
    const auto gpu = use_.index_of(context.gpu);
    const auto [count, bytes] = gpu ? waste_[*gpu] : Waste();
    if (!context.memory) {
      finding.evidence.emplace_back(
          "the memory that it wastes is unknown: only NVML gives that, for a live process");
    } else {
      finding.evidence.push_back(fmt::format(
          "it wastes {}{}", size_in_words(*context.memory),
          count > 1
              ? fmt::format("; {} such contexts take {} of that GPU", count, size_in_words(bytes))
              : ""));
    }
    const bool is_of_helper = context.creator && context.creator->tid != rank.pid;
    finding.fix = {is_of_helper
                       ? "Call cudaSetDevice at the start of that thread: every new thread "
                         "begins on device 0."
                       : "Call cudaSetDevice before anything else uses CUDA, and at the "
                         "start of each thread.",
                   "Or let each rank see only its own GPU, with CUDA_VISIBLE_DEVICES or srun "
                   "--gpus-per-task=1."};
    return finding;
  }

  // Without NVML, a GPU is idle only if every rank is known not to use it.
  std::vector<std::size_t> idle_gpus() const {
    const auto is_told = [&](std::size_t index) {
      const auto& cuda = process(index).cuda;
      const auto is_placed = [&](const CudaContext& each) {
        return use_.index_of(each.gpu).has_value();
      };
      return !cuda ||
             ((cuda->all_shown_by || !cuda->contexts.empty()) && all_of(cuda->contexts, is_placed));
    };
    const bool knows_job = has_all_ranks_ && all_of(use_.processes, is_told);
    std::vector<std::size_t> idle;
    for (std::size_t gpu = 0; gpu < use_.gpus.size(); ++gpu) {
      const std::optional<int> processes = use_.gpus[gpu].processes;
      if (users_[gpu].empty() && (processes ? *processes == 0 : knows_job)) idle.push_back(gpu);
    }
    return idle;
  }

  Finding shared(std::size_t gpu, const std::vector<std::size_t>& workers,
                 const std::vector<std::size_t>& idle) const {
    const CudaState& first = *process(workers.front()).cuda;
    const CudaContext& context = *find_first(
        first.contexts, [&](const CudaContext& each) { return use_.index_of(each.gpu) == gpu; });
    const bool is_reported = use_.gpus[idle.front()].processes.has_value();
    const bool sees_others = first.visible.gpus && first.visible.gpus->size() > 1;
    // A job may have been given just one of the node's GPUs.
    const bool is_sure = context.source() != CudaSource::kInferred && (is_reported || sees_others);
    Finding finding{!is_sure                     ? Certainty::kPossible
                    : is_reported && sees_others ? Certainty::kProved
                                                 : Certainty::kLikely,
                    Severity::kHazard, "ranks share a GPU while others of their node are idle"};
    std::vector<std::string> names;
    names.reserve(idle.size());
    for (const std::size_t each : idle) names.push_back(use_.gpus[each].name());
    finding.evidence = {
        fmt::format("{} work on {}{} ({})", ranks_in_words(job_.ranks_of(workers)),
                    use_.gpus[gpu].name(), use_.host ? " of " + *use_.host : "",
                    sources_phrase(context)),
        fmt::format("{} on {}", is_reported ? "NVML lists no process" : "no rank has a context",
                    list_in_words(names, 2))};
    if (first.visible.is_known) {
      finding.evidence.push_back(fmt::format("in {}, {}", process_name(process(workers.front())),
                                             variable_phrase(first.visible.value)));
    }
    finding.fix = {
        sees_others || !first.visible.value
            ? "Let each rank choose its GPU by its rank on the node: cudaSetDevice(local_rank % "
              "count), or a CUDA_VISIBLE_DEVICES of its own."
            : "Give each rank a CUDA_VISIBLE_DEVICES of its own, as srun --gpus-per-task=1 does. "
              "If the job was granted only this GPU, ask for more."};
    return finding;
  }

  const Job& job_;
  const NodeUse& use_;
  bool has_all_ranks_;
  std::vector<std::set<std::size_t>> users_;  // of each GPU
  std::vector<Waste> waste_;                  // likewise
};

Findings on_each_node(const Job& job, void (Node::*add)(Findings&) const) {
  Findings findings;
  for (const auto& members : job.by_job()) {
    const bool has_all_ranks =
        std::ssize(job.ranks_of(members)) == job.processes[members.front()].size;
    for (const NodeUse& use : gpu_use_by_node(job, members))
      (Node(job, use, has_all_ranks).*add)(findings);
  }
  return findings;
}

}  // namespace

Findings stray_contexts(const Job& job) { return on_each_node(job, &Node::add_strays); }

Findings shared_devices(const Job& job) { return on_each_node(job, &Node::add_shared); }

}  // namespace mpiwhy
