// Tells the ranks that failed from their victims, groups those that failed alike, and gives each
// group its cause.
#include <algorithm>
#include <csignal>
#include <map>

#include "base/containers.h"
#include "base/text.h"
#include "diagnose/allocator/call_evidence.h"
#include "diagnose/log/rules.h"

namespace mpiwhy {
namespace {

struct Group {
  Death death;
  std::vector<Finding> findings;  // of its first process; the cause, if it has one, is the first

  bool has_cause() const { return !findings.empty() && findings[0].severity == Severity::kCause; }
};

bool has_stack(const Snapshot& process) { return !process.threads.front().frames.empty(); }

std::vector<Finding> findings_of(const Snapshot& process) {
  std::vector<Finding> findings = logged_surroundings(process);
  if (auto own = process.crash ? logged_crash(process) : std::nullopt) {
    // A null pointer is what a failed allocation returns, and SIGBUS what a full folder gives.
    // Any other fault speaks for itself.
    const bool follows =
        !findings.empty() && findings[0].severity == Severity::kCause &&
        ((own->id == "null-dereference" && findings[0].id != "launcher-mismatch") ||
         (process.crash->signal == SIGBUS && findings[0].id == "scratch-full"));
    if (follows) {
      findings[0].evidence.push_back("then " + own->evidence.front());
    } else {
      findings.insert(findings.begin(), std::move(*own));
    }
  }
  std::stable_partition(findings.begin(), findings.end(),
                        [](const Finding& each) { return each.severity == Severity::kCause; });
  for (std::size_t i = 1; i < findings.size(); ++i) findings[i].severity = Severity::kHazard;
  return findings;
}

std::string without_numbers(std::string text) {
  std::erase_if(text, [](char c) { return c >= '0' && c <= '9'; });
  return text.substr(0, text.find(" x"));  // What is left of an address.
}

std::string end_of(const Snapshot& process) {
  return fmt::format("{}|{}|{}", process.crash ? process.crash->signal : 0,
                     process.sent_signal ? process.sent_signal->signal : 0,
                     process.exit ? fmt::format("{}:{}", static_cast<int>(process.exit->kind),
                                                process.exit->code.value_or(-1))
                                  : "");
}

std::string signature(const Snapshot& process, const std::vector<Finding>& findings) {
  std::string place;
  if (has_stack(process)) {
    const Frame& frame = process.threads.front().frames.at(process.log->own_frame.value_or(0));
    place = fmt::format("{}|{}|{}|{}", frame.module.value_or(""), frame.function.value_or(""),
                        frame.offset.value_or(0), frame.line.value_or(0));
  }
  // Of ranks that raise the same exception, the launcher names only the first.
  const bool has_words = process.log->message && !process.crash;
  return fmt::format("{}|{}|{}|{}", has_words ? "" : end_of(process), place,
                     without_numbers(process.log->message.value_or("")),
                     findings.empty() ? "" : findings[0].summary);
}

std::string allocator_verdict(const Snapshot& process, const Group& group) {
  constexpr std::array kOfHeap = {"double-free", "invalid-free", "heap-corruption"};
  const std::string id = group.has_cause() ? group.findings[0].id : "";
  if (!process.crash || id.starts_with("allocator-") || id == "memory-limit") return "";
  if (contains(kOfHeap, id) || (process.crash->allocator_call && id != "stack-overflow"))
    return "A mix of allocators is not ruled out: a log does not show who allocated the block.";
  if (process.log->message) return "";
  const bool is_named = find_first(process.threads.front().frames, [](const Frame& each) {
                          return !each.is_python && (each.function || each.module);
                        }) != nullptr;
  if (!is_named || (!process.crash->frame.function && !process.crash->frame.module &&
                    process.crash->frame.pc.is_null()))
    return "Whether an allocator is at fault is unknown: the log does not show the faulting code.";
  return "Nothing points at an allocator: no frame is in malloc or free.";
}

// For want of a better cause: the rank that ended the job by its own choice.
std::optional<Finding> gave_up(const Snapshot& process) {
  if (!process.exit || (!process.rank && !process.log->message)) return std::nullopt;
  const bool has_call = process.threads.front().mpi.has_value();
  Finding finding{"rank-died", Certainty::kLikely, Severity::kCause};
  finding.summary = process.python ? "a Python exception that nobody caught ended the job"
                    : has_call     ? "an MPI call failed, which ends the job"
                    : process.exit->kind == Exit::Kind::kAbort
                        ? "the program gave up, and called MPI_Abort"
                    : process.exit->was_in_mpi ? "it left without calling MPI_Finalize"
                                               : "it exited with an error, which ends the job";
  finding.evidence = {fmt::format("{} reported it, and the log shows no crash",
                                  list_in_words(process.log->reporters))};
  finding.fix = {process.log->message
                     ? "Start from its last words, above."
                     : "Read what that rank printed last: the reason is the program's own."};
  return finding;
}

// At the first death the launcher kills the others, while they are still printing their stacks.
bool was_cut_off(const Snapshot& process) {
  return process.crash && process.crash->address && !has_stack(process) &&
         !process.log->is_listed_twice && !process.log->stack_was_dropped;
}

// Those that stand for another, or whose stacks are missing, go with the first that ended alike.
bool is_only_named(const Snapshot& process) {
  return process.log->is_listed_twice || process.log->stack_was_dropped || was_cut_off(process);
}

std::vector<Group> group_failures(const Diagnosis& job) {
  const auto is_oom_kill = [](const Snapshot& each) {
    return each.exit && each.exit->kind == Exit::Kind::kOomKill;
  };
  const bool names_oom_kill = find_first(job.processes, is_oom_kill) != nullptr;
  const bool has_kill = find_first(job.processes, [](const Snapshot& each) {
                          return each.sent_signal && each.sent_signal->signal == SIGKILL;
                        }) != nullptr;
  const bool has_failure =
      find_first(job.processes, [](const Snapshot& each) { return !each.sent_signal; }) != nullptr;

  std::vector<Group> groups;
  std::map<std::string, std::size_t> by_signature;
  std::map<std::string, std::vector<std::size_t>> by_end;
  for (const bool only_named : {false, true}) {
    for (std::size_t index = 0; index < job.processes.size(); ++index) {
      const Snapshot& process = job.processes[index];
      if (is_only_named(process) != only_named) continue;
      std::vector<Finding> findings = findings_of(process);
      const bool is_killed = process.sent_signal && process.sent_signal->signal == SIGKILL;
      if (process.log->clue(LogClue::Kind::kOomKill) != nullptr && !is_oom_kill(process) &&
          (names_oom_kill || (has_kill && !is_killed)))
        std::erase_if(findings, [](const Finding& each) { return each.id == "memory-limit"; });
      if (process.sent_signal && (findings.empty() || (has_failure && !is_killed))) continue;
      // Only if there is one such group is it certain which.
      const auto& alike = by_end[end_of(process)];
      if (only_named && (alike.size() == 1 || (!alike.empty() && process.log->stack_was_dropped)) &&
          (!was_cut_off(process) ||
           process.crash->address ==
               job.processes[groups[alike.front()].death.processes.front()].crash->address)) {
        groups[alike.front()].death.processes.push_back(index);
        continue;
      }
      const auto [known, is_new] =
          by_signature.try_emplace(signature(process, findings), groups.size());
      if (is_new) groups.push_back({{}, std::move(findings)});
      if (is_new && !only_named) by_end[end_of(process)].push_back(known->second);
      groups[known->second].death.processes.push_back(index);
    }
  }
  return groups;
}

}  // namespace

void diagnose_logs(Diagnosis& job) {
  // The rules and views rely on these, and a saved snapshot may have been edited.
  for (Snapshot& process : job.processes) {
    if (process.threads.empty()) process.threads.emplace_back();
    if (process.crash) process.crash->tid = process.threads.front().tid;
    if (process.log->own_frame >= process.threads.front().frames.size())
      process.log->own_frame.reset();
  }
  std::vector<Group> groups = group_failures(job);
  const auto first_of = [&](const Group& group) -> const Snapshot& {
    return job.processes[group.death.processes.front()];
  };
  // When one rank crashes, the others report errors.
  const auto weight = [&](const Group& group) {
    const Snapshot& process = first_of(group);
    return std::tuple(group.has_cause() && group.findings[0].certainty == Certainty::kLikely,
                      process.crash.has_value(), group.has_cause(),
                      process.exit && process.log->message, process.exit.has_value(),
                      has_stack(process));
  };
  std::stable_sort(groups.begin(), groups.end(),
                   [&](const Group& a, const Group& b) { return weight(a) > weight(b); });
  if (!groups.empty() && !groups[0].has_cause()) {
    if (auto finding = gave_up(first_of(groups[0])))
      groups[0].findings.insert(groups[0].findings.begin(), std::move(*finding));
  }

  std::map<std::string, std::size_t> by_summary;
  for (const Severity severity : {Severity::kCause, Severity::kHazard}) {
    for (Group& group : groups) {
      for (const Finding& finding : group.findings) {
        if (finding.severity != severity) continue;
        // Faults in two places are two findings; what lies around the job is one.
        const bool is_own =
            severity == Severity::kCause && first_of(group).crash && has_stack(first_of(group));
        const auto [known, is_new] = by_summary.try_emplace(finding.summary, job.findings.size());
        if (is_new || is_own) job.findings.push_back(finding);
        const std::size_t index = is_own ? job.findings.size() - 1 : known->second;
        if (severity == Severity::kHazard && job.findings[index].severity != severity) continue;
        if (severity == Severity::kCause) group.death.cause = index;
        auto& processes = job.findings[index].processes;
        processes.insert(processes.end(), group.death.processes.begin(),
                         group.death.processes.end());
      }
    }
  }
  for (Group& group : groups) {
    group.death.allocator_verdict = allocator_verdict(first_of(group), group);
    job.deaths.push_back(std::move(group.death));
  }
}

}  // namespace mpiwhy
