// Asks an MPI library about itself through its public functions, in a replica.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "inspect/mpi/mpi_library.h"
#include "inspect/mpi/open_mpi_state.h"
#include "process/replica.h"
#include "snapshot/operation.h"

namespace mpiwhy {

class LibraryQueries {
 public:
  // Without a thread pointer nothing can be asked, for the reason that it gives.
  LibraryQueries(Process& process, const MpiLibrary& library, Known<Address> thread_pointer);

  // Whether it is between MPI_Init and MPI_Finalize, or has a session. The other queries need that.
  Known<bool> is_running();
  // For a library that is starting or ending, in which a half-made session would pass for one.
  void ignore_sessions() { has_only_sessions_ = false; }
  // False for a program that uses only sessions. It is known after is_running().
  bool has_world() const { return has_only_sessions_ != true; }
  // While it is not running: whether that is before MPI_Init.
  bool is_before_init() {
    return number_from("Initialized", {}) == 0 && number_from("Finalized", {}) == 0;
  }
  std::optional<bool> has_thread_multiple();
  std::optional<int> world_size();
  bool is_known_to_have_nothing_unexpected() const {
    return state_ && state_->has_nothing_unexpected;
  }

  // Its name and members. Nothing if the handle is no communicator.
  std::optional<Communicator> communicator(std::uint64_t handle);

  // The communicators that the program has made, where the library has a table of them.
  std::vector<std::uint64_t> numbered_communicators(std::size_t most);

  // A file's or a window's members. `function` gives its group; without one, the handle is a group.
  std::optional<Communicator> group_of(std::string_view function, std::uint64_t handle);

  // For the MPICH family.
  std::optional<bool> is_complete(std::uint64_t request);
  std::optional<std::uint64_t> size_of_type(std::uint64_t datatype);

  // The messages that no receive has matched, with peers as the communicator numbers them.
  Known<std::vector<Transfer>> unexpected(std::uint64_t communicator);

  // Lets the library take in what has arrived, in a copy of its own. Returns which of the words
  // that changed, or nothing if it could not run.
  std::optional<std::vector<Address>> changed_by_progress(std::uint64_t communicator,
                                                          const std::vector<Address>& words);

 private:
  CallResult call(std::string_view function, const std::vector<std::uint64_t>& arguments,
                  std::string scratch = {});
  std::optional<int> number_from(std::string_view function, std::vector<std::uint64_t> arguments);
  std::optional<std::uint64_t> handle_from(std::string_view function, std::uint64_t object);
  std::optional<std::uint64_t> group_of_sessions_world();
  std::optional<std::uint64_t> bytes_in_status(const std::string& probed);
  std::optional<std::uint64_t> group_inside_mpich(std::uint64_t communicator);
  std::vector<int> members_inside_mpich(std::uint64_t communicator);
  std::vector<int> translate(std::string_view function, std::uint64_t group, int size,
                             std::uint64_t world);
  std::vector<int> world_ranks(std::optional<std::uint64_t> group);

  Process& process_;
  MpiLibrary library_;
  Known<Address> thread_pointer_;
  std::optional<OpenMpiState> state_;
  std::optional<bool> has_only_sessions_;
  std::optional<Replica> replica_;
  std::optional<std::string> gave_up_because_;
  int failures_ = 0;
  std::map<std::uint64_t, std::optional<int>> type_sizes_;
};

}  // namespace mpiwhy
