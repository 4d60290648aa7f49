#include "diagnose/diagnose.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/containers.h"
#include "base/text.h"
#include "diagnose/allocator/allocator_verdict.h"
#include "diagnose/cuda/rules.h"
#include "diagnose/hang/hang.h"
#include "diagnose/log/logged_part.h"
#include "diagnose/log/rules.h"
#include "diagnose/rules.h"
#include "diagnose/surroundings/nodes.h"
#include "diagnose/surroundings/rules.h"
#include "wording/allocators.h"

namespace mpiwhy {
namespace {

constexpr std::array kCauses = {
    stack_overflow,           allocator_mismatch, heap_misuse,
    death_by_full_scratch,    failed_allocation,  device_pointer_on_host,
    cuda_misuse_behind_crash, foreign_mpi_handle, runtime_clash,
    null_dereference,         bad_address};
constexpr std::array kCausesOfExit = {failed_allocation, death_by_full_scratch, launcher_mismatch,
                                      ended_the_job};

std::optional<Finding> find_cause(const Snapshot& process) {
  using Rules = std::span<const decltype(kCauses)::value_type>;
  for (const auto rule : process.crash ? Rules(kCauses) : Rules(kCausesOfExit)) {
    auto finding = rule(process);
    if (!finding) continue;
    finding->severity = Severity::kCause;
    if ((rule == null_dereference || rule == bad_address) && may_hide_allocator_call(process)) {
      finding->certainty = Certainty::kPossible;
      finding->evidence.push_back(
          fmt::format("this may be only a symptom, inside malloc or free; the stack ends early: {}",
                      *process.crashed_thread()->cut_because));
    }
    return finding;
  }
  return std::nullopt;
}

// A hazard that has turned out to be the cause is not told twice.
std::vector<Finding> find_hazards(const Snapshot& process, const std::optional<Finding>& cause) {
  std::vector<Finding> hazards = duplicate_runtimes(process);
  if (auto hazard = wrong_mpi_linked(process)) hazards.insert(hazards.begin(), std::move(*hazard));
  if (auto hazard = allocator_split(process)) hazards.insert(hazards.begin(), std::move(*hazard));
  if (auto hazard = device_buffer_in_call(process)) hazards.push_back(std::move(*hazard));
  for (Finding& hazard : cuda_misuses(process)) hazards.push_back(std::move(hazard));
  for (Finding& hazard : memory_hazards(process)) hazards.push_back(std::move(hazard));
  if (auto hazard = lack_of_scratch(process)) hazards.push_back(std::move(*hazard));
  if (auto hazard = launcher_mismatch(process)) hazards.push_back(std::move(*hazard));
  std::erase_if(hazards, [&](const Finding& hazard) {
    if (!cause) return false;
    if (hazard.id == "allocator-split") return cause->id == "allocator-mismatch";
    if (hazard.id == "duplicate-runtime") return cause->summary == hazard.summary;
    return cause->id == hazard.id;
  });
  return hazards;
}

std::string signature(const Finding& finding) {
  return fmt::format("{}|{}|{}", finding.id, name_of(finding.certainty), finding.summary);
}

// The function that a headline says the process died in.
std::string inner_function(const Snapshot& process) {
  const Crash& crash = *process.crash;
  if (crash.allocator_call) return crash.allocator_call->symbol;
  if (const auto& call = process.crashed_thread()->mpi; call && !call->is_in_callback)
    return call->name;
  return crash.raised_by_itself ? "" : crash.frame.function.value_or("");
}

// Where in an allocator or in a recursion a rank dies is chance; where it called from is not.
std::string death_signature(const Snapshot& process, const std::optional<Finding>& cause) {
  if (!process.crash) {
    const Thread* thread = process.ending_thread();
    const Frame* place = thread != nullptr ? process.place_of(*thread) : nullptr;
    return fmt::format("{} {}|{}|{}", static_cast<int>(process.exit->kind),
                       process.exit->code.value_or(0), place != nullptr ? describe(*place) : "",
                       cause ? signature(*cause) : "");
  }
  const Crash& crash = *process.crash;
  const Frame* place = process.responsible_frame();
  if (crash.allocator_call && crash.allocator_call->caller_frame) {
    place = &*crash.allocator_call->caller_frame;
  }
  if (cause && cause->id == "stack-overflow") return signature(*cause);
  if (place == nullptr) place = &crash.frame;
  return fmt::format("{}|{}|{}+{}|{}", crash.signal, inner_function(process),
                     place->module.value_or(""), place->offset.value_or(0),
                     cause ? signature(*cause) : "");
}

class Diagnoser {
 public:
  explicit Diagnoser(Diagnosis& job) : job_(job) {}

