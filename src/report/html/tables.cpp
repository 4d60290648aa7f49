// The allocator table and the GPU table.
#include <algorithm>

#include "base/text.h"
#include "report/html/sections.h"
#include "report/views/allocator_table.h"
#include "report/views/gpu_table.h"
#include "report/views/grouping.h"
#include "report/views/headline.h"

namespace mpiwhy::html {
namespace {

constexpr std::size_t kMaxTables = 16;
constexpr std::size_t kMaxRows = 256;
constexpr std::size_t kMaxModulesNamed = 8;

struct AllocatorRow {
  std::string modules;
  std::string functions;
  std::string provider;
  bool is_odd = false;

  auto operator<=>(const AllocatorRow&) const = default;
};

std::vector<AllocatorRow> allocator_rows(const Snapshot& process) {
  std::vector<AllocatorRow> rows;
  for (const ModuleGroup& group : fold_modules(process)) {
    for (const Provision& each : provisions_of(process, group, false)) {
      rows.push_back({module_list(process, each.users, kMaxModulesNamed),
                      join(each.functions, ", "), each.provider, each.is_odd});
    }
  }
  return rows;
}

void open_table(Markup& markup, const std::vector<std::string>& headings) {
  markup.add("<div class=scrolls tabindex=0><table><thead><tr>");
  for (const std::string& heading : headings) markup.add("<th scope=col>{}</th>", heading);
  markup.add("</tr></thead><tbody>");
}

}  // namespace

void add_table(Markup& markup, const std::vector<std::vector<std::string>>& rows) {
  open_table(markup, rows.front());
  const std::size_t shown = std::min(rows.size() - 1, kMaxRows);
  for (const std::vector<std::string>& row : std::span(rows).subspan(1, shown)) {
    markup.add("<tr><th scope=row>{}</th>", row.front());
    for (const std::string& cell : std::span(row).subspan(1))
      markup.add("<td class={}>{}</td>", cell == "-" ? "none" : "some", cell);
    markup.add("</tr>\n");
  }
  markup.add("</tbody></table></div>");
  if (shown + 1 < rows.size())
    markup.add("<p class=note>Left out: {}.</p>", counted(rows.size() - 1 - shown, "more row"));
}

Markup allocators_section(const Diagnosis& job) {
  Groups<std::vector<AllocatorRow>, std::size_t> by_rows;
  for (std::size_t index = 0; index < job.processes.size(); ++index) {
    if (auto rows = allocator_rows(job.processes[index]); !rows.empty())
      by_rows.add(std::move(rows), index);
  }
  auto tables = by_rows.take_rarest_first();
  Markup markup;
  if (tables.size() > kMaxTables) {
    markup.add("<p class=note>Left out: {}. <code>mpiwhy alloc</code> has them.</p>",
               counted(tables.size() - kMaxTables, "more table"));
    // The commonest stays, to compare the others with.
    tables.erase(tables.begin() + kMaxTables - 1, tables.end() - 1);
  }
  for (const auto& [rows, processes] : tables) {
    markup.add("<div class='card providers'><h3>{}</h3>", subject(job, processes));
    open_table(markup, {"These modules", "get these functions", "from"});
    for (const AllocatorRow& row : rows) {
      markup.add("<tr><td>{}</td><td><code>{}</code></td><td>{}", row.modules, row.functions,
                 row.provider);
      if (row.is_odd) markup.add(" <b class='tag odd'>another heap</b>");
      markup.add("</td></tr>\n");
    }
    markup.add("</tbody></table></div></div>\n");
  }
  return markup;
}

Markup gpus_section(const Diagnosis& job) {
  Markup markup;
  std::size_t count = 0;
  for (const auto& members : job.by_job()) {
    for (const GpuTable& table : gpu_tables(job, gpu_use_by_node(job, members), false)) {
      if (++count > kMaxTables) continue;
      markup.add("<div class='card devices'><h3>{}</h3>", table.title);
      add_table(markup, table.gpus);
      markup.add("<div class=contexts>");
      add_table(markup, table.ranks);
      markup.add("</div>");
      if (!table.alike.empty()) markup.add("<p class=note>{}</p>", table.alike);
      markup.add("</div>\n");
    }
  }
  if (count > kMaxTables)
    markup.add("<p class=note>Left out: nodes of {}.</p>",
               counted(count - kMaxTables, "more kind"));
  if (count != 0) {
    markup.add(
        "<p class=note>A cell shows a rank's context on that GPU, with its memory where that is "
        "known. A dash is none, and a question mark is unknown.</p>\n");
  }
  return markup;
}

}  // namespace mpiwhy::html
