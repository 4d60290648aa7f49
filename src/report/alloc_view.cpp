// The `alloc` view: whose heap a pointer is in, and who provides what to whom.
#include <map>
#include <tuple>

#include "base/containers.h"
#include "base/text.h"
#include "model/allocator_family.h"
#include "model/phrases.h"
#include "report/report.h"
#include "report/sentences.h"

namespace mpiwhy {
namespace {

// Modules that agree on every function that they share.
struct Row {
  std::vector<ModuleIndex> modules;
  std::map<std::string, const Binding*> bindings;

  bool agrees_with(const Module& module) const {
    return std::all_of(module.bindings.begin(), module.bindings.end(), [&](const Binding& each) {
      const auto known = bindings.find(each.symbol);
      return known == bindings.end() || known->second->provider == each.provider;
    });
  }
};

std::vector<Row> fold_modules(const Snapshot& process) {
  std::vector<ModuleIndex> order;
  for (ModuleIndex index = 0; index < process.modules.size(); ++index) {
    if (!process.modules[index].bindings.empty()) order.push_back(index);
  }
  const auto key = [&](ModuleIndex index) {
    const Module& module = process.modules[index];
    return std::tuple(!module.is_program, module.in_other_namespace, module.deep_bound,
                      base_name(module.path));
  };
  std::sort(order.begin(), order.end(),
            [&](ModuleIndex a, ModuleIndex b) { return key(a) < key(b); });
  std::vector<Row> rows;
  for (const ModuleIndex index : order) {
    const Module& module = process.modules[index];
    Row* row = find_first(rows, [&](const Row& each) { return each.agrees_with(module); });
    if (row == nullptr) row = &rows.emplace_back();
    row->modules.push_back(index);
    for (const Binding& binding : module.bindings) row->bindings.emplace(binding.symbol, &binding);
  }
  return rows;
}

std::string provider_phrase(const Snapshot& process, const Binding& binding) {
  if (binding.heap == binding.provider) {
    return fmt::format("{}, {}", allocator_label(process, binding.provider),
                       reason_phrase(binding.reason));
  }
  return fmt::format(
      "{}, {}; {}", module_name(process, binding.provider), reason_phrase(binding.reason),
      binding.heap ? "passes on to " + module_name(process, *binding.heap) : "its heap is unknown");
}

std::string module_list(const Page& page, const Snapshot& process,
                        const std::vector<ModuleIndex>& modules) {
  std::vector<std::string> names;
  names.reserve(modules.size());
  for (const ModuleIndex index : modules) names.push_back(module_name(process, index));
  return list_in_words(names, page.style().all ? names.size() : 4);
}

// One entry for each provider, with the functions that it provides.
void write_bindings(Page& page, const Snapshot& process, const Row& row) {
  struct Entry {
    std::string provider;
    std::optional<ModuleIndex> heap;
    std::vector<std::string> symbols;
    std::vector<std::string> names;
  };
  std::vector<Entry> entries;
  for (const FamilyFunction& function : allocator_family()) {
    const auto found = row.bindings.find(std::string(function.symbol));
    if (found == row.bindings.end()) continue;
    const Binding& binding = *found->second;
    // Nobody asks who would provide libc's internal names to a module that does not use them.
    if (binding.basis == Binding::Basis::kLookup && !page.style().all &&
        (function.symbol.starts_with("__libc_") || function.symbol == "cfree")) {
      continue;
    }
    const std::string provider = provider_phrase(process, binding);
    Entry* entry =
        find_first(entries, [&](const Entry& each) { return each.provider == provider; });
    if (entry == nullptr) entry = &entries.emplace_back(Entry{provider, binding.heap, {}, {}});
    entry->symbols.push_back(binding.symbol);
    add_once(entry->names, function.name());
  }
  for (const Entry& entry : entries) {
    const bool is_odd = entry.heap != entries.front().heap;
    page.write(2, is_odd ? Tone::kWarning : Tone::kPlain, entry.provider);
    page.write(6, join(entry.names, ", "));
    std::vector<ModuleIndex> users = row.modules;
    std::erase_if(users, [&](ModuleIndex index) {
      return find_first(process.modules[index].bindings, [&](const Binding& each) {
               return contains(entry.symbols, each.symbol);
             }) == nullptr;
    });
    if (is_odd && row.modules.size() > 1)
      page.write(6, "used by " + module_list(page, process, users));
  }
}

void write_viewpoint(Page& page, const Snapshot& process, const std::string& title,
                     const std::optional<Viewpoint>& viewpoint) {
  page.gap();
  page.write(0, Tone::kStrong, title + ":");
  if (!viewpoint || viewpoint->bindings.empty()) {
    page.write(2, !viewpoint ? "unknown: that code is in no loaded file"
                  : process.modules[viewpoint->module].readable
                      ? "unknown: it has no slots or symbols to show it"
                      : "unknown: its file could not be read");
    return;
  }
  Row row{{viewpoint->module}, {}};
  std::vector<std::string> unbound;
  for (const Binding& binding : viewpoint->bindings) {
    row.bindings.emplace(binding.symbol, &binding);
    if (binding.basis == Binding::Basis::kUnbound)
      add_once(unbound, family_function(binding.symbol)->name());
  }
  write_bindings(page, process, row);
  if (!unbound.empty())
    page.write(2, fmt::format("not bound yet, so worked out as the loader would: {}",
                              join(unbound, ", ")));
}

std::string caller_title(const Snapshot& process) {
  const std::string name = process.caller ? module_name(process, process.caller->module) : "";
  if (!process.crash) return process.caller ? "For the program, " + name : "For the program";
  if (const auto& call = process.crash->allocator_call) {
    return fmt::format("For the caller of {}, {}", family_function(call->symbol)->name(),
                       call->caller_frame && !call->caller_left_no_frame
                           ? describe(*call->caller_frame)
                       : process.caller ? name
                                        : "which is unknown");
  }
  if (!process.crash->frame.module && process.caller)
    return "For the faulting frame's caller, " + name;
  return "For the faulting frame, " + describe(process.crash->frame);
}

void write_pointer(Page& page, const Snapshot& process, const Pointer& pointer,
                   std::string_view role) {
  page.write(0, Tone::kStrong, fmt::format("{}", pointer.address),
             fmt::format("{} is {}{}.", role, pointer_phrase(process, pointer),
                         pointer.place == Pointer::Place::kHeap ||
                                 pointer.place == Pointer::Place::kUnknown || pointer.is_cudas()
                             ? ""
                             : ", so it is no heap block"));
  for (const std::string& line : pointer_evidence(process, pointer)) page.write(2, line);
  if (pointer.damage) {
    for (const std::string& line : damage_evidence(*pointer.damage)) page.write(2, line);
  }
}

void write_pointers(Page& page, const Snapshot& process) {
  const AllocatorCall* call =
      process.crash && process.crash->allocator_call ? &*process.crash->allocator_call : nullptr;
  if (process.asked) {
    write_pointer(page, process, *process.asked, "");
  } else if (call != nullptr && call->pointer) {
    write_pointer(page, process, *call->pointer,
                  fmt::format(", the pointer given to {},", family_function(call->symbol)->name()));
  } else if (call != nullptr && !call->pointer_unknown_because.empty()) {
    page.write(0, fmt::format("The pointer is unknown: {}.", call->pointer_unknown_because));
  }
}

void write_providers(Page& page, const Snapshot& process) {
  const auto& selected = process.selected;
  if (selected && (!selected->is_default || !process.crash)) {
    write_viewpoint(
        page, process,
        fmt::format("For the selected frame #{}, {}", selected->number, describe(selected->frame)),
        selected->viewpoint);
  }
  if (process.crash || !selected)
    write_viewpoint(page, process, caller_title(process), process.caller);
  for (const Row& row : fold_modules(process)) {
    page.gap();
    page.write(0, Tone::kStrong, fmt::format("Used by {}: ", counted(row.modules.size(), "module")),
               module_list(page, process, row.modules));
    write_bindings(page, process, row);
  }
  page.gap();
  page.write(0, Tone::kStrong, "Allocators loaded:");
  std::vector<std::string> lines;
  for (const Module& module : process.modules) {
    if (!module.allocator) continue;
    lines.push_back(fmt::format("{} ({}){}", module.path,
                                allocator_name(module).value_or("not known by name"),
                                module.in_other_namespace ? ", in a dlmopen namespace" : ""));
  }
  std::sort(lines.begin(), lines.end());
  for (const std::string& line : lines) page.write(2, line);
  if (lines.empty()) page.write(2, "unknown");
}

void write_limits(Page& page, const Snapshot& process, bool is_alone) {
  if (process.surroundings.limits.empty()) return;
  page.gap();
  page.write(0, Tone::kStrong,
             is_alone ? "Use and limits:" : "Use and limits of the first of them:");
  for (const Limit& limit : process.surroundings.limits) page.write(2, describe(limit));
}

}  // namespace

std::string render_alloc(const Job& job, const TextStyle& style) {
  // Ranks with the same bindings are shown once.
  std::vector<std::vector<std::size_t>> groups;
  std::map<std::string, std::size_t> by_text;
  for (std::size_t index = 0; index < job.processes.size(); ++index) {
    Page draft({});
    write_providers(draft, job.processes[index]);
    const auto [known, is_new] = by_text.try_emplace(draft.text(), groups.size());
    if (is_new) groups.emplace_back();
    groups[known->second].push_back(index);
  }

  Page page(style);
  for (const std::vector<std::size_t>& group : groups) {
    const Snapshot& first = job.processes[group.front()];
    page.gap();
    page.write(0, Tone::kStrong, subject(job, group));
    // An address means something else in each process; a freed pointer's story is the same.
    for (const std::size_t index :
         std::span(group).first(first.asked || style.all ? group.size() : 1)) {
      Page draft({});
      write_pointers(draft, job.processes[index]);
      if (draft.text().empty()) continue;
      page.gap();
      if (group.size() > 1) page.write(0, subject(job, {index}) + ":");
      write_pointers(page, job.processes[index]);
    }
    write_providers(page, first);
    write_limits(page, first, group.size() == 1);
  }
  write_findings_in_brief(page, job);
  write_unread(page, job);
  return page.text();
}

}  // namespace mpiwhy