  void run() {
    std::vector<std::pair<std::size_t, Finding>> hazards;
    for (std::size_t index = 0; index < job_.processes.size(); ++index) {
      const Snapshot& process = job_.processes[index];
      const auto cause = process.has_died() ? find_cause(process) : std::nullopt;
      if (process.has_died()) add_death(index, cause);
      for (Finding& hazard : find_hazards(process, cause))
        hazards.emplace_back(index, std::move(hazard));
    }
    for (auto& each : misplaced_contexts(job_)) hazards.push_back(std::move(each));
    add_causes(std::any_of(hazards.begin(), hazards.end(), [](const auto& each) {
      return each.second.severity == Severity::kCause;
    }));
    std::map<std::string, std::size_t> by_signature;
    for (auto& [index, hazard] : hazards) {
      const auto [known, is_new] =
          by_signature.try_emplace(signature(hazard), job_.findings.size());
      if (is_new) job_.findings.push_back(std::move(hazard));
      std::vector<std::size_t>& processes = job_.findings[known->second].processes;
      if (processes.empty() || processes.back() != index) processes.push_back(index);
    }
    put_causes_first();
    blame_device_buffers(job_);
    compare_nodes(job_);
  }

 private:
  struct Group {
    Death death;
    std::optional<Finding> cause;
  };

  void add_death(std::size_t index, const std::optional<Finding>& cause) {
    const Snapshot& process = job_.processes[index];
    // One rank's all-clear must not cover another whose heap is damaged.
    const bool is_damaged =
        process.crash && !process.crash->allocator_call && process.crash->heaps.is_damaged();
    const auto [known, is_new] = groups_by_signature_.try_emplace(
        death_signature(process, cause) + (is_damaged ? "|damaged" : ""), groups_.size());
    if (is_new) groups_.push_back({{{}, std::nullopt, allocator_verdict(process, cause)}, cause});
    groups_[known->second].death.processes.push_back(index);
  }

  // Ranks that never got started together, or whose job a rank is ending, only seem to hang.
  void add_causes(bool failed_to_start) {
    const auto weight = [](const Group& group) {
      return group.cause ? 1 + static_cast<int>(group.cause->certainty) : 0;
    };
    std::stable_sort(groups_.begin(), groups_.end(),
                     [&](const Group& a, const Group& b) { return weight(a) > weight(b); });
    std::vector<std::size_t> explained;
    for (const Group& group : groups_) {
      if (group.cause)
        explained.insert(explained.end(), group.death.processes.begin(),
                         group.death.processes.end());
    }
    Hang hang = diagnose_hang(job_, explained);
    const auto is_ending_job = [](const Snapshot& each) { return each.exit && each.has_died(); };
    if (failed_to_start) hang = {};
    if (find_first(job_.processes, is_ending_job) != nullptr) hang.findings.clear();
    job_.waits = std::move(hang.waits);
    std::stable_sort(hang.findings.begin(), hang.findings.end(),
                     [](const Finding& a, const Finding& b) { return a.certainty > b.certainty; });
    const auto add_hang = [&](Severity severity) {
      std::copy_if(hang.findings.begin(), hang.findings.end(), std::back_inserter(job_.findings),
                   [&](const Finding& each) { return each.severity == severity; });
    };
    // Where a crash's handler is deadlocked, the failure that the user sees is the hang.
    const auto hangs = [&](const Group& group) {
      return find_first(hang.findings, [&](const Finding& each) {
               return each.severity == Severity::kCause && each.id == "thread-deadlock" &&
                      contains(each.processes, group.death.processes.front());
             }) != nullptr;
    };
    for (Group& group : groups_) {
      if (!hangs(group)) add_death_to_job(group, Severity::kCause);
    }
    add_hang(Severity::kCause);
    for (Group& group : groups_) {
      if (hangs(group)) add_death_to_job(group, Severity::kHazard);
    }
    add_hang(Severity::kHazard);
  }

  // Those of deaths stay where they are, since they are referred to.
  void put_causes_first() {
    std::size_t fixed = 0;
    for (const Death& death : job_.deaths)
      fixed = std::max(fixed, death.cause ? *death.cause + 1 : 0);
    std::stable_partition(job_.findings.begin() + static_cast<std::ptrdiff_t>(fixed),
                          job_.findings.end(),
                          [](const Finding& each) { return each.severity == Severity::kCause; });
  }

  void add_death_to_job(Group& group, Severity severity) {
    if (group.cause) {
      group.cause->processes = group.death.processes;
      group.cause->severity = severity;
      group.death.cause = job_.findings.size();
      job_.findings.push_back(*group.cause);
    }
    job_.deaths.push_back(group.death);
  }

  Diagnosis& job_;
  std::vector<Group> groups_;
  std::map<std::string, std::size_t> groups_by_signature_;
};

}  // namespace

Diagnosis diagnose(Job read) {
  Diagnosis job{std::move(read)};
  if (!has_logs(job)) Diagnoser(job).run();
  if (!has_logs(job)) return job;
  JobParts parts = split_by_source(std::move(job));
  if (!parts.read.processes.empty()) Diagnoser(parts.read).run();
  diagnose_logs(parts.logged);
  return join(std::move(parts));
}

}  // namespace mpiwhy
