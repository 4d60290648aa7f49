// What one rank's MPI library knows: its requests, its communicators and its answers to queries.
#pragma once

#include <map>
#include <optional>

#include "inspect/mpi/library_queries.h"
#include "inspect/mpi/posted_receives.h"
#include "inspect/mpi/recorded_mpi.h"

namespace mpiwhy {

class RankState {
 public:
  // `replica_thread` is the thread pointer with which a replica asks the library.
  RankState(Process& process, const MpiLibrary& found, const Known<Address>& replica_thread,
            bool is_starting_or_ending, Snapshot& snapshot);
  RankState(const RankState&) = delete;
  RankState& operator=(const RankState&) = delete;

  // Null if it is unknown.
  CommunicatorPointer communicator(std::optional<std::uint64_t> handle);
  std::optional<int> world_rank(const CommunicatorPointer& communicator,
                                std::optional<int> rank) const;
  Transfer transfer_of(const MpiRequest& request);

  const MpiLibrary library;
  Known<RequestTable> table;
  LibraryQueries queries;
  Known<bool> is_running = false;
  std::optional<RecordedMpi> recorded;
  std::optional<PostedReceives> posted;                        // where there is no table
  std::map<std::uint64_t, CommunicatorPointer> communicators;  // those that were asked for

 private:
  std::vector<int> peers_in(std::uint64_t handle);

  const Snapshot& snapshot_;
};

}  // namespace mpiwhy
