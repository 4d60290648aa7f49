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

#include "base/text.h"

namespace mpiwhy {
namespace {

constexpr std::array kArguments = {"rdi", "rsi", "rdx", "rcx", "r8", "r9"};

std::uint64_t register_of(lldb::SBThread& thread, const char* name) {
  return thread.GetFrameAtIndex(0).FindRegister(name).GetValueAsUnsigned();
}

std::uint64_t word_at(lldb::SBProcess& process, std::uint64_t address) {
  lldb::SBError ignored;
  return process.ReadUnsignedFromMemory(address, sizeof address, ignored);
}

// The frame after a real one has the return address; an inlined call's host has another.
std::string callers(lldb::SBThread& thread, std::uint32_t most) {
  std::string text;
  for (std::uint32_t index = 0; most != 0; ++index) {
    const lldb::SBFrame caller = thread.GetFrameAtIndex(index + 1);
    if (!caller.IsValid()) break;
    if (thread.GetFrameAtIndex(index).IsInlined() || caller.IsArtificial()) continue;
    text += fmt::format(" {}", caller.GetPC());
    --most;
  }
  return text;
}

}  // namespace

Message Watch::start(lldb::SBTarget target, const std::string& functions) {
  if (!target.IsValid()) return {"error", "there is no target yet: name the program first"};
  if (target_.IsValid() && target_ != target) stop();
  const std::lock_guard lock(mutex_);
  if (!entries_.empty()) return {"done", ""};
  target_ = target;
  for (const std::string_view line : split(functions, "\n")) {
    const auto fields = split(line, " ");
    Function& function = functions_.emplace_back(
        Function{this, std::string(fields.at(0)), parse_number(fields.at(1)).value(),
                 static_cast<std::uint32_t>(parse_number(fields.at(2)).value())});
    // LLDB's own place, after the prologue, may have lost an argument. No API call can avoid it.
    const std::uint32_t count = target.GetNumBreakpoints();
    lldb::SBCommandReturnObject result;
    target.GetDebugger().GetCommandInterpreter().HandleCommand(
        fmt::format("breakpoint set --skip-prologue false --fullname {} -N mpiwhy_watch",
                    function.name)
            .c_str(),
        result);
    if (target.GetNumBreakpoints() == count) return {"error", "LLDB would not set a breakpoint"};
    entries_.push_back(target.GetBreakpointAtIndex(count));
    entries_.back().SetCallback(
        [](void* data, lldb::SBProcess& process, lldb::SBThread& thread,
           lldb::SBBreakpointLocation& place) {
          const Function& hit = *static_cast<Function*>(data);
          // An inlined copy has no arguments in the usual places.
          lldb::SBAddress address = place.GetAddress();
          if (address.GetSymbol().GetStartAddress() == address)
            hit.watch->enter(hit, process, thread);
          return false;
        },
        &function);
  }
  return {"done", ""};
}

void Watch::stop() {
  const std::lock_guard lock(mutex_);
  for (const lldb::SBBreakpoint& each : entries_) target_.BreakpointDelete(each.GetID());
  entries_.clear();
  lldb::SBProcess none;
  follow(none);
}

// What is known of one run is wrong for the next.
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

void Watch::enter(const Function& function, lldb::SBProcess& process, lldb::SBThread& thread) {
  const std::lock_guard lock(mutex_);
  follow(process);
  const std::uint64_t stack_pointer = register_of(thread, "rsp");
  Call call{stack_pointer + sizeof stack_pointer};
  lines_ +=
      fmt::format("enter {} {} {}", process.GetProcessID(), thread.GetThreadID(), function.name);
  for (const char* name : kArguments) {
    const std::uint64_t value = register_of(thread, name);
    lines_ += fmt::format(" {}", value);
    if (call.outputs.size() < function.outputs) call.outputs.push_back(value);
  }
  lines_ += callers(thread, function.frames) + "\n";
  under_way_[thread.GetThreadID()].push_back(call);

  const std::uint64_t back = word_at(process, stack_pointer);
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

// A function that has jumped to another one ends with it.
void Watch::leave(lldb::SBProcess& process, lldb::SBThread& thread) {
  const std::lock_guard lock(mutex_);
  std::vector<Call>& calls = under_way_[thread.GetThreadID()];
  for (; !calls.empty() && calls.back().stack_pointer == register_of(thread, "rsp");
       calls.pop_back()) {
    lines_ += fmt::format("leave {} {} {}", process.GetProcessID(), thread.GetThreadID(),
                          register_of(thread, "rax") & UINT32_MAX);
    for (const std::uint64_t output : calls.back().outputs)
      lines_ += fmt::format(" {}", word_at(process, output));
    lines_ += "\n";
  }
}

}  // namespace mpiwhy
