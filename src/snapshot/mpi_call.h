// An MPI call as the program made it, and the error with which MPI ended a rank.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "snapshot/frame.h"
#include "snapshot/operation.h"

namespace mpiwhy {

struct MpiArgument {
  std::string name;                   // as the standard has it: "sendcount"
  std::optional<std::int64_t> value;  // a number, an address or a handle
  std::optional<std::string> label;   // "MPI_INT", "MPI_ANY_SOURCE", "NULL"
  // The bytes of a datatype, the ranks of a communicator, or the bytes from a buffer's start to the
  // end of the stack frame or the variable that holds it.
  std::optional<std::uint64_t> size;
  bool is_invalid = false;  // it is no handle of its kind, or points to no memory
  std::vector<int> counts;  // the items of sendcounts or recvcounts, unless there are very many

  bool operator==(const MpiArgument&) const = default;
};

struct MpiCall {
  std::string name;
  std::vector<MpiArgument> arguments;  // in the order of the C binding; empty if that is unknown
  std::optional<Frame> caller;
  CommunicatorPointer communicator;
  // Counts the rank's calls of that function, from 1.
  std::optional<std::uint64_t> round;

  // The first that has one of these names, which spaces separate. May be null.
  const MpiArgument* argument(std::string_view names) const;
  std::optional<std::int64_t> value_of(std::string_view names) const;
};

struct MpiError {
  enum class Phase : std::uint8_t { kRunning, kBeforeInit, kAfterFinalize };

  std::string call;         // "MPI_Recv"; empty if it is unknown
  std::string error_class;  // "MPI_ERR_TRUNCATE"; empty if only the message tells it
  std::string message;      // all lines that the library printed, as far as they are known
  Phase phase = Phase::kRunning;
  std::optional<Transfer> arrived;  // the message that did not fit its buffer
  // How many the process holds, where they may have run out.
  std::optional<std::uint64_t> communicators;
  std::optional<std::uint64_t> requests;
};

}  // namespace mpiwhy
