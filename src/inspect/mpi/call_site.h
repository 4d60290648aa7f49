// The MPI call that a thread is in, with the arguments that its stack still holds.
#pragma once

#include <map>
#include <optional>

#include "inspect/mpi/signatures.h"
#include "inspect/threads/entered_call.h"
#include "known/mpi_families.h"

namespace mpiwhy {

struct CallSite {
  std::string_view name;
  Signature signature;
  CallOnStack call;
  std::size_t caller = 0;  // the first frame outside MPI and its language bindings

  std::span<const UnwoundFrame> inner_frames() const { return call.frames.first(call.callee + 1); }
  std::span<const UnwoundFrame> outer_frames() const {
    return call.frames.subspan(call.callee + 1);
  }
};

// The outermost call: the library may make others to itself.
std::optional<CallSite> find_call_site(Code& code, std::span<const UnwoundFrame> frames);

// A call's arguments, by their letters in the signature. An argument that was read again from
// memory is left out: another thread may have changed that since.
class Arguments {
 public:
  // `recorded` has them all, unless it is empty.
  Arguments(Code& code, const CallSite& site, const MpiAbi& abi,
            std::span<const std::uint64_t> recorded);

  std::optional<std::uint64_t> word(char letter) const;
  std::optional<int> number(char letter) const;

 private:
  std::map<char, std::uint64_t> values_;
};

// Whether the library is running the program's own code, such as its reduction operator. The frames
// before `fault_depth` belong to a signal handler, which came after the crash.
bool is_in_callback(const Process& process, const CallSite& site, std::size_t fault_depth);

}  // namespace mpiwhy
