#include "inspect/mpi/open_mpi_objects.h"

namespace mpiwhy::open_mpi {
namespace {

// opal_class_t
constexpr std::uint64_t kClassParent = 8;
constexpr std::uint64_t kClassSize = 56;

constexpr std::uint64_t kMaxNameLength = 64;
constexpr int kMaxClassDepth = 8;
constexpr std::int32_t kMaxCommunicators = 1 << 16;

// From Open MPI 5 on, ompi_communicator_t has its index, its rank and its flags side by side.
constexpr std::uint64_t kMaxOffsetOfIndex = 256;
constexpr std::uint32_t kIndexIsGlobal = 0x10000;

}  // namespace

std::string_view class_name(Process& process, std::optional<Address> of_class) {
  const auto name = of_class ? process.memory().pointer(*of_class) : std::nullopt;
  // A core lacks the library's constants.
  return name ? load_string(slice(process.constant_bytes(*name), 0, kMaxNameLength)) : "";
}

bool is_a(Process& process, std::optional<Address> object, std::string_view name) {
  return object && class_name(process, process.memory().pointer(*object)) == name;
}

std::uint64_t size_of_ancestor(Process& process, std::optional<Address> of_class,
                               std::string_view name) {
  Memory& memory = process.memory();
  for (int depth = 0; of_class && depth < kMaxClassDepth; ++depth) {
    if (class_name(process, of_class) == name)
      return memory.word(*of_class + kClassSize).value_or(0);
    of_class = memory.pointer(*of_class + kClassParent);
  }
  return 0;
}

std::optional<CommunicatorTable> find_communicator_table(Process& process,
                                                         const MpiLibrary& library) {
  struct EndOfPointerArray {
    std::int32_t lowest_free, free, size, max_size, block_size, padding;
    Address free_bits, items;
  };
  Memory& memory = process.memory();
  const auto table = find_mpi_symbol(library.internals, "ompi_mpi_communicators");
  if (!table) return std::nullopt;
  const std::uint64_t size =
      size_of_ancestor(process, memory.pointer(*table), "opal_pointer_array_t");
  const auto end = memory.read<EndOfPointerArray>(*table + size - sizeof(EndOfPointerArray));
  if (size == 0 || !end || end->free > end->size ||
      memory.pointer(end->items) != library.open_mpi_communicator(library.world))
    return std::nullopt;
  return CommunicatorTable{end->items, end->size, end->size - end->free};
}

// The Fortran handle will not do: each process counts those by itself.
std::optional<std::uint32_t> context_of(Process& process, const MpiLibrary& library,
                                        std::uint64_t handle) {
  Memory& memory = process.memory();
  const Address object = library.open_mpi_communicator(handle);
  const auto table = find_communicator_table(process, library);
  const std::uint32_t size = table ? std::clamp(table->size, 0, kMaxCommunicators) : 0;
  std::uint32_t index = 0;
  while (index < size && memory.pointer(table->items + index * kWordSize) != object) ++index;
  if (index == size) return std::nullopt;
  if (!find_mpi_symbol(library.internals, "ompi_instance_count")) return index;
  // One that stems from a group has another index in each member.
  for (Address at = object; at < object + kMaxOffsetOfIndex; at += kHalfWord) {
    const auto fields = memory.read<std::array<std::uint32_t, 3>>(at);
    if (fields && (*fields)[0] == index && (*fields)[2] >> 16U == kIndexIsGlobal >> 16U)
      return index;
  }
  return std::nullopt;
}

}  // namespace mpiwhy::open_mpi
