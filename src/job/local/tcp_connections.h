// How many bytes have passed through this machine's TCP connections, as the kernel tells any user.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

namespace mpiwhy {

struct TcpConnection {
  std::uint16_t local_port = 0;
  std::uint16_t remote_port = 0;
  std::uint64_t bytes = 0;  // both ways, whichever system call passed them
  bool has_unsent_bytes = false;
};

// By their sockets' inodes.
using TcpConnections = std::map<std::uint64_t, TcpConnection>;

// The connections in our network namespace. Nothing if the kernel does not count their bytes.
std::optional<TcpConnections> read_tcp_connections();

}  // namespace mpiwhy
