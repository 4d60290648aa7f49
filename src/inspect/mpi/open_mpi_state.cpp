#include "inspect/mpi/open_mpi_state.h"

#include "inspect/mpi/open_mpi_objects.h"

namespace mpiwhy {
namespace {

using namespace open_mpi;

constexpr int kInitCompleted = 2;  // of ompi_mpi_state_t
constexpr std::uint64_t kCommunicatorSize = 512;
constexpr std::uint64_t kGroupSize = 16;  // where ompi_group_t has it
constexpr std::uint64_t kMaxTransportSize = 4096;
// opal_lifo_t, with which a free list starts
constexpr std::uint64_t kFirstFree = 24;
constexpr std::uint64_t kEndOfFree = 32;
constexpr std::uint64_t kMaxFragments = 4096;

std::optional<int> size_of(Process& process, Address communicator) {
  if (!is_a(process, communicator, "ompi_communicator_t")) return std::nullopt;
  for (Address at = communicator; at < communicator + kCommunicatorSize; at += kWordSize) {
    const auto group = process.memory().pointer(at);
    if (is_a(process, group, "ompi_group_t"))
      return process.memory().read<int>(*group + kGroupSize);
  }
  return std::nullopt;
}

bool are_all_free(Memory& memory, Address list, const FreeListShape& shape) {
  std::uint64_t count = 0;
  for (auto item = memory.pointer(list + kFirstFree); item != list + kEndOfFree;
       item = memory.pointer(*item + kListNext)) {
    if (!item || memory.pointer(*item) != shape.item_class || ++count > kMaxFragments) return false;
  }
  return count != 0 && count == shape.allocated;
}

// ob1 keeps each message that no receive has matched in a fragment from one free list.
bool has_nothing_unexpected(Process& process) {
  Memory& memory = process.memory();
  for (const LoadedModule& module : process.modules()) {
    const auto transport = find_mpi_symbol(module, "mca_pml_ob1");
    const auto fragment =
        transport ? find_mpi_symbol(module, "mca_pml_ob1_recv_frag_t_class") : std::nullopt;
    if (!fragment) continue;
    std::optional<Address> list;
    for (Address at = *transport; at < *transport + kMaxTransportSize; at += kWordSize) {
      if (is_a(process, at, "opal_free_list_t")) list = at;
      if (!list || memory.pointer(at) != fragment) continue;
      const auto shape = memory.read<FreeListShape>(at - offsetof(FreeListShape, item_class));
      return shape && are_all_free(memory, *list, *shape);
    }
  }
  return false;
}

}  // namespace

std::optional<OpenMpiState> read_open_mpi_state(Process& process, const LoadedModule& library,
                                                Address world) {
  const auto variable = [&](std::string_view name) {
    const auto address = find_mpi_symbol(library, name);
    return address ? process.memory().read<int>(*address) : std::nullopt;
  };
  if (variable("ompi_mpi_state") != kInitCompleted) return std::nullopt;
  const auto level = variable("ompi_mpi_thread_provided");
  const auto size = size_of(process, world);
  if (!level || !size || *size < 1) return std::nullopt;
  return OpenMpiState{*level, *size, has_nothing_unexpected(process)};
}

}  // namespace mpiwhy
