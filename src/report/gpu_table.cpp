#include "report/gpu_table.h"

#include <algorithm>
#include <map>

#include "base/containers.h"
#include "base/rank_set.h"
#include "base/text.h"

namespace mpiwhy {
namespace {

using Row = std::vector<std::string>;

constexpr std::size_t kMostNodesShown = 3;
constexpr std::size_t kMostRowsShown = 16;

std::string letter_of(std::size_t index) {
  constexpr std::size_t kLetters = 26;
  const std::string last(1, static_cast<char>('A' + index % kLetters));
  return index < kLetters ? last : letter_of(index / kLetters - 1) + last;
}

std::string cell_of(const NodeUse& node, std::size_t gpu, const Snapshot& process,
                    bool with_memory) {
  if (!process.cuda) return "-";
  std::vector<const CudaContext*> there;
  bool may_be_there = !process.cuda->all_shown_by && process.cuda->contexts.empty() &&
                      !process.cuda->stub_because && process.cuda->driver;
  for (const CudaContext& context : process.cuda->contexts) {
    const auto index = node.index_of(context.gpu);
    if (index == gpu) there.push_back(&context);
    may_be_there = may_be_there || !index;
  }
  if (there.empty()) return may_be_there ? "?" : "-";
  const CudaContext& first = *there.front();
  const std::string text = with_memory && first.memory               ? size_in_words(*first.memory)
                           : first.source() == CudaSource::kInferred ? "likely"
                                                                     : "context";
  return there.size() > 1 ? fmt::format("{} ({})", text, there.size()) : text;
}

Row cells_of(const NodeUse& node, const Snapshot& process, bool with_memory) {
  Row cells;
  for (std::size_t gpu = 0; gpu < node.gpus.size(); ++gpu)
    cells.push_back(cell_of(node, gpu, process, with_memory));
  return cells;
}

void write_gpus(Page& page, const NodeUse& node) {
  const bool has_memory =
      find_first(node.gpus, [](const Gpu& each) { return each.used_memory; }) != nullptr;
  std::vector<Row> rows = {{"GPU", "UUID", "PCI address", has_memory ? "Memory used" : ""}};
  for (const Gpu& gpu : node.gpus) {
    rows.push_back(
        {letter_of(rows.size() - 1),
         gpu.uuid.value_or(gpu.minor ? fmt::format("unknown; it is /dev/nvidia{}", *gpu.minor)
                                     : "unknown"),
         gpu.pci.value_or("unknown"),
         gpu.used_memory && gpu.total_memory
             ? fmt::format("{:.1f} of {:.0f} GiB", static_cast<double>(*gpu.used_memory) / 0x1p30,
                           static_cast<double>(*gpu.total_memory) / 0x1p30)
             : ""});
  }
  page.write_table(2, rows);
}

void write_matrix(Page& page, const Job& job, const NodeUse& node) {
  std::vector<std::pair<Row, std::vector<std::size_t>>> groups;
  for (const std::size_t index : node.processes) {
    const Row cells = cells_of(node, job.processes[index], true);
    auto* same = find_first(groups, [&](const auto& each) { return each.first == cells; });
    (same != nullptr ? *same : groups.emplace_back(cells, std::vector<std::size_t>()))
        .second.push_back(index);
  }
  const Snapshot& first = job.processes[node.processes.front()];
  std::vector<Row> rows = {{first.rank ? "Rank" : "Pid"}};
  for (std::size_t gpu = 0; gpu < node.gpus.size(); ++gpu) rows.front().push_back(letter_of(gpu));
  const std::size_t shown =
      page.style().all ? groups.size() : std::min(groups.size(), kMostRowsShown);
  for (const auto& [cells, processes] : std::span(groups).first(shown)) {
    Row& row = rows.emplace_back(cells);
    row.insert(row.begin(), first.rank ? RankSet::of(job.ranks_of(processes)).text()
                                       : std::to_string(first.pid));
  }
  page.gap();
  page.write_table(2, rows);
  if (shown < groups.size())
    page.write(2,
               fmt::format("and {} more; --all shows them", counted(groups.size() - shown, "row")));
}

std::string models_of(const NodeUse& node) {
  std::vector<std::string> models;
  for (const Gpu& gpu : node.gpus) {
    if (gpu.model) add_once(models, *gpu.model);
  }
  return models.empty() ? "" : fmt::format(" ({})", list_in_words(models));
}

// Nodes are alike if their ranks, taken in order, sit on the same GPUs.
std::vector<std::vector<const NodeUse*>> fold_nodes(const Job& job,
                                                    const std::vector<NodeUse>& nodes, bool all) {
  std::vector<std::vector<const NodeUse*>> groups;
  std::map<std::string, std::size_t> by_shape;
  for (const NodeUse& node : nodes) {
    std::string shape = all ? node.host.value_or("") : models_of(node);
    for (const std::size_t index : node.processes)
      shape += "|" + join(cells_of(node, job.processes[index], false), ",");
    const auto [known, is_new] = by_shape.try_emplace(shape, groups.size());
    if (is_new) groups.emplace_back();
    groups[known->second].push_back(&node);
  }
  std::stable_sort(groups.begin(), groups.end(),
                   [](const auto& a, const auto& b) { return a.size() < b.size(); });
  return groups;
}

}  // namespace

std::string label_of(const NodeUse& node, const Gpu& gpu) {
  const auto index = node.index_of(gpu);
  return index ? letter_of(*index) : gpu.name();
}

void write_gpu_tables(Page& page, const Job& job, const std::vector<NodeUse>& nodes) {
  const auto groups = fold_nodes(job, nodes, page.style().all);
  const std::size_t shown =
      page.style().all ? groups.size() : std::min(groups.size(), kMostNodesShown);
  for (const auto& group : std::span(groups).first(shown)) {
    const NodeUse& node = *group.front();
    if (node.gpus.empty()) continue;
    page.gap();
    page.write(0, Tone::kStrong,
               fmt::format("{} of {}{}:", counted(node.gpus.size(), "GPU"),
                           node.host.value_or("an unknown host"), models_of(node)));
    write_gpus(page, node);
    write_matrix(page, job, node);
    std::vector<std::string> hosts;
    std::vector<std::size_t> processes;
    for (const NodeUse* other : std::span(group).subspan(1)) {
      hosts.push_back(other->host.value_or("an unknown host"));
      processes.insert(processes.end(), other->processes.begin(), other->processes.end());
    }
    if (hosts.empty()) continue;
    page.write(2, fmt::format("Alike, on GPUs of their own: {}, with {}. --all shows each.",
                              list_in_words(hosts, 3), ranks_in_words(job.ranks_of(processes))));
  }
  if (shown < groups.size())
    page.write(0, fmt::format("Nodes of {} more kinds are left out; --all shows them.",
                              groups.size() - shown));
}

}  // namespace mpiwhy
