// The MPI calls that can block, and where each has the arguments that say what it waits for.
#pragma once

#include <string_view>

#include "snapshot/operation.h"

namespace mpiwhy {

// One letter for each parameter, up to the last that matters; '-' for the others.
namespace parameter {
inline constexpr char kCount = 'n';
inline constexpr char kSendBuffer = 'B';
inline constexpr char kDestination = 'D';
inline constexpr char kSendTag = 'T';
inline constexpr char kReceiveBuffer = 'b';
inline constexpr char kSource = 's';
inline constexpr char kReceiveTag = 't';
inline constexpr char kRoot = 'r';
inline constexpr char kCommunicator = 'c';
inline constexpr char kRequestCount = 'N';
inline constexpr char kRequests = 'q';
inline constexpr char kFile = 'f';
inline constexpr char kWindow = 'w';
inline constexpr char kGroup = 'g';
inline constexpr char kStringTag = 'S';
inline constexpr char kLocalLeader = 'l';
inline constexpr char kRemoteLeader = 'L';
inline constexpr char kPeerCommunicator = 'P';
}  // namespace parameter

struct Signature {
  std::string_view name;  // without MPI_
  CallKind kind = CallKind::kOther;
  std::string_view parameters;
  bool polls = false;

  bool has(char letter) const { return parameters.find(letter) != std::string_view::npos; }
};

// Whether the symbol is a function of MPI's C interface.
bool is_mpi_function(std::string_view symbol);

// "MPI_Recv", also for PMPI_Recv.
std::string_view public_name(std::string_view symbol);

// A call that is not in the table gets the kind kOther, and no parameters.
Signature signature_of(std::string_view name);

// The kind of its blocking form, as MPI_Bcast is for MPI_Ibcast.
CallKind kind_of_non_blocking(std::string_view name);

}  // namespace mpiwhy
