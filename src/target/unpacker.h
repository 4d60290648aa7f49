// The content of a file or a pipe, block by block, whether or not it is compressed.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"

struct archive;

namespace mpiwhy {

class Unpacker {
 public:
  static constexpr std::size_t kBlockSize = 256 * 1024;

  // It reads on from where the descriptor stands. Throws if it cannot begin.
  explicit Unpacker(int descriptor);
  Unpacker(const Unpacker&) = delete;
  Unpacker& operator=(const Unpacker&) = delete;

  int descriptor() const { return descriptor_; }

  // Blocks are whole until the last, however the bytes arrive. After that they are empty.
  std::string_view next();
  // What next() will give.
  std::string_view peek();

  // Why the end is missing, if it is.
  const std::optional<std::string>& problem() const { return problem_; }

 private:
  std::string last_error() const;

  int descriptor_;
  std::string input_ = std::string(kBlockSize, '\0');
  std::string block_ = std::string(kBlockSize, '\0');
  std::optional<std::string_view> peeked_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
  bool at_end_ = false;
  std::optional<std::string> problem_;
};

// For a core, which is read out of order. The copy has no name, and holes where the content has
// zeros. Throws if there is no room for it.
RegularFile unpack_to_file(Unpacker& bytes);

}  // namespace mpiwhy
