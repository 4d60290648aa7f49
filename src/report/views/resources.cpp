#include "report/views/resources.h"

#include <algorithm>

#include "base/containers.h"
#include "base/rank_set.h"
#include "base/text.h"
#include "report/views/grouping.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxResourceRows = 8;
constexpr std::size_t kMaxResourceRowsOnPage = 64;

// "98%", or "33% to 98%" where the processes differ.
template <typename Get, typename Format>
std::string range_over(const Job& job, const std::vector<std::size_t>& processes, Get get,
                       Format format) {
  std::vector<std::uint64_t> values;
  for (const std::size_t index : processes) {
    if (const std::optional<std::uint64_t> value = get(*job.processes[index].resources))
      values.push_back(*value);
  }
  if (values.empty()) return "unknown";
  const auto [least, most] = std::minmax_element(values.begin(), values.end());
  return format(*least) == format(*most) ? format(*least) : format(*least) + " to " + format(*most);
}

std::string binding_cell(const Job& job, const std::vector<std::size_t>& processes) {
  const Resources& first = *job.processes[processes.front()].resources;
  const auto is_alike = [&](std::size_t each) {
    return job.processes[each].resources->binding == first.binding;
  };
  if (all_of(processes, is_alike)) {
    const std::string list = RankSet::of(processors_in(first.binding)).brief();
    return first.binding == first.online ? list + " (all)" : list;
  }
  const auto size = [](const Resources& each) { return processors_in(each.binding).size(); };
  return range_over(job, processes, size, [](std::uint64_t each) { return std::to_string(each); }) +
         " each, not the same";
}

std::vector<std::string> resource_row(const Job& job, const std::vector<std::size_t>& processes) {
  const auto measured = [&](auto get, auto format) {
    const auto if_measured = [&](const Resources& each) {
      return each.use ? std::optional<std::uint64_t>(get(*each.use)) : std::nullopt;
    };
    return range_over(job, processes, if_measured, format);
  };
  const auto percent = [](std::uint64_t each) { return fmt::format("{}%", each); };
  const std::string swapped =
      range_over(job, processes, std::mem_fn(&Resources::swapped_bytes), size_in_words);
  const std::string ranks = rank_list(job, processes);
  return {ranks.empty() ? fmt::format("pid {}", job.processes[processes.front()].pid) : ranks,
          binding_cell(job, processes),
          measured([](const ProcessorUse& each) { return each.busy.size(); },
                   [](std::uint64_t each) { return std::to_string(each); }),
          measured(std::mem_fn(&ProcessorUse::ran), percent),
          measured(std::mem_fn(&ProcessorUse::queued), percent),
          range_over(job, processes, std::mem_fn(&Resources::resident_bytes), size_in_words) +
              (swapped == size_in_words(0) ? "" : fmt::format(", and {} in swap", swapped))};
}

}  // namespace

void write_resources(Document& document, const Diagnosis& job,
                     const std::vector<std::size_t>& members) {
  std::vector<std::size_t> read = members;
  std::erase_if(read, [&](std::size_t each) { return !job.processes[each].resources; });
  if (read.empty()) return;
  const bool each_has_row =
      document.shown(read.size(), kMaxResourceRows, kMaxResourceRowsOnPage) == read.size();
  // Otherwise ranks share a row if they got about the same.
  Groups<std::size_t, std::size_t> rows;
  for (const std::size_t index : read) {
    constexpr int kPercentInRow = 25;
    const auto& use = job.processes[index].resources->use;
    const auto share = static_cast<std::size_t>(use ? 1 + use->ran / kPercentInRow : 0);
    rows.add(each_has_row ? index : std::min(share, kMaxResourceRows - 1), index);
  }
  Document::Table table{2, {{"Rank", "Bound to", "Busy threads", "Ran", "Queued", "Memory"}}};
  for (const auto& [key, processes] : rows.take())
    table.rows.push_back(resource_row(job, processes));
  document.heading("Processors and memory (100% is one processor):");
  document.add(std::move(table));
}

}  // namespace mpiwhy
