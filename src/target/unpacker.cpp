#include "target/unpacker.h"

#include <archive.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "base/file.h"

namespace mpiwhy {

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

}  // namespace mpiwhy
