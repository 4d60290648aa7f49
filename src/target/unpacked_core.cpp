#include "target/unpacked_core.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <ctime>

#include "base/address.h"
#include "base/error.h"
#include "target/core_header.h"

namespace mpiwhy {
namespace {

bool is_zero(std::string_view page) {
  return page[0] == '\0' && page.substr(1) == page.substr(0, page.size() - 1);
}

// Returns whether it could.
bool write_all_but_zeros(int file, std::uint64_t offset, std::string_view block) {
  for (std::size_t start = 0; start < block.size(); start += kPageSize) {
    std::size_t end = start;
    while (end < block.size() && !is_zero(block.substr(end, kPageSize)))
      end = std::min(end + kPageSize, block.size());
    for (ssize_t count = 0; start < end; start += count) {
      count = pwrite(file, block.data() + start, end - start, static_cast<off_t>(offset + start));
      if (count <= 0) return false;
    }
  }
  return true;
}

}  // namespace

RegularFile unpack_core(Unpacker& bytes) {
  parse_core_header(bytes.peek());
  const char* chosen = std::getenv("TMPDIR");
  const std::string folder = chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp";
  // Network file systems lack O_TMPFILE.
  std::string name = folder + "/mpiwhy-XXXXXX";
  RegularFile copy{Descriptor(mkostemp(name.data(), O_CLOEXEC)), 0, std::time(nullptr)};
  if (copy.descriptor)
    unlink(name.c_str());
  else
    copy.descriptor = Descriptor(memfd_create("core", MFD_CLOEXEC));
  if (struct stat status{}; fstat(bytes.descriptor(), &status) == 0 && S_ISREG(status.st_mode))
    copy.modified = status.st_mtime;

  bool has_room = true;
  for (std::string_view block = bytes.next(); has_room && !block.empty(); block = bytes.next()) {
    has_room = write_all_but_zeros(copy.descriptor.get(), copy.size, block);
    copy.size += block.size();
  }
  if (!has_room || ftruncate(copy.descriptor.get(), static_cast<off_t>(copy.size)) != 0)
    throw Error("cannot be unpacked in {}: {}. Set TMPDIR to a folder with more room", folder,
                error_text(errno));
  return copy;
}

}  // namespace mpiwhy
