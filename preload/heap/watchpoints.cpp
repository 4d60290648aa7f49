#include "preload/heap/watchpoints.h"

#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstddef>

#include "preload/common/guards.h"
#include "preload/heap/block_map.h"
#include "preload/heap/stacks.h"

namespace mpiwhy::heap {
namespace {

constexpr Word kMaxUnaskedMoves = 20'000;  // Each interrupts all threads.
constexpr Word kHeadStart = 3;             // in later blocks

struct Watchpoint {
  int event = -1;
  Word address = 0;  // 0 while it is off
  Word block = 0;
  Word age = 0;  // the lowest is taken first
};

constinit std::array<Watchpoint, 4> watchpoints;
constinit Word watch_lock = 0;
constinit Word moves = 0;
constinit bool has_tried_watching = false;
constinit struct sigaction programs_action {};

// It needs Linux 5.13, which sends the thread a SIGTRAP right after its write.
perf_event_attr watch_attributes(Word address) {
  perf_event_attr attributes{};
  attributes.type = PERF_TYPE_BREAKPOINT;
  attributes.size = sizeof attributes;
  attributes.bp_type = HW_BREAKPOINT_W;
  attributes.bp_addr = address != 0 ? address : address_of(&has_tried_watching);
  attributes.bp_len = 1;
  attributes.sample_period = 1;
  attributes.disabled = address == 0 ? 1 : 0;
  attributes.exclude_kernel = attributes.exclude_hv = 1;
  attributes.inherit = 1;
  // Older headers lack inherit_thread, remove_on_exec and sigtrap: bits 35 to 37 of the flags.
  constexpr std::size_t kFifthByteOfFlags =
      offsetof(perf_event_attr, read_format) + sizeof(Word) + 4;
  reinterpret_cast<unsigned char*>(&attributes)[kFifthByteOfFlags] |= 0b111000U;
  return attributes;
}

// A masked vector store may set it off and write nothing there.
void on_watchpoint(int /*signal*/, siginfo_t* info, void* /*context*/) {
  constexpr int kTrapPerf = 6;
  if (info->si_code != kTrapPerf) {
    sigaction(SIGTRAP, &programs_action, nullptr);
    std::raise(SIGTRAP);
    return;
  }
  const Word address = address_of(info->si_addr);
  const Block block = block_map().around(address);
  if (!block.is_live() || (address != block.end() && address != block.start - 1)) return;
  const bool is_after = address == block.end();
  const Word zone = is_after ? address : block.start - kFrontZone;
  for (Word at = 0; at < (is_after ? block.back_zone() : kFrontZone); ++at) {
    if (pointer_to<std::uint8_t>(zone)[at] != static_cast<std::uint8_t>(kRedZoneWord >> at % 8 * 8))
      stop({Misuse::kWatched, 0, block, address});
  }
}

// Fortran's runtime sets a handler of its own, before or after the first block.
void take_over_trap() {
  struct sigaction action {};
  if (sigaction(SIGTRAP, nullptr, &action) != 0 || action.sa_sigaction == on_watchpoint) return;
  programs_action = action;
  action.sa_sigaction = on_watchpoint;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  sigaction(SIGTRAP, &action, nullptr);
}

void open_watchpoints() {
  has_tried_watching = true;
  for (Watchpoint& each : watchpoints) {
    perf_event_attr attributes = watch_attributes(0);
    each.event = static_cast<int>(
        syscall(SYS_perf_event_open, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC));
    if (each.event >= 0) records.has_watchpoints = 1;
  }
  // A child's descriptors would move its parent's watchpoints.
  pthread_atfork(nullptr, nullptr, [] { watch_lock = 1; });
}

void move_watchpoint(Watchpoint& watchpoint, Word address, Word block, Word age) {
  perf_event_attr attributes = watch_attributes(address);
  ioctl(watchpoint.event, PERF_EVENT_IOC_MODIFY_ATTRIBUTES, &attributes);
  watchpoint = {watchpoint.event, address, block, age};
}

void watch_byte(Word address, const Block& block, Word age) {
  Watchpoint& oldest = *std::min_element(watchpoints.begin(), watchpoints.end(),
                                         [](auto& a, auto& b) { return a.age < b.age; });
  if (oldest.age <= age) move_watchpoint(oldest, address, block.start, age);
}

}  // namespace

void watch_edges(const Block& block) {
  const bool is_asked = records.watched_size != 0;
  const bool is_wanted = is_asked ? block.size() == records.watched_size
                                  : owner_of_site(block.entry.site) == Owner::kProgram &&
                                        load(moves) < kMaxUnaskedMoves;
  if (!host::kWatchpointsComeAfterWrite || !is_wanted || !replace(watch_lock, 0, 1)) return;
  const recorder::KeepErrno keep;
  if (!has_tried_watching) open_watchpoints();
  if (records.has_watchpoints != 0) {
    take_over_trap();
    // Overruns are far more common than writes before a block, so those give way to them.
    const Word now = add(moves, 1) + 1;
    if (block.back_zone() != 0) watch_byte(block.end(), block, now + kHeadStart);
    watch_byte(block.start - 1, block, is_asked ? now + kHeadStart : now);
  }
  store(watch_lock, 0);
}

void stop_watching(const Block& block) {
  for (Watchpoint& each : watchpoints) {
    if (load(each.block) != block.start || !replace(watch_lock, 0, 1)) continue;
    move_watchpoint(each, 0, 0, 0);
    store(watch_lock, 0);
  }
}

}  // namespace mpiwhy::heap
