// Owned file descriptors, and whole reads and writes on them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/bytes.h"

namespace mpiwhy {

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

struct RegularFile {
  Descriptor descriptor;
  std::uint64_t size = 0;
  std::int64_t modified = 0;  // seconds since the epoch
};

// Throws for anything but a readable regular file. A named pipe or a device is never opened.
RegularFile open_regular_file(const std::string& path);

// Returns the number of bytes read, which is short only at the end of the file or on an error.
std::size_t read_at(int descriptor, std::uint64_t offset, Buffer buffer);

// For small files whose size is not known beforehand, such as those in /proc.
std::optional<std::string> read_whole_file(const std::string& path);

// All that is left of a file or a pipe.
std::optional<std::string> read_to_end(int descriptor);

// Returns false, with errno set, if it could not.
bool write_all(int descriptor, std::string_view content);

// A terminal, a pipe or the like, which is written to and not replaced.
bool is_special_file(const std::string& path);

// The file has its old content or all of the new, whatever happens. Throws if it cannot be written.
void replace_file(const std::string& path, std::string_view content);

// The entries of a folder whose names are numbers, as in /proc, sorted.
std::vector<int> numbered_entries(const std::string& folder);

// As a shell would find it. `folders` is the PATH to use, if not ours.
std::optional<std::string> find_program(const std::string& name,
                                        std::optional<std::string> folders = {});

// Writes to a socket. A peer that has gone gives false, never SIGPIPE.
bool send_all(int socket, Bytes bytes);

// The file at this path relative to the installation prefix of the running program.
std::string installed_path(const std::string& relative);

std::string error_text(int error_number);

}  // namespace mpiwhy
