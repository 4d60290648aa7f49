#include "inspect/mpi/open_mpi_objects.h"

namespace mpiwhy::open_mpi {
namespace {

// opal_class_t
constexpr std::uint64_t kClassParent = 8;
constexpr std::uint64_t kClassSize = 56;

constexpr std::uint64_t kMaxNameLength = 64;
constexpr int kMaxClassDepth = 8;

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

}  // namespace mpiwhy::open_mpi
