// Which of the library's requests belong to a call that is in progress.
#pragma once

#include <optional>
#include <vector>

#include "inspect/mpi/call_site.h"
#include "inspect/mpi/requests.h"

namespace mpiwhy {

using Requests = std::vector<const MpiRequest*>;

// A blocking call's own request is among the requests that agree with `known`. Returns as few as
// the library's frames allow; more than one if they cannot be told apart.
Requests own_requests(Memory& memory, const CallSite& site, const RequestTable& table,
                      const MpiRequest& known);

// Whether the library has put the address in a register that outlives calls. Unlike a word on the
// stack, that cannot be left from an earlier call.
bool is_held_by_call(const CallSite& site, Address object);

// Open MPI's blocking receive over UCX has its request on the call's own stack. This fills in the
// peer and the tag from it, if the call is such a receive. `context` is the communicator's.
void complete_from_ucx(Process& process, const CallSite& site, std::uint32_t context,
                       MpiRequest& known);

struct AwaitedRequests {
  Requests pending;
  bool has_others = false;  // some that are pending are not in the table
};

// The requests in the array that a call of the Wait or Test family was given. Nothing if that is
// unknown.
std::optional<std::vector<std::uint64_t>> awaited_handles(Memory& memory, const CallSite& site,
                                                          const Arguments& arguments,
                                                          const MpiAbi& abi);

AwaitedRequests awaited_requests(const std::vector<std::uint64_t>& handles,
                                 const RequestTable& table);

}  // namespace mpiwhy
