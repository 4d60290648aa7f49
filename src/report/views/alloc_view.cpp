// The `alloc` view: whose heap a pointer is in, and who provides what to whom.
#include <map>

#include "base/containers.h"
#include "base/text.h"
#include "known/allocator_family.h"
#include "report/report.h"
#include "report/views/allocator_table.h"
#include "report/views/log_views.h"
#include "report/views/sentences.h"
#include "wording/allocators.h"

namespace mpiwhy {
namespace {

std::string modules_named(const Page& page, const Snapshot& process,
                          const std::vector<ModuleIndex>& modules) {
  return module_list(process, modules, page.style().all ? modules.size() : 4);
}

void write_bindings(Page& page, const Snapshot& process, const ModuleGroup& row) {
  for (const Provision& each : provisions_of(process, row, page.style().all)) {
    page.write(2, each.is_odd ? Tone::kWarning : Tone::kPlain, each.provider);
    page.write(6, join(each.functions, ", "));
    if (each.is_odd && row.modules.size() > 1)
      page.write(6, "used by " + modules_named(page, process, each.users));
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
  ModuleGroup row{{viewpoint->module}, {}};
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
                                 pointer.place == Pointer::Place::kUnknown || pointer.is_cudas() ||
                                 pointer.certainty == Certainty::kPossible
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
  for (const ModuleGroup& row : fold_modules(process)) {
    page.gap();
    page.write(0, Tone::kStrong, fmt::format("Used by {}: ", counted(row.modules.size(), "module")),
               modules_named(page, process, row.modules));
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

std::string render_alloc(const Diagnosis& job, const TextStyle& style) {
  if (has_logs(job)) return render_with_logs(View::kAlloc, job, style, render_alloc);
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
