#include "model/snapshot.h"

#include <map>

#include "base/containers.h"

namespace mpiwhy {

const Thread* Snapshot::crashed_thread() const {
  if (!crash) return nullptr;
  return find_first(threads, [&](const Thread& each) { return each.tid == crash->tid; });
}

std::span<const Frame> Snapshot::crash_frames() const {
  const Thread* thread = crashed_thread();
  if (thread == nullptr) return {};
  std::span<const Frame> frames = thread->frames;
  while (!frames.empty() && frames.front().depth < crash->frame.depth) frames = frames.subspan(1);
  return frames;
}

const Module* Snapshot::module_of(const Frame& frame) const {
  return find_first(modules, [&](const Module& each) { return each.path == frame.module; });
}

const Frame* Snapshot::first_own_frame(std::span<const Frame> frames) const {
  return find_first(frames, [&](const Frame& frame) {
    const Module* module = module_of(frame);
    return module != nullptr && (module->is_program || !module->is_system_runtime());
  });
}

const Frame* Snapshot::place_of(const Thread& thread) const {
  if (thread.mpi) {
    return find_first(thread.frames,
                      [&](const Frame& each) { return each.depth >= thread.mpi->caller_depth; });
  }
  const Frame* own = find_first(thread.frames, [&](const Frame& each) {
    // The C++ library's headers are compiled into the program, but are not its code.
    const bool is_standard = each.function && (each.function->starts_with("std::") ||
                                               each.function->starts_with("__gthread"));
    return !is_standard && each.module != "[vdso]" && first_own_frame({&each, 1}) != nullptr;
  });
  return own != nullptr || thread.frames.empty() ? own : &thread.frames.front();
}

void Snapshot::compare_with(const Snapshot& later) {
  ++samples;
  if (later.run_state != run_state) run_state = RunState::kFree;
  std::map<int, const Thread*> then;
  for (const Thread& thread : later.threads) then[thread.tid] = &thread;
  for (Thread& thread : threads) {
    const Thread* same = then[thread.tid];
    thread.moved =
        thread.moved || same == nullptr || same->moved || same->fingerprint != thread.fingerprint;
  }
}

}  // namespace mpiwhy
