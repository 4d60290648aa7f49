#include "target/unpacker.h"

#include <archive.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <ctime>

#include "base/address.h"
#include "base/error.h"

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

Unpacker::Unpacker(int descriptor)
    : descriptor_(descriptor), archive_(archive_read_new(), archive_read_free) {
  for (const auto support : {archive_read_support_filter_gzip, archive_read_support_filter_zstd,
                             archive_read_support_filter_lz4, archive_read_support_filter_xz,
                             archive_read_support_filter_bzip2, archive_read_support_format_raw,
                             archive_read_support_format_empty})
    support(archive_.get());
  const auto supply = [](archive* reader, void* context, const void** bytes) -> la_ssize_t {
    auto& self = *static_cast<Unpacker*>(context);
    *bytes = self.input_.data();
    ssize_t count = 0;
    do {
      count = read(self.descriptor_, self.input_.data(), self.input_.size());
    } while (count < 0 && errno == EINTR);
    if (count < 0) archive_set_error(reader, errno, "%s", error_text(errno).c_str());
    return count;
  };
  archive_entry* entry = nullptr;
  if (archive_read_open(archive_.get(), this, nullptr, supply, nullptr) != ARCHIVE_OK ||
      archive_read_next_header(archive_.get(), &entry) < ARCHIVE_WARN)
    throw Error("cannot be unpacked: {}", last_error());
  at_end_ = archive_format(archive_.get()) == ARCHIVE_FORMAT_EMPTY;
}

std::string_view Unpacker::next() {
  constexpr std::size_t kStep = 16384;  // What a failing call had unpacked is lost.
  if (peeked_) return *std::exchange(peeked_, std::nullopt);
  std::size_t size = 0;
  while (!at_end_ && size < block_.size()) {
    const la_ssize_t count = archive_read_data(archive_.get(), block_.data() + size,
                                               std::min(block_.size() - size, kStep));
    if (count < 0) problem_ = last_error();
    at_end_ = count <= 0;
    if (count > 0) size += count;
  }
  return {block_.data(), size};
}

std::string_view Unpacker::peek() { return peeked_.emplace(next()); }

std::string Unpacker::last_error() const {
  const char* text = archive_error_string(archive_.get());
  return text != nullptr ? text : "the data are damaged";
}

RegularFile unpack_to_file(Unpacker& bytes) {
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
