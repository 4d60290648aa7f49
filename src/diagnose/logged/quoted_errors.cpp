// The causes that an error message names by itself.
#include <csignal>

#include "base/containers.h"
#include "base/rank_set.h"
#include "diagnose/logged/error_evidence.h"
#include "diagnose/logged/error_meanings.h"
#include "diagnose/rules.h"
#include "wording/places.h"

namespace mpiwhy {
namespace {

Finding finding_for(const Snapshot& process, const LogError& error) {
  const ErrorMeaning& meaning = meaning_of(error.topic);
  Finding finding{error.is_doubtful ? Certainty::kPossible : meaning.certainty, Severity::kCause,
                  std::string(meaning.summary)};
  for (const std::string_view line : meaning.fix) {
    if (!line.empty()) finding.fix.emplace_back(line);
  }
  add_logged_evidence(process, finding);
  const bool names_users_line = any_of(error.places, [&](const LogPlace& each) {
    return each.role == LogPlace::Role::kCaller ||
           (each.role == LogPlace::Role::kError && !error.checker.empty());
  });
  if (const std::string place =
          process.was_read() && !names_users_line ? place_of_failure(process) : "";
      !place.empty())
    finding.evidence.push_back("it ended under " + place);
  if (!meaning.caveat.empty()) finding.evidence.emplace_back(meaning.caveat);
  return finding;
}

void blame_awaited_ranks(const LogError& error, Finding& finding) {
  finding.absent_ranks = error.awaited_ranks;
  if (error.awaited_ranks.empty() && error.are_in_different_collectives) {
    finding.evidence.emplace_back("so the ranks were in different collectives when they timed out");
    finding.fix.front() =
        "Check that all ranks make the same collective calls in the same order: look for a branch "
        "on the rank or the data, and for ranks with more batches than others.";
    return;
  }
  if (error.awaited_ranks.empty()) {
    finding.evidence.emplace_back(
        "a rank that timed out has only waited; the log does not show for which ranks");
    finding.fix.insert(finding.fix.begin() + 1,
                       "If every rank reports this timeout, none was missing: check the transport "
                       "between them, as with NCCL_DEBUG=INFO.");
    return;
  }
  const std::string ranks = ranks_in_words(error.awaited_ranks);
  finding.summary = ranks + " did not arrive, and the others timed out";
  if (error.are_awaited_inferred) {
    finding.summary = fmt::format("ranks timed out while they waited, and {} did not", ranks);
    finding.evidence.push_back(
        fmt::format("every rank but {} reports that timeout, if the log is whole",
                    RankSet::of(error.awaited_ranks).brief()));
  }
  finding.fix.front() = fmt::format(
      "Find out what {} did last: a failure, another branch or slow work would each keep it away.",
      ranks);
}

}  // namespace

std::optional<Finding> quoted_error(const Snapshot& process, ErrorTopic first, ErrorTopic last) {
  using enum ErrorTopic;
  const std::optional<LogError>& error = process.log->error;
  if (!error || !is_between(error->topic, first, last)) return std::nullopt;
  // How the process ended is surer than a message that may have nothing to do with it.
  if (error->is_doubtful && error->checker.empty() && (process.crash || process.exit))
    return std::nullopt;
  Finding finding = finding_for(process, *error);
  const ErrorTopic topic = error->topic;
  if (process.log->stage == LogFacts::Stage::kSurvived) finding.severity = Severity::kHazard;
  finding.blames_processes = !is_about_job(topic) && topic != kTimeout && topic != kLostPeer;
  if (topic == kTimeout) blame_awaited_ranks(*error, finding);
  if (topic == kTimeLimit)
    finding.fix.insert(finding.fix.begin(), how_to_get_time(process.log->batch_system));
  if (topic == kNodeFailure || topic == kLostDaemon) {
    finding.fix = {how_to_avoid_node(process.log->batch_system, process.host.value_or(""))};
  }
  return finding;
}

// The program printed dlerror(), and went on to call what dlsym had not found.
std::optional<Finding> null_call_after_failed_load(const Snapshot& process) {
  std::optional<LogError> error = process.log->error;
  if (!error || !is_between(error->topic, ErrorTopic::kMissingLibrary, ErrorTopic::kStaticTls) ||
      process.crash->access != Access::kExecute || !process.crash->address->is_null())
    return std::nullopt;
  error->is_doubtful = false;
  Finding finding = finding_for(process, *error);
  finding.certainty = std::min(finding.certainty, Certainty::kLikely);
  finding.evidence = {
      fmt::format("it printed \"{}\"", error->quote),
      fmt::format("it then called a null function pointer, as dlsym gives after that, under {}",
                  place_of_failure(process))};
  finding.fix.emplace_back("Stop with an error where dlopen or dlsym returns null.");
  return finding;
}

std::optional<Finding> program_reported_error(const Snapshot& process) {
  const LogError* error = process.log->error ? &*process.log->error : nullptr;
  if (error == nullptr || !is_programs_own(error->topic) || process.has_python_exception())
    return std::nullopt;
  const bool has_ended = process.crash || process.exit || process.sent_signal;
  if (error->is_doubtful && has_ended) return std::nullopt;
  // A program that ends the job by itself has given up, which is rank-died.
  const bool is_check =
      !error->checker.empty() || (error->topic == ErrorTopic::kAssertion && process.exit &&
                                  process.exit->kind != Exit::Kind::kAbort);
  const bool has_given_up =
      (!process.crash || !process.was_read()) && process.exit &&
      (process.exit->kind == Exit::Kind::kAbort || process.exit->kind == Exit::Kind::kStatus);
  const bool was_killed = process.was_read() && !process.crash && process.exit &&
                          (process.sent_signal || process.exit->kind == Exit::Kind::kUnseen);
  if ((has_given_up && !is_check) || was_killed) return std::nullopt;
  return finding_for(process, *error);
}

}  // namespace mpiwhy
