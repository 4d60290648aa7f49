// Gives the raw arguments of an MPI call their meaning: names, constants and sizes.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "inspect/mpi/library_queries.h"
#include "known/mpi_prototypes.h"
#include "snapshot/mpi_call.h"

namespace mpiwhy {

// Whether that parameter, as the prototype spells it, is 32 bits wide.
bool is_int_parameter(std::string_view parameter, const MpiAbi& abi);

class CallDescriber {
 public:
  using FindCommunicator = std::function<CommunicatorPointer(std::uint64_t handle)>;

  CallDescriber(Process& process, const MpiLibrary& library, LibraryQueries& queries,
                FindCommunicator find_communicator, std::optional<int> world_size)
      : process_(process),
        library_(library),
        queries_(queries),
        find_communicator_(std::move(find_communicator)),
        world_size_(world_size) {}

  // `words` has one entry for each parameter.
  MpiCall describe(const MpiPrototype& prototype,
                   const std::vector<std::optional<std::uint64_t>>& words);

 private:
  void describe_number(MpiArgument& argument) const;
  void describe_pointer(MpiArgument& argument);
  void describe_open_mpi_handle(MpiArgument& argument);
  void describe_standard_handle(MpiArgument& argument);
  void describe_mpich_handle(MpiArgument& argument);
  void read_items(MpiArgument& array, std::uint64_t length);

  Process& process_;
  const MpiLibrary& library_;
  LibraryQueries& queries_;
  FindCommunicator find_communicator_;
  std::optional<int> world_size_;
};

}  // namespace mpiwhy
