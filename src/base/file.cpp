#include "base/file.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include "base/error.h"

namespace mpiwhy {

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

RegularFile open_regular_file(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) throw Error("cannot be opened: {}", error_text(errno));
  if (!S_ISREG(status.st_mode)) throw Error("is not a regular file");
  Descriptor descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!descriptor) throw Error("cannot be opened: {}", error_text(errno));
  return {std::move(descriptor), static_cast<std::uint64_t>(status.st_size), status.st_mtime};
}

std::size_t read_at(int descriptor, std::uint64_t offset, Buffer buffer) {
  std::size_t done = 0;
  while (done < buffer.size()) {
    const ssize_t count = pread(descriptor, buffer.data() + done, buffer.size() - done,
                                static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) break;
    done += count;
  }
  return done;
}

std::optional<std::string> read_whole_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  std::string content;
  std::array<char, 16384> block;
  while (true) {
    const ssize_t count = read(file.get(), block.data(), block.size());
    if (count == 0) return content;
    if (count > 0) {
      content.append(block.data(), count);
    } else if (errno != EINTR) {
      return std::nullopt;
    }
  }
}

bool send_all(int socket, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t count = send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return false;
    bytes = bytes.subspan(count);
  }
  return true;
}

std::string installed_path(const std::string& relative) {
  std::error_code ignored;  // The caller then fails to open the path, and names it.
  const auto program = std::filesystem::read_symlink("/proc/self/exe", ignored);
  return program.parent_path().parent_path() / relative;
}

std::string error_text(int error_number) { return std::generic_category().message(error_number); }

}  // namespace mpiwhy
