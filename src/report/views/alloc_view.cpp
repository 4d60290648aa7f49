// The `alloc` view: whose heap a pointer is in, and who provides what to whom.

#include "base/containers.h"
#include "base/text.h"
#include "known/allocator_family.h"
#include "report/text/text.h"
#include "report/views/allocator_table.h"
#include "report/views/grouping.h"
#include "report/views/headline.h"
#include "report/views/sections.h"
#include "report/views/views.h"
#include "wording/allocators.h"

namespace mpiwhy {
namespace {

std::string modules_named(const Document& document, const Snapshot& process,
                          const std::vector<ModuleIndex>& modules) {
  return module_list(process, modules, document.shows_all() ? modules.size() : 4);
}

void write_bindings(Document& document, const Snapshot& process, const ModuleGroup& row) {
  for (const Provision& each : provisions_of(process, row, document.shows_all())) {
    document.write(2, each.is_odd ? Tone::kWarning : Tone::kPlain, each.provider);
    document.write(6, join(each.functions, ", "));
    if (each.is_odd && row.modules.size() > 1)
      document.write(6, "used by " + modules_named(document, process, each.users));
  }
}

void write_viewpoint(Document& document, const Snapshot& process, const std::string& title,
                     const Boxed<Viewpoint>& viewpoint) {
  document.heading(title + ":");
  if (!viewpoint || viewpoint->bindings.empty()) {
    document.write(2, !viewpoint ? "unknown: that code is in no loaded file"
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
  write_bindings(document, process, row);
  if (!unbound.empty())
    document.write(2, fmt::format("not bound yet, so worked out as the loader would: {}",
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

void write_pointer(Document& document, const Snapshot& process, const Pointer& pointer,
                   std::string_view role) {
  document.write(0, Tone::kStrong, fmt::format("{}", pointer.address),
                 fmt::format("{} is {}{}.", role, pointer_phrase(process, pointer),
                             pointer.place == Pointer::Place::kHeap ||
                                     pointer.place == Pointer::Place::kUnknown ||
                                     pointer.is_cudas() || pointer.certainty == Certainty::kPossible
                                 ? ""
                                 : ", so it is no heap block"));
  for (const std::string& line : pointer_evidence(process, pointer)) document.write(2, line);
  if (pointer.damage) {
    for (const std::string& line : damage_evidence(*pointer.damage)) document.write(2, line);
  }
}

void write_pointers(Document& document, const Snapshot& process) {
  const AllocatorCall* call =
      process.crash && process.crash->allocator_call ? &*process.crash->allocator_call : nullptr;
  if (process.asked) {
    write_pointer(document, process, *process.asked, "");
  } else if (call != nullptr && call->pointer) {
    write_pointer(document, process, *call->pointer,
                  fmt::format(", the pointer given to {},", family_function(call->symbol)->name()));
  } else if (call != nullptr && !call->pointer_unknown_because.empty()) {
    document.write(0, fmt::format("The pointer is unknown: {}.", call->pointer_unknown_because));
  }
}

// A log shows only the allocator function that is on the stack.
void write_logged_call(Document& document, const Snapshot& process) {
  const auto call = process.crash ? process.crash->allocator_call : std::nullopt;
  if (!call)
    return document.write(2, process.threads.front().frames.empty()
                                 ? "the log has no stack"
                                 : "no frame is known to be in malloc or free");
  const std::string name = family_function(call->symbol)->name();
  if (const std::string& path = process.modules.at(call->provider).path; !path.empty())
    document.write(2, fmt::format("{} is {}", name, path));
  if (call->caller_frame)
    document.write(2, fmt::format("{} was called by {}", name, describe(*call->caller_frame)));
}

void write_providers(Document& document, const Snapshot& process) {
  if (!process.was_read()) return write_logged_call(document, process);
  const auto& selected = process.selected;
  if (selected && (!selected->is_default || !process.crash)) {
    write_viewpoint(
        document, process,
        fmt::format("For the selected frame #{}, {}", selected->number, describe(selected->frame)),
        selected->viewpoint);
  }
  if (process.crash || !selected)
    write_viewpoint(document, process, caller_title(process), process.caller);
  for (const ModuleGroup& row : fold_modules(process)) {
    document.heading(fmt::format("Used by {}: ", counted(row.modules.size(), "module")),
                     modules_named(document, process, row.modules));
    write_bindings(document, process, row);
  }
  document.heading("Allocators loaded:");
  std::vector<std::string> lines;
  for (const Module& module : process.modules) {
    if (!module.allocator) continue;
    lines.push_back(fmt::format("{} ({}){}", module.path,
                                allocator_name(module).value_or("not known by name"),
                                module.in_other_namespace ? ", in a dlmopen namespace" : ""));
  }
  std::sort(lines.begin(), lines.end());
  for (const std::string& line : lines) document.write(2, line);
  if (lines.empty()) document.write(2, "unknown");
}

void write_limits(Document& document, const Snapshot& process, bool is_alone) {
  if (process.surroundings.limits.empty()) return;
  document.heading(is_alone ? "Use and limits:" : "Use and limits of the first of them:");
  for (const Limit& limit : process.surroundings.limits) document.write(2, describe(limit));
}

}  // namespace

void alloc_view(Document& document, const Diagnosis& job) {
  const bool has_two_allocators = any_of(
      job.findings, [](const Finding& each) { return each.subject == Subject::kTwoAllocators; });
  // Ranks with the same bindings are shown once.
  Groups<std::string, std::size_t> by_text;
  for (std::size_t index = 0; index < job.processes.size(); ++index) {
    Document draft;
    write_providers(draft, job.processes[index]);
    by_text.add(print_text(draft), index);
  }

  for (const auto& [text, group] : by_text.take()) {
    const Snapshot& first = job.processes[group.front()];
    document.heading(subject(job, group));
    // An address that the user asked about differs in each process; a freed pointer is shown once.
    for (const std::size_t index :
         std::span(group).first(first.asked || document.shows_all() ? group.size() : 1)) {
      Document draft;
      write_pointers(draft, job.processes[index]);
      if (draft.blocks().empty()) continue;
      document.gap();
      if (group.size() > 1) document.write(0, subject(job, {index}) + ":");
      write_pointers(document, job.processes[index]);
    }
    if (first.asked && !document.shows_all() && !has_two_allocators) continue;
    write_providers(document, first);
    write_limits(document, first, group.size() == 1);
  }
  if (any_of(job.processes, &Snapshot::asked) && !document.shows_all() && !has_two_allocators) {
    document.gap();
    document.add(Document::Hint{
        "For who provides malloc and free to each module: mpiwhy alloc, or add --all"});
    return write_unread(document, job);
  }
  write_findings_in_brief(document, job);
  write_unread(document, job);
  write_limits_of_logs(
      document, job,
      "A log does not show who provides malloc and free to each module, nor whose a block is. For "
      "the first: mpiwhy check -- PROGRAM. For both: mpiwhy run -- LAUNCH...");
}

}  // namespace mpiwhy
