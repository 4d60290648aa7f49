#include "inspect/cuda/watched_calls.h"

#include <map>

#include "base/containers.h"
#include "base/text.h"
#include "preload/recorder/ledger.h"

namespace mpiwhy {
namespace {

using records::Effect;
using records::Function;
using Fields = std::vector<std::string_view>;

// More than the releases of any reference that was taken unseen.
constexpr std::int32_t kUnseenRetains = 1 << 20;

std::uint64_t number_at(const Fields& fields, std::size_t index) {
  return index < fields.size() ? parse_number(fields[index]).value_or(0) : 0;
}

// A debugger is slow to take a stack trace, so other functions get a trace only when they fail.
bool wants_stack(const Function& function) {
  return function.effect >= Effect::kInit && function.effect <= Effect::kDestroyGreen;
}

void take_frames(const Fields& fields, std::size_t first, records::Call& call) {
  if (first >= fields.size()) return;
  call.frame_count = std::min(fields.size() - first, call.frames.size());
  for (std::size_t i = 0; i < call.frame_count; ++i) call.frames[i] = number_at(fields, first + i);
}

class Replay {
 public:
  void take(const Fields& fields) {
    const int pid = static_cast<int>(number_at(fields, 1));
    const int tid = static_cast<int>(number_at(fields, 2));
    if (pid_ != 0 && pid != pid_) records::after_fork(kept());
    pid_ = pid;
    if (fields[0] == "start") start(fields);
    if (fields[0] == "enter") enter(tid, fields);
    if (fields[0] == "leave") leave(tid, fields);
  }

  CudaRecords finish() {
    // The driver takes no call before cuInit, so without its record we have missed the start.
    result_.is_late = result_.is_late || (kept().initialized.order == 0 && had_driver_);
    return std::move(result_);
  }

 private:
  records::CudaRecords& kept() { return *result_.kept; }

  // start PID HAS_DRIVER CUDA_IS_INITIALIZED MPI_IS_RUNNING
  void start(const Fields& fields) {
    had_driver_ = number_at(fields, 2) != 0;
    if (number_at(fields, 3) != 0) be_late();
    if (number_at(fields, 4) != 0) kept().phase = records::MpiPhase::kRunning;
  }

  void be_late() {
    if (std::exchange(result_.is_late, true)) return;
    for (records::Device& device : kept().devices) device.retains = kUnseenRetains;
  }

  // enter PID TID NAME ARGUMENT*6 RETURN_ADDRESS
  void enter(int tid, const Fields& fields) {
    constexpr std::size_t kFirstArgument = 4;
    const std::size_t index = records::index_of(fields.size() > 3 ? fields[3] : "");
    if (index == records::kFunctions.size()) return;
    records::Event event{records::kFunctions[index]};
    for (std::size_t i = 0; i < event.arguments.size(); ++i)
      event.arguments[i] = number_at(fields, kFirstArgument + i);
    records::Call& call = event.call;
    call.pid = pid_;
    call.tid = tid;
    call.modules.fill(records::kNoModule);
    take_frames(fields, kFirstArgument + event.arguments.size(), call);
    if (!is_inside_driver(tid)) {
      if (records::is_misuse_after_fork(kept(), event.function) && !result_.call_after_fork)
        result_.call_after_fork = records::stamped(kept(), event);
      records::enter(kept(), event.function, event.arguments);
    }
    under_way_[tid].push_back(event);
  }

  // leave PID TID RESULT OUTPUT*2 PC*
  void leave(int tid, const Fields& fields) {
    if (under_way_[tid].empty()) return;
    records::Event event = under_way_[tid].back();
    under_way_[tid].pop_back();
    if (is_inside_driver(tid)) return;
    event.call.result = static_cast<int>(number_at(fields, 3));
    event.outputs = {number_at(fields, 4), number_at(fields, 5)};
    take_frames(fields, 6, event.call);
    if (auto& misuse = result_.call_after_fork;
        misuse && misuse->tid == tid && misuse->frames[0] == event.call.frames[0])
      take_frames(fields, 6, *misuse);
    if (had_driver_ && event.call.result == 0 && event.function.effect > Effect::kInit &&
        kept().initialized.order == 0)
      be_late();
    if (records::Thread* thread = entry_of(tid)) records::leave(kept(), *thread, event);
  }

  bool is_inside_driver(int tid) {
    return find_first(under_way_[tid], [](const records::Event& each) {
             return !each.function.is_mpi();
           }) != nullptr;
  }

  records::Thread* entry_of(int tid) {
    auto used = std::span(kept().threads).first(kept().thread_count);
    if (auto* known = find_first(used, [&](const auto& each) { return each.tid == tid; }))
      return known;
    if (used.size() == kept().threads.size()) {
      ++kept().lost_threads;
      return &(unlisted_ = {tid});
    }
    return &(kept().threads[kept().thread_count++] = {tid});
  }

  CudaRecords result_{.kept = std::make_unique<records::CudaRecords>(), .is_watched = true};
  int pid_ = 0;
  bool had_driver_ = false;
  std::map<int, std::vector<records::Event>> under_way_;
  records::Thread unlisted_{};
};

}  // namespace

std::vector<std::string> functions_to_watch() {
  std::vector<std::string> payloads;
  for (const Function& function : records::kFunctions) {
    // These would only slow the program down.
    if (function.effect == Effect::kLookUp || function.name.starts_with("cuMemcpy")) continue;
    payloads.push_back(
        fmt::format("{} {} {:d}", function.name, function.outputs(), wants_stack(function)));
  }
  return payloads;
}

std::string watch_start_line(const Snapshot& process) {
  return fmt::format("start {} {:d} {:d} {:d}", process.pid, process.cuda && process.cuda->driver,
                     process.cuda && process.cuda->is_initialized,
                     process.mpi && process.mpi->thread_multiple);
}

std::optional<CudaRecords> replay_watched_calls(const std::vector<std::string>& lines, int pid,
                                                std::optional<int> parent) {
  if (lines.empty()) return std::nullopt;
  Replay replay;
  bool has_own = false;
  for (const std::string& line : lines) {
    const Fields fields = split(line, " ");
    const int whose = fields.size() > 2 ? parse_int(fields[1]).value_or(-1) : -1;
    has_own = has_own || whose == pid;
    // A debugger may have followed a fork.
    if (whose == pid || (whose == parent && !has_own)) replay.take(fields);
  }
  if (!has_own) return std::nullopt;
  return replay.finish();
}

}  // namespace mpiwhy
