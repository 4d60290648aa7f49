#include "base/channel.h"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/file.h"
#include "base/text.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxHeader = 64;
constexpr std::uint64_t kMaxPayload = 1U << 30U;
constexpr int kCancelCheckMilliseconds = 50;

}  // namespace

bool Channel::send(std::string_view verb, std::string_view payload) const {
  return send_all(socket_, fmt::format("{} {}\n{}", verb, payload.size(), payload));
}

std::optional<Message> Channel::receive() {
  std::size_t end = 0;
  while ((end = pending_.find('\n')) == std::string::npos) {
    if (pending_.size() > kMaxHeader || !receive_more()) return std::nullopt;
  }
  const std::string header = pending_.substr(0, end);
  const auto words = split(header, " ");
  const auto length = words.size() == 2 ? parse_number(words[1]) : std::nullopt;
  if (!length || *length > kMaxPayload) return std::nullopt;
  while (pending_.size() < end + 1 + *length) {
    if (!receive_more()) return std::nullopt;
  }
  Message message{std::string(words[0]), pending_.substr(end + 1, *length)};
  pending_.erase(0, end + 1 + *length);
  return message;
}

bool Channel::has_message_within(std::chrono::milliseconds time) const {
  pollfd wait{socket_, POLLIN, 0};
  return !pending_.empty() || poll(&wait, 1, static_cast<int>(time.count())) != 0;
}

bool Channel::receive_more() {
  while (!(cancelled_ && cancelled_())) {
    pollfd wait{socket_, POLLIN, 0};
    const int ready = poll(&wait, 1, cancelled_ ? kCancelCheckMilliseconds : -1);
    if (ready == 0 || (ready < 0 && errno == EINTR)) continue;
    std::array<char, 65536> block;
    const ssize_t count = read(socket_, block.data(), block.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    pending_.append(block.data(), count);
    return true;
  }
  return false;
}

}  // namespace mpiwhy
