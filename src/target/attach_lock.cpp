#include "target/attach_lock.h"

#include <sys/file.h>

#include <cerrno>
#include <chrono>
#include <thread>

#include "base/error.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

constexpr std::chrono::seconds kMaxWait(3);
constexpr std::chrono::milliseconds kPause(2);

// The process of the mpiwhy that has stopped this thread.
std::optional<int> holder_of(int pid, int tid) {
  const int tracer = procfs::status_of(pid, tid).tracer;
  if (tracer == 0 || !is_mpiwhy(tracer)) return std::nullopt;
  return procfs::status_of(tracer).pid;
}

std::optional<int> holder_of_any_thread(int pid) {
  for (const int tid : procfs::list_threads(pid)) {
    if (const auto holder = holder_of(pid, tid)) return holder;
  }
  return std::nullopt;
}

}  // namespace

bool is_mpiwhy(int pid) {
  // A tracer that has gone already was no debugger either.
  const auto status = procfs::status(pid, pid);
  return !status || status->name == "mpiwhy";
}

// Only users who may trace the process can open that file, so nobody else can make us wait. The
// kernel gives the lock up if we are killed.
void wait_for_turn(int pid, int memory) {
  const auto wait_while = [](const auto& condition) {
    const auto deadline = std::chrono::steady_clock::now() + kMaxWait;
    while (condition() && std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(kPause);
    return std::chrono::steady_clock::now() < deadline;
  };
  const bool has_turn =
      wait_while([&] { return flock(memory, LOCK_EX | LOCK_NB) != 0 && errno == EAGAIN; });
  // An older release takes no lock, and an instance that has the lock may just be slow. Its stop
  // ends soon.
  std::optional<int> holder;
  wait_while([&] {
    return (holder = has_turn ? holder_of(pid, pid) : holder_of_any_thread(pid)).has_value();
  });
  if (holder)
    throw Error("is held by another mpiwhy, pid {}: let that one go on, or end it", *holder);
}

}  // namespace mpiwhy
