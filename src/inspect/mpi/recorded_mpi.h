// What the recorder has kept of a rank's MPI calls, requests and collectives.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "inspect/mpi/library_queries.h"
#include "inspect/mpi/requests.h"
#include "preload/recorder/mpi_records.h"

namespace mpiwhy {

class RecordedMpi {
 public:
  // Nothing if the recorder is not loaded, or has seen no MPI call.
  static std::optional<Known<RecordedMpi>> find(Process& process);

  // Null unless that thread is in a call of that name, by the records.
  const records::MpiThread* call_of(int tid, std::string_view name) const;

  // The names of the last few collectives on a communicator, by their rounds.
  std::map<std::uint64_t, std::string> recent_collectives(std::uint64_t handle) const;

  // A number that is the same in all members of the communicator.
  std::optional<std::uint32_t> context_of(std::uint64_t handle) const;

  // The non-blocking collective that has this request: its name, communicator and round.
  struct Collective {
    std::string name;
    std::uint64_t communicator = 0;
    std::uint64_t round = 0;
  };
  std::optional<Collective> collective_of(std::uint64_t request) const;

  // The requests that the program has started and that are not complete, as far as the library can
  // say. A blocking call's own requests are not recorded.
  Known<RequestTable> requests(const MpiLibrary& library, LibraryQueries& queries) const;

 private:
  RecordedMpi(Process& process, Address start) : process_(&process), start_(start) {}

  std::string name_of(records::FunctionNumber number) const;
  const records::MpiCommunicator* communicator(std::uint64_t handle) const;

  Process* process_;
  Address start_;
  bool has_lost_requests_ = false;
  bool has_lost_collectives_ = false;
  std::map<int, records::MpiThread> threads_;
  std::map<std::uint64_t, records::MpiCommunicator> communicators_;
  std::map<std::uint64_t, records::MpiRequest> requests_;
};

}  // namespace mpiwhy
