// What a process uses of its limits, and how much room its scratch folders have.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mpiwhy {

struct Limit {
  enum class Kind : std::uint8_t { kAddressSpace, kData, kMapCount, kCgroup, kNode };

  Kind kind = Kind::kAddressSpace;
  std::uint64_t used = 0;  // bytes, or mappings
  std::optional<std::uint64_t> most;
  bool is_known = true;  // if so, and `most` is not set, there is no limit

  bool is_near() const;
};

// "the address space (ulimit -v)".
std::string_view name_of(Limit::Kind kind);

// "the address space (ulimit -v): 1.9 GiB in use, of 2.0 GiB".
std::string describe(const Limit& limit);

// Left behind by an Open MPI launcher that no longer runs.
struct StaleFolder {
  std::string path;
  std::uint64_t bytes = 0;
};

struct ScratchFolder {
  enum class Use : std::uint8_t { kTemporary, kSharedMemory, kFaultingFile };

  Use use = Use::kTemporary;
  std::string path;
  std::uint64_t free_bytes = 0;
  std::uint64_t total_bytes = 0;
  std::optional<std::uint64_t> free_inodes;  // none if the file system does not count them
  std::vector<StaleFolder> stale;

  bool lacks_bytes() const;
  bool lacks_inodes() const;
};

// "TMPDIR (/tmp) has 1.0 MiB free, of 5.0 MiB, and 12 inodes".
std::string describe(const ScratchFolder& folder);

// The file under an address at which there was a SIGBUS.
struct FaultingFile {
  std::string path;
  std::uint64_t offset = 0;
  std::optional<std::uint64_t> size;  // now, if it still exists
};

struct Surroundings {
  std::vector<Limit> limits;
  std::optional<std::string> cgroup;
  std::vector<ScratchFolder> scratch;
  std::optional<FaultingFile> faulting_file;
  std::optional<int> error_number;  // errno, in the thread that crashed or ended the process
};

}  // namespace mpiwhy
