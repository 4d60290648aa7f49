// The receives of a library whose requests have no known layout. Only their start is taken as
// known; where their envelopes are is learned from the library.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "inspect/mpi/call_requests.h"
#include "inspect/mpi/receive_layout.h"

namespace mpiwhy {

class PostedReceives {
 public:
  // Gives the world ranks of a communicator's sources; none if they are unknown.
  using FindPeers = std::function<std::vector<int>(std::uint64_t communicator)>;

  PostedReceives(Process& process, const MpiLibrary& library, Address thread_pointer,
                 FindPeers find_peers)
      : process_(process),
        library_(library),
        thread_pointer_(thread_pointer),
        find_peers_(std::move(find_peers)) {}

  // Those that are not complete, without their envelopes. Only the MPICH family can list them. A
  // message that came early may be among them.
  std::vector<MpiRequest> list();

  // Null unless it is a receive that is not complete, and its envelope could be read.
  // `communicator` is the one to try, if the request names none.
  const MpiRequest* read(std::uint64_t handle, std::optional<std::uint64_t> communicator = {});

  AwaitedRequests awaited(const std::vector<std::uint64_t>& handles);

 private:
  struct Found {
    MpiRequest request;
    std::uint64_t size = 0;
    bool is_complete = false;
    bool is_persistent = false;
  };

  const std::map<std::uint64_t, Found>& mpich_requests();
  std::optional<std::uint64_t> mpich_communicator_of(Address request);
  std::optional<Found> find(std::uint64_t handle);
  std::optional<EnvelopeReading> read_envelope(const Found& found, std::uint64_t communicator);

  Process& process_;
  const MpiLibrary& library_;
  Address thread_pointer_;
  FindPeers find_peers_;
  std::vector<mpich::Pool> pools_;  // of requests
  std::vector<std::uint64_t> mpich_communicators_;
  std::optional<std::map<std::uint64_t, Found>> mpich_requests_;  // by handle
  std::optional<TrialReceives> trials_;
  // By communicator, and by whether the requests are persistent and name their communicator.
  std::map<std::tuple<std::uint64_t, bool, bool>, ReceiveLayout> layouts_;
  std::map<std::uint64_t, std::optional<MpiRequest>> read_;
};

}  // namespace mpiwhy
