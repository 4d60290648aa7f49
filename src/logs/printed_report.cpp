#include "logs/printed_report.h"

#include <csignal>

#include "base/containers.h"
#include "base/rank_set.h"

namespace mpiwhy::logs {
namespace {

// Hydra prints the status as wait() gave it. Some versions print an exit code as it is, so only
// the signals that end jobs are taken for signals.
void take_wait_status(Report& report, int status) {
  constexpr std::array kUsual = {SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGKILL, SIGSEGV, SIGTERM};
  if (status < 256 && contains(kUsual, status % 128)) {
    report.signal = status % 128;
  } else {
    report.exit_code = status < 256 ? status : status / 256;
  }
}

}  // namespace

void take_fields(Report& report, const Match& match) {
  const auto take = [&](Field field, auto& target) {
    // NOLINTNEXTLINE(bugprone-optional-value-conversion): only some targets are optional.
    if (const auto number = match.number(field)) target = *number;
  };
  const auto take_hex = [&](Field field, auto& target) {
    if (!match[field].empty()) target = Match::hex_in(match[field]);
  };
  const auto take_text = [&](Field field, std::string& target) {
    if (!match[field].empty()) target = bounded(match[field]);
  };
  // Open MPI may print garbage for the rank.
  if (const auto rank = match.number(Field::kRank); rank && *rank < kLargestJob) report.rank = rank;
  take(Field::kSize, report.size);
  take(Field::kPid, report.pid);
  take(Field::kTid, report.tid);
  take(Field::kIndex, report.thread_number);
  take(Field::kExit, report.exit_code);
  take(Field::kAbort, report.abort_code);
  take(Field::kLine, report.source_line);
  take_hex(Field::kAddress, report.address);
  take_hex(Field::kStackPointer, report.stack_pointer);
  if (const auto code = match.hex(Field::kPageFault))
    report.page_fault = page_fault_of_error_code(*code);
  if (const auto syndrome = match.hex(Field::kSyndrome))
    report.page_fault = page_fault_of_syndrome(*syndrome);
  take_text(Field::kHost, report.host);
  if (report.author->is_launcher()) take_text(Field::kModule, report.command);
  take_text(Field::kCall, report.call);
  take_text(Field::kText, report.text);
  take_text(Field::kFile, report.source_file);
  if (!match[Field::kRanks].empty())
    report.ranks = match[Field::kRanks].substr(0, 4 * kMaxMessageBytes);
  if (!match[Field::kSignal].empty()) report.signal = signal_in(match[Field::kSignal]);
  if (!match[Field::kCause].empty()) report.signal_code = signal_code_in(match[Field::kCause]);
  if (const auto status = match.number(Field::kWaitStatus)) take_wait_status(report, *status);
}

bool has_fields_of(const Report& report, const Match& match) {
  const auto both = [&](Field field, bool is_set) { return is_set && !match[field].empty(); };
  const bool has_end = report.signal != 0 || report.exit_code;
  return both(Field::kSignal, has_end) || both(Field::kExit, has_end) ||
         both(Field::kWaitStatus, has_end) || both(Field::kPid, report.pid != 0) ||
         both(Field::kCause, report.signal_code.has_value()) ||
         both(Field::kAddress, report.address.has_value()) ||
         both(Field::kAbort, report.abort_code.has_value()) ||
         (both(Field::kHost, !report.host.empty()) && match[Field::kPid].empty()) ||
         both(Field::kSize, report.size.has_value()) ||
         both(Field::kText, !report.text.empty() || report.signal != 0);
}

void take_faulting_frame(Report& report, const Match& match) {
  const bool is_kernel = report.author->role == Author::Role::kKernel;
  const auto pc = match.hex(Field::kPc);
  // AArch64's kernel names the module first, and the pc on a later line.
  if (is_kernel && pc && !report.stacks.empty()) {
    PrintedFrame& frame = report.stacks.front().frames.front();
    if (!frame.pc) frame.pc = pc;
  } else if (!match[Field::kPc].empty() || (is_kernel && !match[Field::kModule].empty())) {
    report.stacks = {{.frames = {frame_in(match)}}};
  }
  if (!is_kernel || report.stacks.empty() || !report.page_fault ||
      report.page_fault->access != Access::kExecute)
    return;
  if (!report.address) report.address = pc;
  // For a pc that is not mapped, the kernel names the next file above it.
  if (!report.page_fault->was_denied) report.stacks.front().frames.front().module.clear();
}

PrintedFrame frame_in(const Match& match) {
  return {std::string(match[Field::kModule]), std::string(match[Field::kFunction]),
          std::string(match[Field::kFile]),   match.hex(Field::kPc),
          match.hex(Field::kOffset),          match.number(Field::kLine).value_or(0)};
}

}  // namespace mpiwhy::logs
