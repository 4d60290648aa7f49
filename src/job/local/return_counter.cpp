#include "job/local/return_counter.h"

#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace mpiwhy {

Known<ReturnCounter> ReturnCounter::start(int tid, Address address) {
  perf_event_attr attributes{};
  attributes.type = PERF_TYPE_BREAKPOINT;
  attributes.size = sizeof attributes;
  attributes.bp_type = HW_BREAKPOINT_X;
  attributes.bp_addr = address.value();
  attributes.bp_len = sizeof(long);
  attributes.sample_period = 1;
  attributes.disabled = 1;
  attributes.exclude_kernel = 1;
  attributes.exclude_hv = 1;
  Descriptor event(static_cast<int>(
      syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC)));
  // Each hit costs the thread a debug exception, so the first one switches it off.
  if (event && ioctl(event.get(), PERF_EVENT_IOC_REFRESH, 1) == 0)
    return ReturnCounter(std::move(event));
  if (errno == EACCES || errno == EPERM)
    return Unknown{"perf_event_open is not allowed (see kernel.perf_event_paranoid)"};
  if (errno == ENOSPC) return Unknown{"its debug registers are all in use"};
  return Unknown{fmt::format("perf_event_open failed ({})", error_text(errno))};
}

bool ReturnCounter::has_fired() const {
  std::uint64_t hits = 0;
  return read(event_.get(), &hits, sizeof hits) != sizeof hits || hits != 0;
}

}  // namespace mpiwhy
