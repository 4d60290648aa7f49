#include "diagnose/values/value_evidence.h"

#include "base/containers.h"
#include "base/text.h"
#include "diagnose/values/differences.h"
#include "wording/values.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxBadAccesses = 2;
constexpr std::size_t kMaxValuesOnLine = 5;
constexpr std::size_t kMaxFailuresWithValues = 40;
constexpr std::size_t kMaxQuotedBytes = 160;
constexpr int kOrderOfExtents = 3;

std::span<const FrameValues> frames_of_thread(const Snapshot& process, int tid) {
  if (!process.values) return {};
  const std::vector<FrameValues>& frames = process.values->frames;
  const auto is_its = [&](const FrameValues& each) { return each.tid == tid; };
  const auto first = std::find_if(frames.begin(), frames.end(), is_its);
  return {first, std::find_if_not(first, frames.end(), is_its)};
}

std::optional<std::string> source_line_of(const FrameValues& frame) {
  if (!frame.source.empty())
    return fmt::format("{}: {}", place_of(frame), shortened(frame.source, kMaxQuotedBytes));
  if (frame.unquoted_because.empty()) return std::nullopt;
  return fmt::format("{} is not quoted: that file {}", place_of(frame), frame.unquoted_because);
}

// The lower, the more it tells of a failure.
int order_on_line(const Variable* variable) {
  if (variable->kind == Variable::Kind::kArray)
    return variable->extent == "size 0" ? 0 : kOrderOfExtents;
  return variable->kind == Variable::Kind::kNull ? 0 : variable->text == "0" ? 1 : 2;
}

// Those that pass the test, and that no other line speaks of.
template <typename Test>
std::string list_values(const FrameValues& frame, const std::vector<std::string>& said,
                        Test is_wanted) {
  std::vector<const Variable*> variables;
  for (const Variable& each : frame.variables) {
    const auto names_it = [&](const std::string& line) {
      return !line.starts_with("in ") && line.find("`" + each.name + "`") != std::string::npos;
    };
    if (is_wanted(each) && each.role != Variable::Role::kUnset &&
        each.kind != Variable::Kind::kPointer && !brief_value(each).empty() &&
        !any_of(said, names_it))
      variables.push_back(&each);
  }
  // An array's bounds matter only if none of its elements could be read.
  const std::vector<const Variable*> all = variables;
  std::erase_if(variables, [&](const Variable* array) {
    return any_of(all, [&](const Variable* each) {
      return each->name.starts_with(array->name + "(") || each->name.starts_with(array->name + "[");
    });
  });
  sort_by(variables, order_on_line);
  variables.resize(std::min(variables.size(), kMaxValuesOnLine));
  std::vector<std::string> phrases;
  phrases.reserve(variables.size());
  for (const Variable* each : variables)
    phrases.push_back(value_phrase(each->name, brief_value(*each)));
  return join(phrases, ", ");
}

// Where the compiler has dropped some of the line's variables, those nearby may have to do.
std::string values_on_line(const FrameValues& frame, const std::vector<std::string>& said,
                           bool is_unexplained) {
  std::vector<std::string> lost;
  for (const Variable& each : frame.variables) {
    if (is_unexplained && each.is_on_line && !each.is_known())
      lost.push_back("`" + each.name + "`");
  }
  std::string values = list_values(frame, said, [&](const Variable& each) {
    return (each.is_on_line || !lost.empty()) &&
           (is_unexplained || order_on_line(&each) != kOrderOfExtents);
  });
  if (lost.empty()) return values;
  return fmt::format("{}{}{} {} unknown; if that is optimized code, -O0 keeps more", values,
                     values.empty() ? "" : "; ", list_in_words(lost),
                     lost.size() == 1 ? "is" : "are");
}

// Without the source, which expression failed is unknown, but not which pointers are null. With it,
// a null argument is followed one call outwards.
std::string null_pointers_in(const FrameValues& frame, bool on_line_only) {
  std::vector<std::string> names;
  for (const Variable& each : frame.variables) {
    if (each.kind == Variable::Kind::kNull && each.role != Variable::Role::kUnset &&
        (each.is_on_line || !on_line_only))
      names.push_back("`" + each.name + "`");
  }
  return names.empty()
             ? ""
             : fmt::format("{} {} null", list_in_words(names), names.size() == 1 ? "is" : "are");
}

void add_null_origin(std::span<const FrameValues> frames, const std::vector<BadAccess>& accesses,
                     std::vector<std::string>& lines) {
  if (const std::string nulls = frames[0].source.empty() ? null_pointers_in(frames[0], false) : "";
      !nulls.empty())
    lines.push_back(fmt::format("in {}, {}", frames[0].function, nulls));
  const auto is_plain_null = [](const BadAccess& each) {
    return each.kind == BadAccess::Kind::kNull &&
           each.base.name.find_first_of(".>%[(") == std::string::npos;
  };
  if (frames.size() < 2 || !any_of(accesses, is_plain_null)) return;
  if (const std::string nulls = null_pointers_in(frames[1], true); !nulls.empty())
    lines.push_back(fmt::format("in its caller, at {}, {}", place_of(frames[1]), nulls));
}

