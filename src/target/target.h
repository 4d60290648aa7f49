// All that the engine needs from a core, a live process or a debugger.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "arch/architecture.h"
#include "base/address.h"
#include "base/bytes.h"
#include "base/error.h"
#include "base/owner.h"
#include "base/run_state.h"

namespace mpiwhy {

// Among the kernel's flags of a process.
inline constexpr std::uint64_t kForkedWithoutExec = 0x40;

struct SignalInfo {
  int number = 0;
  std::optional<int> code;   // si_code: above 0 the kernel raised it, otherwise a process sent it
  std::uint64_t detail = 0;  // si_addr, or si_pid and si_uid, which share its place

  bool is_fault() const { return code && *code > 0; }
  int sender() const { return static_cast<int>(detail & UINT32_MAX); }
};

// Decodes the start of a siginfo_t.
inline std::optional<SignalInfo> parse_siginfo(Bytes bytes) {
  struct Head {
    std::int32_t number, error, code, padding;
    std::uint64_t detail;
  };
  const auto head = load<Head>(bytes);
  if (!head) return std::nullopt;
  return SignalInfo{head->number, head->code, head->detail};
}

struct ThreadState {
  int tid = 0;
  std::optional<std::string> name;
  Registers registers;
  std::optional<Address> thread_pointer;
  std::optional<SignalInfo> signal;            // the signal that killed or stopped it
  std::optional<int> system_call;              // the number of the call that it is in, if known
  std::optional<int> inner_tid;                // its tid inside its pid namespace
  std::vector<std::uint64_t> float_registers;  // as Architecture gives them; empty if unknown
};

struct Mapping {
  Range range;
  bool readable = true;
  bool writable = false;
  std::string path;  // empty unless a file is behind it
  std::uint64_t file_offset = 0;
  bool deleted = false;  // the file was deleted or replaced since it was mapped
};

// What a target knows of its process, apart from its memory.
struct ProcessState {
  std::string source;  // how the user named it: a path, or "pid 4711"
  const Architecture* architecture = &host_architecture();
  int pid = 0;
  std::optional<int> parent;
  std::optional<Owner> owner;  // of the process, or of the core file
  std::optional<std::string> host;
  RunState run_state = RunState::kFree;
  std::optional<std::int64_t> dumped_at;  // set for a core, in seconds since the epoch
  bool is_forked = false;                 // and has not called exec since
  bool is_relocated = true;      // otherwise the loader has mapped the files, but filled no slot
  bool hides_no_access = false;  // gcore marks such memory as readable
  bool is_behind_yama = false;   // so only the monitor of `mpiwhy run` may trace it
  std::vector<ThreadState> threads;
  std::vector<Mapping> mappings;  // sorted
  std::map<std::uint64_t, std::uint64_t> auxiliary_vector;
  std::vector<std::string> warnings;  // what could not be read, though the rest could
};

// A call that the user has asked a debugger to make.
struct TargetCall {
  int tid = 0;
  Address function;
  Address scratch;  // two words that take its results; the debugger puts back what was there
  std::array<std::uint64_t, 3> arguments = {};
};

struct TargetCallResult {
  int result = 0;
  std::array<std::uint64_t, 2> scratch = {};
};

class Target {
 public:
  virtual ~Target() = default;

  virtual const ProcessState& state() const = 0;

  // Reads the process's own bytes, never a file's in their place. Returns how many there were.
  virtual std::size_t read(Address address, Buffer buffer) = 0;
  // These three are for a process that runs on while it is read.
  //
  // Stops the given threads that were first read without a stop, to get all their registers.
  // Returns whether that changed the state.
  virtual bool fetch_registers(const std::vector<int>& /*tids*/) { return false; }
  // Whether the thread has been woken since it was sampled, or any of these stack words changed.
  virtual bool has_moved(int /*tid*/, const std::vector<Address>& /*words*/) { return false; }
  // Takes in the memory that it has mapped since. Returns whether it is such a process.
  virtual bool reread_mappings() { return false; }

  // The one way to run code in the target. It ends within seconds.
  virtual Known<TargetCallResult> call(const TargetCall& /*call*/) {
    return Unknown{"only a debugger that holds a live process can make calls"};
  }
};

ThreadState thread_from(int tid, const RegisterSet& set);

// Sets the path of a mapping from the name that the kernel gives it.
void set_mapped_file(Mapping& mapping, std::string_view name);

// The mappings must be sorted. Null if none holds the address.
const Mapping* find_mapping(const std::vector<Mapping>& mappings, Address address);

std::map<std::uint64_t, std::uint64_t> parse_auxiliary_vector(Bytes bytes);

}  // namespace mpiwhy
