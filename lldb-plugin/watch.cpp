#include "watch.h"

#include <fmt/core.h>
#include <lldb/API/SBAddress.h>
#include <lldb/API/SBBreakpointLocation.h>
#include <lldb/API/SBCommandInterpreter.h>
#include <lldb/API/SBCommandReturnObject.h>
#include <lldb/API/SBDebugger.h>
#include <lldb/API/SBError.h>
#include <lldb/API/SBFrame.h>
#include <lldb/API/SBProcess.h>
#include <lldb/API/SBSymbol.h>
#include <lldb/API/SBThread.h>
#include <lldb/API/SBValue.h>

#include <array>
#include <utility>

#include "arch/host_names.h"
#include "base/text.h"

namespace mpiwhy {
namespace {

constexpr std::uint32_t kMaxFrames = 40;
constexpr std::size_t kOutputs = 2;

std::uint64_t register_of(lldb::SBThread& thread, const char* name) {
  return thread.GetFrameAtIndex(0).FindRegister(name).GetValueAsUnsigned();
}

std::uint64_t word_at(lldb::SBProcess& process, std::uint64_t address) {
  lldb::SBError ignored;
  return process.ReadUnsignedFromMemory(address, sizeof address, ignored);
}

// The host of an inlined call gets the address where that call begins, not the real pc.
std::string stack_of(lldb::SBThread& thread) {
  std::string text = fmt::format(" {}", thread.GetFrameAtIndex(0).GetPC());
  for (std::uint32_t index = 1, count = 1; count < kMaxFrames; ++index) {
    const lldb::SBFrame frame = thread.GetFrameAtIndex(index);
    if (!frame.IsValid()) break;
    if (thread.GetFrameAtIndex(index - 1).IsInlined() || frame.IsArtificial()) continue;
    text += fmt::format(" {}", frame.GetPC());
    ++count;
  }
  return text;
}

}  // namespace

Message Watch::start(const lldb::SBTarget& target, const std::string& functions) {
  if (!target.IsValid()) return {"error", "there is no target yet: name the program first"};
  if (target_.IsValid() && target_ != target) stop();
  const std::lock_guard lock(mutex_);
  if (entries_.IsValid()) return {"done", ""};
  target_ = target;
  // LLDB's default breakpoint, after the prologue, may come after an argument was overwritten. Only
  // a command can set one earlier; the API cannot.
  std::string command = "breakpoint set --skip-prologue false --breakpoint-name mpiwhy_watch";
  for (const std::string_view line : split(functions, "\n")) {
    const auto fields = split(line, " ");
    functions_[std::string(fields.at(0))] = {parse_number(fields.at(1)).value(),
                                             fields.at(2) == "1"};
    command += fmt::format(" --fullname {}", fields.at(0));
  }
  const std::uint32_t count = target.GetNumBreakpoints();
  lldb::SBCommandReturnObject ignored;
  target.GetDebugger().GetCommandInterpreter().HandleCommand(command.c_str(), ignored);
  if (target.GetNumBreakpoints() == count) return {"error", "LLDB would not set a breakpoint"};
  entries_ = target.GetBreakpointAtIndex(count);
  entries_.SetCallback(
      [](void* data, lldb::SBProcess& process, lldb::SBThread& thread,
         lldb::SBBreakpointLocation& place) {
        static_cast<Watch*>(data)->enter(process, thread, place.GetAddress());
        return false;
      },
      this);
  return {"done", ""};
}

void Watch::stop() {
  const std::lock_guard lock(mutex_);
  target_.BreakpointDelete(entries_.GetID());
  entries_ = lldb::SBBreakpoint();
  lldb::SBProcess none;
  follow(none);
}

// Forgets the recorded calls when the program has been restarted.
void Watch::follow(lldb::SBProcess& process) {
  if (std::exchange(run_, process.GetUniqueID()) == process.GetUniqueID()) return;
  for (const auto& [address, each] : returns_) target_.BreakpointDelete(each.GetID());
  returns_.clear();
  under_way_.clear();
  lines_.clear();
}

void Watch::keep(lldb::SBProcess process, const std::string& line) {
  const std::lock_guard lock(mutex_);
  follow(process);
  lines_ += line + "\n";
}

std::string Watch::lines_of(lldb::SBProcess process) {
  const std::lock_guard lock(mutex_);
  return process.GetUniqueID() == run_ ? lines_ : "";
}

void Watch::enter(lldb::SBProcess& process, lldb::SBThread& thread, lldb::SBAddress address) {
  const std::lock_guard lock(mutex_);
  // An inlined copy has no arguments in the usual places.
  lldb::SBSymbol symbol = address.GetSymbol();
  const auto found = functions_.find(symbol.GetName() != nullptr ? symbol.GetName() : "");
  if (found == functions_.end() || symbol.GetStartAddress() != address) return;
  const Function& function = found->second;
  follow(process);
  const std::uint64_t stack_pointer = thread.GetFrameAtIndex(0).GetSP();
  const bool is_pushed = kHostNames.link == nullptr;
  Call call{stack_pointer + (is_pushed ? sizeof stack_pointer : 0), function.wants_stack};
  lines_ +=
      fmt::format("enter {} {} {}", process.GetProcessID(), thread.GetThreadID(), found->first);
  for (const char* name : kHostNames.arguments) {
    const std::uint64_t value = register_of(thread, name);
    lines_ += fmt::format(" {}", value);
    if (call.outputs.size() < function.outputs) call.outputs.push_back(value);
  }
  const std::uint64_t back =
      is_pushed ? word_at(process, stack_pointer) : register_of(thread, kHostNames.link);
  lines_ += fmt::format(" {}\n", back);
  under_way_[thread.GetThreadID()].push_back(call);
  if (returns_.contains(back)) return;
  lldb::SBBreakpoint breakpoint = target_.BreakpointCreateByAddress(back);
  returns_[back] = breakpoint;
  breakpoint.AddName("mpiwhy_watch");
  breakpoint.SetCallback(
      [](void* data, lldb::SBProcess& process, lldb::SBThread& thread,
         lldb::SBBreakpointLocation& /*place*/) {
        static_cast<Watch*>(data)->leave(process, thread);
        return false;
      },
      this);
}

// A function that made a tail call returns together with its callee.
void Watch::leave(lldb::SBProcess& process, lldb::SBThread& thread) {
  const std::lock_guard lock(mutex_);
  std::vector<Call>& calls = under_way_[thread.GetThreadID()];
  for (; !calls.empty() && calls.back().stack_pointer == thread.GetFrameAtIndex(0).GetSP();
       calls.pop_back()) {
    const Call& call = calls.back();
    const std::uint64_t result = register_of(thread, kHostNames.result) & UINT32_MAX;
    lines_ += fmt::format("leave {} {} {}", process.GetProcessID(), thread.GetThreadID(), result);
    for (std::size_t i = 0; i < kOutputs; ++i)
      lines_ += fmt::format(" {}", i < call.outputs.size() ? word_at(process, call.outputs[i]) : 0);
    lines_ += (call.wants_stack || result != 0 ? stack_of(thread) : "") + "\n";
  }
}

}  // namespace mpiwhy
