#include "job/local/tcp_connections.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <string>

#include "base/file.h"

namespace mpiwhy {
namespace {

// Offsets in struct tcp_info since Linux 4.1. The C library's header lacks these fields.
constexpr std::size_t kBytesAcknowledged = 120;
constexpr std::size_t kBytesReceived = 128;
constexpr std::size_t kMaxReplyBytes = 1U << 16U;

bool add_connection(Bytes message, TcpConnections& connections) {
  const auto socket = load<inet_diag_msg>(message);
  if (!socket) return false;
  std::size_t at = NLMSG_ALIGN(sizeof *socket);
  while (const auto attribute = load<rtattr>(message, at)) {
    if (attribute->rta_len < sizeof(rtattr)) break;
    const Bytes info = slice(message, at + sizeof(rtattr), attribute->rta_len - sizeof(rtattr));
    at += RTA_ALIGN(attribute->rta_len);
    if (attribute->rta_type != INET_DIAG_INFO) continue;
    const auto sent = load<std::uint64_t>(info, kBytesAcknowledged);
    const auto received = load<std::uint64_t>(info, kBytesReceived);
    if (!sent || !received) break;
    connections[socket->idiag_inode] = {ntohs(socket->id.idiag_sport),
                                        ntohs(socket->id.idiag_dport), *sent + *received,
                                        socket->idiag_wqueue != 0};
    return true;
  }
  return false;
}

bool add_family(std::uint8_t family, TcpConnections& connections) {
  const Descriptor kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{};
  request.header = {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP};
  request.body = {family, IPPROTO_TCP, 1U << (INET_DIAG_INFO - 1U), 0, 1U << TCP_ESTABLISHED};
  if (!kernel || !send_all(kernel.get(), bytes_of(request))) return false;
  std::string room(kMaxReplyBytes, '\0');
  while (true) {
    const ssize_t size = recv(kernel.get(), room.data(), room.size(), 0);
    if (size <= 0) return false;
    const Bytes reply = slice(room, 0, size);
    std::size_t at = 0;
    while (const auto header = load<nlmsghdr>(reply, at)) {
      if (header->nlmsg_type == NLMSG_DONE) return load<int>(reply, at + NLMSG_HDRLEN) == 0;
      if (header->nlmsg_type == NLMSG_ERROR || header->nlmsg_len < NLMSG_HDRLEN ||
          !add_connection(slice(reply, at + NLMSG_HDRLEN, header->nlmsg_len - NLMSG_HDRLEN),
                          connections))
        return false;
      at += NLMSG_ALIGN(header->nlmsg_len);
    }
  }
}

}  // namespace

std::optional<TcpConnections> read_tcp_connections() {
  TcpConnections connections;
  if (!add_family(AF_INET, connections)) return std::nullopt;
  add_family(AF_INET6, connections);  // A kernel without IPv6 has no such connections.
  return connections;
}

}  // namespace mpiwhy
