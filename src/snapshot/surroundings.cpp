#include "snapshot/surroundings.h"

#include <fmt/core.h>

#include <array>

#include "base/text.h"

namespace mpiwhy {
namespace {

// Open MPI's launcher makes two files of 4 MiB in TMPDIR, and each rank one in /dev/shm.
constexpr std::uint64_t kSegment = 4U << 20U;
constexpr std::uint64_t kFewestInodes = 32;

}  // namespace

bool Limit::is_near() const {
  // A mapping is used up one at a time; memory, in pieces of any size.
  constexpr std::uint64_t kSpareMappings = 64;
  return most && used + (kind == Kind::kMapCount ? kSpareMappings : *most / 10) >= *most;
}

std::string_view name_of(Limit::Kind kind) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"the address space (ulimit -v, RLIMIT_AS)", "the data size (ulimit -d, RLIMIT_DATA)",
       "the number of mappings (vm.max_map_count)", "the cgroup's memory", "the node's memory"});
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string describe(const Limit& limit) {
  const auto amount = [&](std::uint64_t value) {
    return limit.kind == Limit::Kind::kMapCount ? std::to_string(value) : size_in_words(value);
  };
  return fmt::format("{}: {} in use, {}", name_of(limit.kind), amount(limit.used),
                     !limit.is_known ? "and a core does not hold the limit"
                     : limit.most    ? "of " + amount(*limit.most)
                                     : "and no limit");
}

bool ScratchFolder::lacks_bytes() const {
  return free_bytes < (use == Use::kTemporary ? 2 * kSegment : kSegment);
}

bool ScratchFolder::lacks_inodes() const { return free_inodes && *free_inodes < kFewestInodes; }

std::string describe(const ScratchFolder& folder) {
  return fmt::format(
      "{} has {} free, of {}{}",
      folder.use == ScratchFolder::Use::kTemporary ? fmt::format("TMPDIR ({})", folder.path)
                                                   : folder.path,
      size_in_words(folder.free_bytes), size_in_words(folder.total_bytes),
      folder.free_inodes ? ", and " + counted(*folder.free_inodes, "free inode") : "");
}

}  // namespace mpiwhy
