#include "job/run/event_socket.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>

#include "inspect/rank_identity.h"
#include "preload/hold/descriptor_passing.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

using preload::Event;

constexpr std::size_t kMaxAtOnce = 512;

void send_library(int link, std::size_t index) {
  if (index >= preload::kServedLibraries.size()) return;
  const std::string path = installed_path(fmt::format("lib/{}", preload::kServedLibraries[index]));
  if (const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC)); file)
    preload::send_descriptor(link, file.get());
}

}  // namespace

Hold ProcessEvent::hold() const {
  Hold hold{{event.tid}, std::nullopt, event.error_number, event.was_caught != 0};
  for (std::size_t i = 0; i < event.registers.size(); ++i) {
    if (event.kind == Event::kSignal || host_architecture().survives_call(i) ||
        i == host_architecture().program_counter)
      hold.thread.registers[i] = event.registers[i];
  }
  hold.thread.thread_pointer = Address(event.thread_pointer);
  if (event.kind == Event::kSignal) {
    hold.thread.float_registers.assign(event.float_registers.begin(), event.float_registers.end());
    hold.thread.signal = SignalInfo{event.signal, event.code, event.detail};
    hold.exit = Exit{Exit::Kind::kSignal, std::nullopt, event.tid};
  } else if (event.kind == Event::kMpiError) {
    hold.exit = Exit{Exit::Kind::kStatus, std::nullopt, event.tid, true};
    hold.mpi_error_code = event.code;
  } else if (event.kind == Event::kAbort || event.kind == Event::kExit) {
    hold.exit = Exit{event.kind == Event::kAbort ? Exit::Kind::kAbort : Exit::Kind::kStatus,
                     event.code, event.tid, event.was_in_mpi != 0};
  }
  if (hold.exit) {
    hold.exit->was_after_mpi = event.was_after_mpi != 0;
    hold.exit->time = event.time;
  }
  return hold;
}

Descriptor open_event_socket(const std::string& run) {
  const preload::SocketName name(run, own_scheduler_node().value_or(""));
  Descriptor listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (bind(listener.get(), name.get(), name.size) != 0 || listen(listener.get(), SOMAXCONN) != 0)
    throw Error("cannot open a socket: {}", error_text(errno));
  return listener;
}

std::vector<ProcessEvent> accept_events(int listener) {
  std::vector<ProcessEvent> events;
  for (std::size_t taken = 0; taken < kMaxAtOnce; ++taken) {
    if (pollfd wait{listener, POLLIN, 0}; poll(&wait, 1, 0) != 1) break;
    Descriptor link(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
    ucred peer{};
    socklen_t size = sizeof peer;
    if (getsockopt(link.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != geteuid())
      continue;
    const timeval limit{2, 0};
    for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
      setsockopt(link.get(), SOL_SOCKET, option, &limit, sizeof limit);
    Event event;
    int file = -1;
    const bool is_whole = preload::receive_with_descriptor(link.get(), &event, sizeof event, file);
    const Descriptor record(file);
    if (!is_whole) continue;
    if (event.kind == Event::kNeedsLibrary) {
      send_library(link.get(), event.code);
      continue;
    }
    if (event.kind == Event::kRegister) send_all(link.get(), bytes_of(getpid()));
    if (event.is_of_parent != 0) peer.pid = procfs::status_of(peer.pid).parent;
    const bool waits = event.kind != Event::kRegister || event.starts_container != 0;
    events.push_back(
        {peer.pid, event, waits ? std::move(link) : Descriptor(), 0, map_record(record)});
  }
  return events;
}

}  // namespace mpiwhy
