#include "report/views/gpu_table.h"

#include <algorithm>

#include "base/containers.h"
#include "base/rank_set.h"
#include "base/text.h"
#include "report/views/grouping.h"

namespace mpiwhy {
namespace {

using Row = std::vector<std::string>;

constexpr std::size_t kMaxNodesShown = 3;
constexpr std::size_t kMaxRowsShown = 16;

std::string gpu_letter(std::size_t index) {
  constexpr std::size_t kLetters = 26;
  const std::string last(1, static_cast<char>('A' + index % kLetters));
  return index < kLetters ? last : gpu_letter(index / kLetters - 1) + last;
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

std::vector<Row> gpu_rows(const NodeUse& node) {
  const bool has_memory = any_of(node.gpus, &Gpu::used_memory);
  std::vector<Row> rows = {{"GPU", "UUID", "PCI address", has_memory ? "Memory used" : ""}};
  for (const Gpu& gpu : node.gpus) {
    rows.push_back(
        {gpu_letter(rows.size() - 1),
         gpu.uuid.value_or(gpu.minor ? fmt::format("unknown; it is /dev/nvidia{}", *gpu.minor)
                                     : "unknown"),
         gpu.pci.value_or("unknown"),
         gpu.used_memory && gpu.total_memory
             ? fmt::format("{:.1f} of {:.0f} GiB", static_cast<double>(*gpu.used_memory) / 0x1p30,
                           static_cast<double>(*gpu.total_memory) / 0x1p30)
             : ""});
  }
  return rows;
}

std::vector<Row> rank_rows(const Job& job, const NodeUse& node, bool all) {
  Groups<Row, std::size_t> by_cells;
  for (const std::size_t index : node.processes)
    by_cells.add(cells_of(node, job.processes[index], true), index);
  const Snapshot& first = job.processes[node.processes.front()];
  std::vector<Row> rows = {{first.rank ? "Rank" : "Pid"}};
  for (std::size_t gpu = 0; gpu < node.gpus.size(); ++gpu) rows.front().push_back(gpu_letter(gpu));
  for (const auto& [cells, processes] : by_cells.take()) {
    Row& row = rows.emplace_back(cells);
    row.insert(row.begin(),
               first.rank ? rank_list(job, processes, all) : std::to_string(first.pid));
  }
  return rows;
}

std::string models_of(const NodeUse& node) {
  std::vector<std::string> models;
  for (const Gpu& gpu : node.gpus) {
    if (gpu.model) add_once(models, *gpu.model);
  }
  return models.empty() ? "" : fmt::format(" ({})", list_in_words(models));
}

// Nodes are alike if their ranks, taken in order, sit on the same GPUs.
auto fold_nodes(const Job& job, const std::vector<NodeUse>& nodes, bool all) {
  Groups<std::string, const NodeUse*> by_shape;
  for (const NodeUse& node : nodes) {
    std::string shape = all ? node.host.value_or("") : models_of(node);
    for (const std::size_t index : node.processes)
      shape += "|" + join(cells_of(node, job.processes[index], false), ",");
    by_shape.add(shape, &node);
  }
  return by_shape.take_rarest_first();
}

}  // namespace

std::string label_of(const NodeUse& node, const Gpu& gpu) {
  const auto index = node.index_of(gpu);
  return index ? gpu_letter(*index) : gpu.name();
}

std::vector<GpuTable> gpu_tables(const Job& job, const std::vector<NodeUse>& nodes,
                                 bool each_node) {
  std::vector<GpuTable> tables;
  for (const auto& [shape, group] : fold_nodes(job, nodes, each_node)) {
    const NodeUse& node = *group.front();
    if (node.gpus.empty()) continue;
    tables.push_back({fmt::format("{} of {}{}", counted(node.gpus.size(), "GPU"),
                                  node.host.value_or("an unknown host"), models_of(node)),
                      gpu_rows(node), rank_rows(job, node, each_node)});
    std::vector<std::string> hosts;
    std::vector<std::size_t> processes;
    for (const NodeUse* other : std::span(group).subspan(1)) {
      if (other->host) hosts.push_back(*other->host);
      append(processes, other->processes);
    }
    if (const std::size_t unnamed = group.size() - 1 - hosts.size(); unnamed != 0)
      hosts.push_back(counted(unnamed, "unknown host"));
    if (hosts.empty()) continue;
    tables.back().alike =
        fmt::format("Alike, on GPUs of their own: {}, with {}.", list_in_words(hosts, 3),
                    ranks_in_words(job.ranks_of(processes)));
  }
  return tables;
}

void write_gpu_tables(Document& document, const Job& job, const std::vector<NodeUse>& nodes) {
  const bool all = document.shows_all();
  std::vector<GpuTable> tables = gpu_tables(job, nodes, all);
  const std::size_t shown = all ? tables.size() : std::min(tables.size(), kMaxNodesShown);
  for (GpuTable& table : std::span(tables).first(shown)) {
    document.heading(table.title + ":");
    document.add(Document::Table{2, table.gpus});
    const std::size_t rows = table.ranks.size() - 1;
    const std::size_t left_out = all ? 0 : rows - std::min(rows, kMaxRowsShown);
    table.ranks.resize(table.ranks.size() - left_out);
    document.gap();
    document.add(Document::Table{2, table.ranks});
    if (left_out != 0)
      document.write(2, fmt::format("and {} more; --all shows them", counted(left_out, "row")));
    if (!table.alike.empty()) document.write(2, table.alike + " --all shows each.");
  }
  if (shown < tables.size())
    document.write(0, fmt::format("Nodes of {} more kinds are left out; --all shows them.",
                                  tables.size() - shown));
}

}  // namespace mpiwhy
