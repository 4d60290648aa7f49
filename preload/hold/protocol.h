// What the library that `mpiwhy run` preloads tells the monitor of its node. See docs/run.md.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "preload/arch/host.h"

namespace mpiwhy::preload {

// The variable holds the encoded RunSettings; the library only passes it on.
inline constexpr const char* kVariable = "MPIWHY_RUN";
inline constexpr const char* kMonitorOption = "--node-monitor";
inline constexpr std::string_view kLibrary = "libmpiwhy-watch.so";
inline constexpr std::string_view kAuditLibrary = "libmpiwhy-audit.so";
// What a process may ask its monitor for, by index.
inline constexpr std::array<std::string_view, 4> kServedLibraries = {
    kLibrary, kAuditLibrary, "libmpiwhy-heap.so", "libmpiwhy-recorder.so"};
// Set where a wrapper has dropped our variables and we have put them back, so the program must not
// see them. It has the paths on the host of the first entries of LD_PRELOAD.
inline constexpr std::string_view kHiddenVariable = "MPIWHY_HIDDEN";
// Starts the name of a launcher's variable that such a wrapper has dropped too.
inline constexpr std::string_view kOuterPrefix = "MPIWHY_OUTER_";
// What the audit library is to put in front of LD_PRELOAD.
inline constexpr std::string_view kAuditVariable = "MPIWHY_AUDIT_PRELOAD";
// A container that lacks our folder loads the libraries from inherited descriptors.
inline constexpr std::string_view kDescriptorFolder = "/proc/self/fd/";
// It holds its caller with an event of the kind that it is given.
inline constexpr std::string_view kHoldFunction = "mpiwhy_hold_for_heap";
// It does the library's constructor's work, unless that is done. It is given the program's
// arguments.
inline constexpr std::string_view kStartFunction = "mpiwhy_start_watching";
inline constexpr std::string_view kAsanOption = "verify_asan_link_order=0";

// Each connection carries one event. kRegister comes with the descriptor of the sender's
// ProcessRecord, and the sender may then wait for the monitor's pid. After any other kind it waits
// for the connection to close, and prints what it receives until then.
struct Event {
  enum Kind : std::int32_t {
    kRegister,
    kSignal,
    kAbort,
    kExit,
    kMaybeSingleton,
    kNeedsLibrary,  // is answered with a descriptor of kServedLibraries[code]
    kReadForUser,   // from another mpiwhy: see target/tracing_proxy.h
    kMpiError,      // the MPI library is about to end the job
    kHeapGrew,      // these two come from the heap library
    kHeapAtEnd,
  };

  Kind kind = kRegister;
  std::int32_t tid = 0;
  std::int32_t code = 0;  // si_code, or what MPI_Abort or exit was given, or Open MPI's error code
  std::int32_t signal = 0;
  std::uint64_t detail = 0;  // si_addr, or si_pid and si_uid
  std::int32_t error_number = 0;
  std::uint8_t was_caught = 0;
  std::uint8_t was_in_mpi = 0;
  std::uint8_t was_after_mpi = 0;
  std::uint8_t is_of_parent = 0;  // sent by a child, for a process that has no free descriptor
  std::int32_t container = 0;  // the pid that started the sender's container, or the sender's own
  std::uint8_t starts_container = 0;
  double time = 0;  // in seconds since 1970
  std::uint64_t thread_pointer = 0;
  std::array<std::uint64_t, host::kProgramCounter + 1> registers = {};  // in DWARF's order
  std::array<std::uint64_t, host::kFloatRegisters> float_registers =
      {};  // the lowest word of each; only for a signal
};

// An abstract socket: no file, and no port. Slurm may run several nodes on one machine.
struct SocketName {
  SocketName(std::string_view run, std::string_view node) {
    constexpr std::string_view kStart("\0mpiwhy-", 8);
    std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
    for (const std::string_view part : {run, node}) {
      for (const char letter : part)
        hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
    }
    char* next = address.sun_path + kStart.copy(address.sun_path, kStart.size());
    for (; hash != 0; hash /= 26) *next++ = static_cast<char>('a' + hash % 26);
    size = next - reinterpret_cast<char*>(&address);
  }

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address = {AF_UNIX, {}};
  socklen_t size = 0;
};

}  // namespace mpiwhy::preload
