#include "model/node_use.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/containers.h"

namespace mpiwhy {
namespace {

void add_gpu(NodeUse& node, const Gpu& gpu) {
  // Cores that do not name their host may be of several, where only a UUID names one GPU.
  if (!gpu.is_named() || (!node.host && !gpu.uuid && node.processes.size() > 1)) return;
  const auto may_be_it = [&](const Gpu& each) { return is_same_gpu(each, gpu) == true; };
  if (const auto known = node.index_of(gpu)) {
    node.gpus[*known].complete_from(gpu);
  } else if (find_first(node.gpus, may_be_it) == nullptr) {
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
  std::vector<NodeUse> nodes;
  std::map<std::optional<std::string>, std::size_t> by_host;
  for (const std::size_t index : members) {
    const auto& host = job.processes[index].host;
    const auto [known, is_new] = by_host.try_emplace(host, nodes.size());
    if (is_new) nodes.push_back({host});
    nodes[known->second].processes.push_back(index);
  }
  const auto has_cuda = [&](std::size_t index) { return job.processes[index].cuda.has_value(); };
  std::erase_if(
      nodes, [&](const NodeUse& each) { return find_first(each.processes, has_cuda) == nullptr; });
  for (NodeUse& node : nodes) {
    for (const std::size_t index : node.processes) {
      if (!has_cuda(index)) continue;
      const CudaState& cuda = *job.processes[index].cuda;
      for (const Gpu& gpu : cuda.node_gpus) add_gpu(node, gpu);
      for (const CudaContext& context : cuda.contexts) add_gpu(node, context.gpu);
    }
    std::stable_sort(node.gpus.begin(), node.gpus.end(), [](const Gpu& a, const Gpu& b) {
      return std::tie(a.pci, a.minor) < std::tie(b.pci, b.minor);
    });
  }
  return nodes;
}

}  // namespace mpiwhy
