// The `cuda` view: which rank holds a context on which GPU, who made it, and what is wrong.
#include <algorithm>
#include <map>

#include "base/containers.h"
#include "base/rank_set.h"
#include "base/text.h"
#include "model/activity.h"
#include "model/cuda_phrases.h"
#include "model/node_use.h"
#include "report/grouping.h"
#include "report/report.h"
#include "report/sentences.h"
#include "report/stack_text.h"

namespace mpiwhy {
namespace {

using Row = std::vector<std::string>;

constexpr std::size_t kMostNodesShown = 3;
constexpr std::size_t kMostRowsShown = 16;

// Letters, because any number would be taken for an ordinal.
std::string letter_of(std::size_t index) {
  constexpr std::size_t kLetters = 26;
  const std::string last(1, static_cast<char>('A' + index % kLetters));
  return index < kLetters ? last : letter_of(index / kLetters - 1) + last;
}

std::string label_of(const NodeUse& node, const Gpu& gpu) {
  const auto index = node.index_of(gpu);
  return index ? "GPU " + letter_of(*index) : gpu.name();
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

void write_nodes(Page& page, const Job& job, const std::vector<NodeUse>& nodes) {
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

std::string current_phrase(const Snapshot& process, const CudaContext& context) {
  if (!context.current_on) return "";
  std::vector<std::string> threads;
  for (const int tid : *context.current_on) threads.push_back(thread_phrase(process, tid));
  return "; current on " + (threads.empty() ? "no thread" : list_in_words(threads));
}

std::string context_line(const NodeUse& node, const Snapshot& process, const CudaContext& context) {
  const std::string place =
      !context.gpu.is_named() ? gpu_phrase(context)
      : context.device
          ? fmt::format("{}, its device {}", label_of(node, context.gpu), *context.device)
          : label_of(node, context.gpu);
  return fmt::format("on {}: {} context ({}){}{}", place,
                     !context.primary   ? "a"
                     : *context.primary ? "the primary"
                                        : "a separate",
                     sources_phrase(context),
                     context.creator ? ", made " + origin_phrase(process, *context.creator) : "",
                     current_phrase(process, context));
}

std::string without_contexts_line(const CudaState& cuda) {
  if (cuda.stub_because) return "none: the driver is the stub";
  if (!cuda.driver) return "none: the driver is not loaded";
  if (cuda.failed_init && !cuda.is_initialized)
    return fmt::format("none: cuInit failed with error {}", cuda.failed_init->result);
  if (cuda.all_shown_by) return fmt::format("none ({})", name_of(*cuda.all_shown_by));
  return cuda.is_initialized ? "unknown: CUDA is initialized, but nothing shows a context"
                             : "unknown: nothing shows a context, or that CUDA is initialized";
}

void add_contexts(Grouping& lines, const NodeUse& node, std::size_t index,
                  const Snapshot& process) {
  if (!process.cuda) return lines.add(index, "none: no CUDA library is loaded");
  const CudaState& cuda = *process.cuda;
  if (cuda.contexts.empty()) lines.add(index, without_contexts_line(cuda));
  for (const CudaContext& context : cuda.contexts)
    lines.add(index, context_line(node, process, context));
  if (cuda.contexts.empty() && !cuda.ended.empty() && cuda.ended.back().ender) {
    const CudaCall& ender = *cuda.ended.back().ender;
    lines.add(index, fmt::format("the last one was ended with {}, {}", ender.function,
                                 origin_phrase(process, ender)));
  }
}

std::string visible_line(const NodeUse& node, const VisibleDevices& visible) {
  if (!visible.is_known) return "CUDA_VISIBLE_DEVICES is unknown: the environment cannot be read";
  std::string text = variable_phrase(visible.value);
  if (visible.changed_after_init)
    text += fmt::format(", but was {} when the driver read it",
                        visible.value_at_init.value_or("not set"));
  if (!visible.gpus)
    return fmt::format("{}; which GPUs that gives is unknown: {}", text, visible.unknown_because);
  std::vector<std::string> names;
  for (const Gpu& gpu : *visible.gpus) {
    const auto index = node.index_of(gpu);
    names.push_back(index ? letter_of(*index) : gpu.name());
  }
  return fmt::format(
      "{}: it sees {}", text,
      names.empty() ? "no GPU" : (names.size() == 1 ? "GPU " : "GPUs ") + join(names, ", "));
}

void add_libraries(Grouping& lines, std::size_t index, const CudaState& cuda) {
  std::string driver = "driver: " + cuda.driver.value_or("not loaded");
  if (cuda.stub_because) {
    driver += ", the toolkit's stub";
  } else if (cuda.driver) {
    driver += fmt::format(", version {}{}", cuda.driver_version.value_or("unknown"),
                          cuda.driver_api ? fmt::format(" (CUDA {})", *cuda.driver_api) : "");
  }
  lines.add(index, driver);
  std::vector<std::string> runtimes;
  for (const CudaRuntime& each : cuda.runtimes) {
    runtimes.push_back(each.is_static ? fmt::format("one linked into {}", base_name(each.module))
                                      : each.module);
  }
  lines.add(index, "runtime: " + (runtimes.empty() ? "none is seen" : list_in_words(runtimes)));
  for (const TransportLayer& layer : cuda.layers) lines.add(index, describe(layer));
}

void write_creators_stacks(Page& page, const Snapshot& process) {
  for (const CudaContext& context : process.cuda->contexts) {
    if (!context.creator) continue;
    page.gap();
    page.write(0, Tone::kStrong,
               fmt::format("Where {} made its context on {}:", process_name(process),
                           gpu_phrase(context)));
    for (const Frame& frame : context.creator->frames) page.write(2, frame_line(frame, true));
  }
}

void write_job(Page& page, const Job& job, const std::vector<std::size_t>& members) {
  const std::vector<NodeUse> nodes = gpu_use_by_node(job, members);
  page.gap();
  if (nodes.empty()) {
    return page.write(
        0, fmt::format("{} no CUDA: neither a driver nor a runtime is loaded.",
                       subject(job, members) + (members.size() == 1 ? " uses" : " use")));
  }
  page.write(0, Tone::kStrong, subject(job, members));
  write_nodes(page, job, nodes);
  Grouping contexts(Grouping::Order::kAsAdded);
  Grouping visible(Grouping::Order::kAsAdded);
  Grouping libraries(Grouping::Order::kAsAdded);
  for (const NodeUse& node : nodes) {
    for (const std::size_t index : node.processes) {
      const Snapshot& process = job.processes[index];
      add_contexts(contexts, node, index, process);
      if (!process.cuda) continue;
      visible.add(index, visible_line(node, process.cuda->visible));
      add_libraries(libraries, index, *process.cuda);
    }
  }
  contexts.write(page, job, "Contexts:");
  visible.write(page, job, "Visible devices:");
  libraries.write(page, job, "Libraries:");
  for (const std::size_t index : members) {
    if (page.style().all && job.processes[index].cuda)
      write_creators_stacks(page, job.processes[index]);
  }
}

bool lacks_creators(const Snapshot& process) {
  return process.cuda && process.cuda->driver && !process.cuda->stub_because &&
         process.cuda->all_shown_by != CudaSource::kRecorded;
}

}  // namespace

std::string render_cuda(const Job& job, const TextStyle& style) {
  Page page(style);
  for (const auto& members : job.by_job()) write_job(page, job, members);
  // A file that cannot be read is still known by its name, so only a whole process is missed.
  const auto has_cuda = [](const Snapshot& each) { return each.cuda.has_value(); };
  if (find_first(job.processes, has_cuda) == nullptr) {
    std::size_t of_parts = 0;
    for (const Snapshot& process : job.processes)
      of_parts = std::max(of_parts, process.unread.size());
    if (job.unread.size() > of_parts) write_unread(page, job);
    return page.text();
  }

  bool has_other_cause = false;
  for (const Finding& finding : job.findings) {
    if (finding.id.starts_with("cuda-")) {
      write_finding(page, finding,
                    job.processes.size() > 1 ? "; " + subject(job, finding.processes) : "");
    } else {
      has_other_cause = has_other_cause || finding.severity == Severity::kCause;
    }
  }
  write_unread(page, job);
  page.gap();
  if (find_first(job.processes, lacks_creators) != nullptr) {
    page.write(0,
               "To see who makes each context and who has it current, preload "
               "libmpiwhy-recorder.so, or give mpiwhy cuda --watch in a debugger before the run.");
  }
  if (has_other_cause) page.write(0, "A cause was found outside CUDA's contexts: mpiwhy why");
  std::string text = page.text();
  if (text.ends_with("\n\n")) text.pop_back();
  return text;
}

}  // namespace mpiwhy
