#include "ranks.h"

#include <fmt/core.h>
#include <lldb/API/SBAttachInfo.h>
#include <lldb/API/SBError.h>
#include <lldb/API/SBFrame.h>
#include <lldb/API/SBTarget.h>
#include <lldb/API/SBThread.h>

#include <array>
#include <climits>
#include <csignal>

#include "base/text.h"

namespace mpiwhy {
namespace {

// While it lives, LLDB waits for each process that it is told to attach to.
class Move {
 public:
  Move(lldb::SBDebugger& debugger, std::atomic<bool>& is_moving)
      : debugger_(debugger), is_moving_(is_moving), was_async_(debugger.GetAsync()) {
    debugger.SetAsync(false);
    is_moving = true;
  }
  Move(const Move&) = delete;
  Move& operator=(const Move&) = delete;
  ~Move() {
    debugger_.SetAsync(was_async_);
    is_moving_ = false;
  }

 private:
  lldb::SBDebugger& debugger_;
  std::atomic<bool>& is_moving_;
  bool was_async_;
};

std::pair<std::string, std::string> with_program(const std::string& request) {
  const std::size_t end = request.find('\0');
  return {request.substr(0, end), request.substr(end + 1)};
}

// Attaching is its first stop. Any later one, and any in a program that LLDB started, is the
// user's.
bool is_merely_attached(lldb::SBProcess& process) {
  if (process.GetStopID() > 1) return false;
  for (std::uint32_t i = 0; i < process.GetNumThreads(); ++i) {
    lldb::SBThread thread = process.GetThreadAtIndex(i);
    if (thread.GetStopReason() == lldb::eStopReasonSignal &&
        thread.GetStopReasonDataAtIndex(0) != SIGSTOP)
      return false;
  }
  return true;
}

lldb::SBTarget target_holding(lldb::SBDebugger& debugger, lldb::pid_t pid) {
  for (std::uint32_t i = 0; i < debugger.GetNumTargets(); ++i) {
    lldb::SBProcess process = debugger.GetTargetAtIndex(i).GetProcess();
    if (process.GetProcessID() == pid && process.GetState() == lldb::eStateStopped)
      return debugger.GetTargetAtIndex(i);
  }
  return {};
}

lldb::SBTarget new_target(lldb::SBDebugger& debugger, std::string program) {
  std::array<char, PATH_MAX> path{};
  debugger.GetSelectedTarget().GetExecutable().GetPath(path.data(), path.size());
  if (program.empty()) program = path.data();
  return debugger.CreateTarget(program.c_str());
}

lldb::SBError attach_to(lldb::SBTarget& target, lldb::pid_t pid) {
  lldb::SBError error;
  lldb::SBAttachInfo info(pid);
  target.Attach(info, error);
  return error;
}

Message failure(const lldb::SBError& error) {
  return {"error", error.GetCString() != nullptr ? error.GetCString() : "LLDB could not open it"};
}

}  // namespace

// LLDB sends SIGCONT when it detaches.
std::string RankMover::leave(lldb::SBProcess process) {
  if (!is_merely_attached(process)) return "held";
  const lldb::pid_t pid = process.GetProcessID();
  process.Detach();
  if (!was_stopped_[pid]) return "";
  kill(static_cast<pid_t>(pid), SIGSTOP);
  return "stopped";
}

// A target that has let its process go is used again, so that the user's breakpoints come along.
Message RankMover::attach(lldb::SBDebugger& debugger, const std::string& request) {
  const Move move(debugger, is_moving_);
  const auto [numbers, program] = with_program(request);
  const lldb::pid_t pid = parse_number(split(numbers, " ").at(0)).value();
  lldb::SBTarget before = debugger.GetSelectedTarget();
  const lldb::pid_t pid_before = before.GetProcess().GetProcessID();
  const std::string left = leave(before.GetProcess());
  lldb::SBTarget target = target_holding(debugger, pid);
  if (!target.IsValid()) {
    target = left != "held" && program.empty() ? before : new_target(debugger, program);
    was_stopped_[pid] = numbers.ends_with(" 1");
    if (const lldb::SBError error = attach_to(target, pid); error.Fail()) {
      if (target != before) debugger.DeleteTarget(target);
      if (left != "held") attach_to(before, pid_before);
      debugger.SetSelectedTarget(before);
      return failure(error);
    }
  }
  if (left != "held" && target != before) debugger.DeleteTarget(before);
  debugger.SetSelectedTarget(target);
  return {"done", left};
}

Message RankMover::load(lldb::SBDebugger& debugger, const std::string& request) {
  const Move move(debugger, is_moving_);
  const auto [core, program] = with_program(request);
  lldb::SBTarget before = debugger.GetSelectedTarget();
  lldb::SBTarget target = new_target(debugger, program);
  lldb::SBError error;
  const bool is_loaded = target.LoadCore(core.c_str(), error).IsValid();
  debugger.DeleteTarget(is_loaded ? before : target);
  debugger.SetSelectedTarget(is_loaded ? target : before);
  return is_loaded ? Message{"done", ""} : failure(error);
}

// Only the innermost of the frames that were inlined into each other has the real pc.
Message RankMover::select(lldb::SBDebugger& debugger, const std::string& request) {
  enum Field : std::size_t { kTid, kPc, kEarlier, kInlined };
  const auto fields = split(request, " ");
  const auto number = [&](Field field) { return parse_number(fields.at(field)).value(); };
  lldb::SBProcess process = debugger.GetSelectedTarget().GetProcess();
  process.SetSelectedThreadByID(number(kTid));
  lldb::SBThread thread = process.GetSelectedThread();
  std::uint64_t earlier = number(kEarlier);
  std::uint32_t innermost = 0;
  for (std::uint32_t index = 0; thread.GetFrameAtIndex(index).IsValid(); ++index) {
    if (thread.GetFrameAtIndex(index).IsInlined()) continue;
    if (thread.GetFrameAtIndex(innermost).GetPC() == number(kPc) && earlier-- == 0) {
      thread.SetSelectedFrame(index - std::min<std::uint64_t>(number(kInlined), index - innermost));
      return {"done", ""};
    }
    innermost = index + 1;
  }
  return {"error",
          fmt::format("LLDB does not show the frame at {:#x}, so it is not selected", number(kPc))};
}

}  // namespace mpiwhy
