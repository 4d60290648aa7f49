// The monitor's socket, at which the processes of a run greet it and wait to be read.
#pragma once

#include <vector>

#include "base/file.h"
#include "inspect/inspect.h"
#include "preload/hold/protocol.h"

namespace mpiwhy {

// Its process goes on when this is destroyed.
struct ProcessEvent {
  int pid = 0;
  preload::Event event;
  Descriptor link;
  int launcher = 0;  // as Members::launcher_of() gives it

  Hold hold() const;
};

// Throws if it cannot be had.
Descriptor open_event_socket(const std::string& run);

// All that wait there now. Other users' processes are turned away.
std::vector<ProcessEvent> accept_events(int listener);

}  // namespace mpiwhy
