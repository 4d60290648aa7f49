// Records the calls of `mpiwhy cuda --watch`, with breakpoints at their entries and returns.
#pragma once

#include <lldb/API/SBAddress.h>
#include <lldb/API/SBBreakpoint.h>
#include <lldb/API/SBTarget.h>

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/channel.h"

namespace mpiwhy {

// Its breakpoints call back on LLDB's own threads.
class Watch {
 public:
  // "done", or an "error".
  Message start(const lldb::SBTarget& target, const std::string& functions);
  void stop();

  void keep(lldb::SBProcess process, const std::string& line);
  std::string lines_of(lldb::SBProcess process);

 private:
  struct Function {
    std::size_t outputs;
    bool wants_stack;
  };
  struct Call {
    std::uint64_t stack_pointer;  // after the call has returned
    bool wants_stack;
    std::vector<std::uint64_t> outputs;
  };

  void follow(lldb::SBProcess& process);
  void enter(lldb::SBProcess& process, lldb::SBThread& thread, lldb::SBAddress address);
  void leave(lldb::SBProcess& process, lldb::SBThread& thread);

  std::mutex mutex_;
  lldb::SBTarget target_;
  std::uint32_t run_ = 0;  // LLDB's id of the process that `lines_` describes
  std::string lines_;
  std::map<std::string, Function> functions_;
  lldb::SBBreakpoint entries_;
  std::map<std::uint64_t, lldb::SBBreakpoint> returns_;
  std::map<lldb::tid_t, std::vector<Call>> under_way_;
};

}  // namespace mpiwhy
