// Sends and receives one descriptor on a Unix socket. It allocates nothing, and throws nothing.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace mpiwhy::preload {

inline bool send_with_descriptor(int link, const void* bytes, std::size_t size, int file) {
  iovec part{const_cast<void*>(bytes), size};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof file)> control{};
  const cmsghdr header{CMSG_LEN(sizeof file), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(control.data(), &header, sizeof header);
  std::memcpy(&control[CMSG_LEN(0)], &file, sizeof file);
  const msghdr message{.msg_iov = &part,
                       .msg_iovlen = 1,
                       .msg_control = control.data(),
                       .msg_controllen = control.size()};
  return sendmsg(link, &message, MSG_NOSIGNAL) >= 0;
}

// False if the bytes do not come whole. `file` becomes -1 if no descriptor comes with them.
inline bool receive_with_descriptor(int link, void* bytes, std::size_t size, int& file) {
  iovec part{bytes, size};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof file)> control{};
  msghdr message{.msg_iov = &part,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = CMSG_LEN(sizeof file)};
  ssize_t count = 0;
  while ((count = recvmsg(link, &message, MSG_WAITALL | MSG_CMSG_CLOEXEC)) < 0 && errno == EINTR) {
  }
  file = -1;
  if (count > 0 && message.msg_controllen >= CMSG_LEN(sizeof file))
    std::memcpy(&file, &control[CMSG_LEN(0)], sizeof file);
  return count == static_cast<ssize_t>(size);
}

inline bool send_descriptor(int link, int file) { return send_with_descriptor(link, "", 1, file); }

// -1 if none comes.
inline int receive_descriptor(int link) {
  char unused = 0;
  int file = -1;
  receive_with_descriptor(link, &unused, 1, file);
  return file;
}

}  // namespace mpiwhy::preload
