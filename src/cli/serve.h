// `mpiwhy serve`: runs one command for the debugger at the other end of a socket.
// docs/development.md describes the conversation.
#pragma once

namespace mpiwhy {

// Returns whether the conversation reached its end.
bool serve(int socket);

}  // namespace mpiwhy
