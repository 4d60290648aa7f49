// The framing of the debugger protocol: "VERB LENGTH\n", then LENGTH bytes. See
// docs/development.md.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace mpiwhy {

struct Message {
  std::string verb;
  std::string payload;
};

class Channel {
 public:
  // The socket stays the caller's. While receive() waits it polls `cancelled`, if there is one.
  explicit Channel(int socket, std::function<bool()> cancelled = nullptr)
      : socket_(socket), cancelled_(std::move(cancelled)) {}

  bool send(std::string_view verb, std::string_view payload = {}) const;

  // Nothing when the peer has gone, when it sends nonsense, or on cancellation.
  std::optional<Message> receive();

  // Whether one begins to arrive in that time, or the peer goes.
  bool has_message_within(std::chrono::milliseconds time) const;

 private:
  bool receive_more();

  int socket_;
  std::function<bool()> cancelled_;
  std::string pending_;
};

}  // namespace mpiwhy