bool is_faulting_index(const BadAccess& access) {
  return access.kind == BadAccess::Kind::kOutOfBounds && access.is_the_fault;
}

// The rule's own first fix can only speak of "the pointer". A second run would stop at the very
// access that is named here.
void name_in_fix(const Values& values, Finding& finding) {
  if (values.bad_accesses.size() != 1 || values.frames.empty() || finding.fix.empty()) return;
  const BadAccess& access = values.bad_accesses.front();
  if (finding.subject != Subject::kNullPointer && finding.subject != Subject::kStrayPointer) return;
  if (is_faulting_index(access) || access.kind == BadAccess::Kind::kAbsent) finding.rerun.reset();
  const std::string start =
      fmt::format("Find why {} at {}", value_phrase(access.base.name, brief_value(access.base)),
                  place_of(values.frames.front()));
  if (access.kind == BadAccess::Kind::kAbsent)
    finding.fix.front() =
        start + ": this rank may skip the statement that sets it up, or has deallocated it.";
  if (finding.subject != Subject::kNullPointer) return;
  if (access.kind == BadAccess::Kind::kNull)
    finding.fix.front() =
        start + ": it was never set, or an allocation or lookup failed unchecked.";
  if (is_faulting_index(access) && !access.base.extent.empty())
    finding.fix.front() = start + ", and handle that case before taking an element.";
}

// A rank that keeps moving may only be slow, but hardly if its loop computes with a NaN.
void warn_of_endless_loop(std::span<const FrameValues> frames, Finding& finding) {
  if (frames.empty()) return;
  const Variable* tested = find_first(frames[0].variables, is_tested_nan);
  const Variable* nan =
      tested != nullptr ? tested : find_first(frames[0].variables, [](const Variable& each) {
        return each.first_nan && each.first_nan->empty();
      });
  if (nan == nullptr) return;
  if (tested != nullptr) finding.fix.clear();
  finding.fix.insert(finding.fix.begin(),
                     fmt::format("Find where `{}` became NaN. A loop in {} that waits for it, or "
                                 "for what it feeds, may never end: make it stop on a NaN too.",
                                 nan->name, frames[0].function));
}

std::vector<std::string> evidence_of_values(const Job& job, const std::vector<std::size_t>& blamed,
                                            const Thread* thread, const Finding* finding) {
  const Snapshot& process = job.processes.at(blamed.front());
  const auto frames =
      thread != nullptr ? frames_of_thread(process, thread->tid) : std::span<const FrameValues>();
  if (frames.empty()) return {};
  std::vector<std::string> lines;
  if (process.has_died() && thread == process.ending_thread()) {
    const std::vector<BadAccess>& accesses = process.values->bad_accesses;
    for (const BadAccess& each :
         std::span(accesses).first(std::min(accesses.size(), kMaxBadAccesses)))
      lines.push_back(describe(each));
    if (finding != nullptr && finding->subject == Subject::kNullPointer)
      add_null_origin(frames, accesses, lines);
  }
  const std::size_t own_lines = lines.size();
  append(lines, differences_of(job, blamed, frames));
  if (const std::string values =
          values_on_line(frames[0], lines, own_lines == 0 && process.has_died());
      !values.empty())
    lines.insert(lines.begin() + static_cast<std::ptrdiff_t>(own_lines), "there, " + values);
  if (auto source = source_line_of(frames[0])) lines.insert(lines.begin(), std::move(*source));
  return lines;
}

}  // namespace

void add_value_evidence(Diagnosis& job) {
  if (!any_of(job.processes, &Snapshot::values)) return;
  for (Death& death :
       std::span(job.deaths).first(std::min(job.deaths.size(), kMaxFailuresWithValues))) {
    Finding* cause = death.cause ? &job.findings.at(*death.cause) : nullptr;
    if (cause != nullptr && cause->processes.front() != death.processes.front()) continue;
    const Snapshot& process = job.processes.at(death.processes.front());
    const Thread* thread = process.ending_thread();
    if (cause != nullptr && process.values) name_in_fix(*process.values, *cause);
    append(cause != nullptr ? cause->evidence : death.values,
           evidence_of_values(job, death.processes, thread, cause));
  }
  for (Finding& finding :
       std::span(job.findings).first(std::min(job.findings.size(), kMaxFailuresWithValues))) {
    if (!finding.shown_thread || !finding.blames_processes || !job.explains_failure(finding))
      continue;
    const Snapshot& process = job.processes.at(finding.processes.front());
    const Thread* thread = find_first(
        process.threads, [&](const Thread& each) { return each.tid == finding.shown_thread; });
    if (process.has_died() || thread == nullptr) continue;
    append(finding.evidence, evidence_of_values(job, finding.processes, thread, &finding));
    if (finding.subject == Subject::kSlowRank && thread->moved)
      warn_of_endless_loop(frames_of_thread(process, thread->tid), finding);
  }
  if (job.deaths.empty() && job.lead() == nullptr)
    job.nan_in_condition = find_nan_in_condition(job);
}

}  // namespace mpiwhy
