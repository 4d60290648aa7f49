// Posts and cancels receives in a replica, so that their traces in memory can be studied.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "inspect/mpi/mpi_library.h"
#include "inspect/mpi/mpich_pools.h"
#include "process/replica.h"

namespace mpiwhy {

// A request's own memory. The transport may keep its part just before or after it.
struct RequestObject {
  Address address;
  std::uint64_t size = 0;
};

class TrialReceives {
 public:
  // `pools` are MPICH's pools of requests.
  TrialReceives(Process& process, const MpiLibrary& library, Address thread_pointer,
                std::vector<mpich::Pool> pools);

  Replica& replica() { return replica_; }

  // Takes the messages that have arrived off the copy's queue, so that no trial matches one.
  void drop_unexpected(std::uint64_t communicator);
  std::optional<int> own_rank(std::uint64_t communicator);

  // The source and the tag may be kAny. Buffer, count and type differ from one to the next.
  std::optional<RequestObject> post(std::uint64_t communicator, int source, int tag,
                                    bool is_persistent);

 private:
  std::optional<std::string> call(std::string_view function,
                                  const std::vector<std::uint64_t>& arguments,
                                  std::string scratch = {});
  std::optional<RequestObject> object_of(std::uint64_t handle);

  Process& process_;
  const MpiLibrary& library_;
  std::vector<mpich::Pool> pools_;
  Replica replica_;
  std::uint64_t posted_ = 0;
};

// What happens when a request of the target's is cancelled in a copy.
struct Cancellation {
  bool is_cancelled = false;  // which only a receive that no message has matched can be
  CallResult::Outcome outcome = CallResult::Outcome::kUnknown;
  std::set<Address> touched_pages;

  bool ends_like(const Cancellation& other) const {
    return is_cancelled == other.is_cancelled && outcome == other.outcome &&
           touched_pages == other.touched_pages;
  }
};

// With `blanked`, that word of the copy is cleared first.
Cancellation try_to_cancel(Process& process, const MpiLibrary& library, Address thread_pointer,
                           std::uint64_t request, std::optional<Address> blanked = {});

}  // namespace mpiwhy
