// A library's unfinished requests, read from its own structures.
//
// Their layouts were learned beforehand, and are checked against the target before they are used:
// a wrong offset gives plausible values.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "base/error.h"
#include "known/mpi_families.h"
#include "process/process.h"

namespace mpiwhy {

struct MpiRequest {
  enum class Kind : std::uint8_t { kReceive, kSend, kOther };

  Address address;
  std::uint64_t handle = 0;  // as the program holds it
  Kind kind = Kind::kOther;
  bool internal = false;  // the library made it, for a collective
  std::optional<std::uint64_t> communicator;
  // The program's communicator, where the library is known to use an internal copy of it.
  std::optional<std::uint64_t> on_behalf_of;
  std::optional<int> peer;  // in that communicator, or kAny
  std::optional<int> world_peer;
  std::optional<int> tag;
  std::optional<std::uint64_t> bytes;
  std::optional<Address> buffer;

  bool may_be_complete = false;  // it is known only from the records
  Address completion;            // a word that changes when it completes
  std::uint64_t sequence = 0;    // differs from one receive to the next
};

struct RequestTable {
  bool lists_blocking_calls = true;  // and the requests that the library makes for a collective
  std::vector<MpiRequest> active;
  std::map<std::uint64_t, std::uint32_t> contexts;  // of communicators, by handle; may be empty
  std::vector<std::uint64_t> communicators;         // the program's; may be empty
  std::optional<std::uint64_t> held;                // all requests that are not freed
  // For a handle that is not among the active ones: whether it is of a kind that is not listed.
  std::function<bool(std::uint64_t)> is_unlisted = [](std::uint64_t) { return false; };
};

Known<RequestTable> read_open_mpi_requests(Process& process, const LoadedModule& library);
// Under any transport. Nothing if that is no request.
std::optional<bool> is_open_mpi_request_complete(Process& process, Address request);
bool has_ucx_with_known_layout(const Process& process);
Known<RequestTable> read_mpich_requests(Process& process, const LoadedModule& library,
                                        std::optional<int> world_size);

inline Known<RequestTable> read_requests(Process& process, const LoadedModule& library,
                                         MpiCodeBase code_base, std::optional<int> world_size) {
  switch (code_base) {
    case MpiCodeBase::kOpenMpi: return read_open_mpi_requests(process, library);
    case MpiCodeBase::kMpich: return read_mpich_requests(process, library, world_size);
    default: return Unknown{"the layout of this library's requests is not known"};
  }
}

// Those that the program has made and not freed. Unknown unless the layout is MPICH 4.0's.
std::optional<std::uint64_t> count_mpich_communicators(Process& process,
                                                       const LoadedModule& library);

}  // namespace mpiwhy
