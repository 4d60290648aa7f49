#include "diagnose/cuda/node_use.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/containers.h"
#include "base/strong_components.h"

namespace mpiwhy {
namespace {

// Sixteen GPUs with seven instances each just fit.
constexpr std::size_t kMaxGpusInNode = 128;

template <typename Visit>
void each_gpu(const Snapshot& process, Visit visit) {
  if (!process.cuda) return;
  for (const Gpu& gpu : process.cuda->node_gpus) visit(gpu);
  for (const CudaContext& context : process.cuda->contexts) visit(context.gpu);
}

// Returns each member's node number. Processes without a host name count as one node, unless they
// know more GPUs than a node can have. Then those that know the same GPU are on one node.
std::vector<std::size_t> unnamed_nodes(const Job& job, const std::vector<std::size_t>& members) {
  std::map<std::string_view, std::size_t> first_with;
  Edges links;
  for (std::size_t at = 0; at < members.size(); ++at) {
    if (job.processes[members[at]].host) continue;
    each_gpu(job.processes[members[at]], [&](const Gpu& gpu) {
      if (!gpu.uuid) return;
      const std::size_t first = first_with.try_emplace(*gpu.uuid, at).first->second;
      links.insert(links.end(), {{at, first}, {first, at}});
    });
  }
  return first_with.size() > kMaxGpusInNode ? strong_components(members.size(), links)
                                            : std::vector<std::size_t>(members.size());
}

void add_gpu(NodeUse& node, const Gpu& gpu) {
  // Cores without a host name may be from several nodes, where only a UUID identifies a GPU.
  if (!gpu.is_named() || (!node.host && !gpu.uuid && node.processes.size() > 1)) return;
  const auto may_be_it = [&](const Gpu& each) { return is_same_gpu(each, gpu) == true; };
  if (const auto known = node.index_of(gpu)) {
    node.gpus[*known].complete_from(gpu);
  } else if (node.gpus.size() < kMaxGpusInNode && !any_of(node.gpus, may_be_it)) {
    node.gpus.push_back(gpu);
  }
}

}  // namespace

std::optional<std::size_t> NodeUse::index_of(const Gpu& gpu) const {
  const auto is_it = [&](const Gpu& each) { return is_same_gpu(each, gpu) == true; };
  if (std::count_if(gpus.begin(), gpus.end(), is_it) != 1) return std::nullopt;
  return find_first(gpus, is_it) - gpus.data();
}

std::vector<NodeUse> gpu_use_by_node(const Job& job, const std::vector<std::size_t>& members) {
  const auto has_cuda = [&](std::size_t index) { return job.processes[index].cuda.has_value(); };
  if (!any_of(members, has_cuda)) return {};
  std::vector<NodeUse> nodes;
  std::map<std::pair<std::optional<std::string>, std::size_t>, std::size_t> by_host;
  const std::vector<std::size_t> unnamed = unnamed_nodes(job, members);
  for (std::size_t at = 0; at < members.size(); ++at) {
    const auto& host = job.processes[members[at]].host;
    const auto [known, is_new] = by_host.try_emplace({host, host ? 0 : unnamed[at]}, nodes.size());
    if (is_new) nodes.push_back({host});
    nodes[known->second].processes.push_back(members[at]);
  }
  std::erase_if(nodes, [&](const NodeUse& each) { return !any_of(each.processes, has_cuda); });
  for (NodeUse& node : nodes) {
    for (const std::size_t index : node.processes)
      each_gpu(job.processes[index], [&](const Gpu& gpu) { add_gpu(node, gpu); });
    sort_by(node.gpus, [](const Gpu& each) { return std::tie(each.pci, each.minor); });
  }
  return nodes;
}

const CudaContext* misplaced_by_mpi_init(const CudaState& cuda) {
  const auto is_made = [](const CudaContext& context, MpiPhase phase) {
    return context.creator && context.creator->phase == phase;
  };
  if (any_of(cuda.contexts, [&](const auto& each) { return is_made(each, MpiPhase::kBefore); }))
    return nullptr;
  return find_first(cuda.contexts, [&](const CudaContext& early) {
    const auto is_chosen_later = [&](const CudaContext& each) {
      return is_made(each, MpiPhase::kRunning) && each.device != early.device;
    };
    return is_made(early, MpiPhase::kInInit) && any_of(cuda.contexts, is_chosen_later);
  });
}

}  // namespace mpiwhy
