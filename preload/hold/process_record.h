// What a process under `mpiwhy run` keeps in memory that it shares with its monitor, so that the
// monitor has it even after a SIGKILL.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

namespace mpiwhy::preload {

// The memfd's name, by which the engine tells this mapping from those of a transport.
inline constexpr std::string_view kRecordName = "mpiwhy-record";

struct ProcessRecord {
  std::array<char, 32> program;
  std::uint8_t links_mpi;
  std::uint8_t has_exited;  // through exit() or _exit()
  std::uint8_t was_in_mpi;
  std::uint8_t was_after_mpi;
  std::int32_t status;

  // The latest fault for which a signal handler was entered.
  struct Fault {
    std::uint64_t count;
    std::int32_t signal;
    std::int32_t tid;
    std::uint64_t frame;  // the handler runs below this address
  } fault;

  // A launcher's ring of the pids that it has sent SIGKILL while they were alive.
  std::atomic<std::uint32_t> kill_count;
  std::array<std::int32_t, 1024> killed;

  // What stdout had not yet flushed when the process was held.
  std::uint64_t unflushed_size;
  std::array<char, 4096> unflushed;

  // A ring with the end of standard output and standard error. Positions count all bytes written.
  std::uint64_t end_of_stdout;
  std::atomic<std::uint64_t> end;
  std::array<char, 1U << 16U> output;
};

}  // namespace mpiwhy::preload
