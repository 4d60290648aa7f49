#include "model/snapshot.h"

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

const Frame* Snapshot::responsible_frame() const {
  const auto frames = crash_frames();
  return find_first(frames, [&](const Frame& frame) {
    const Module* module = module_of(frame);
    return module != nullptr && (module->is_program || !module->is_system_runtime());
  });
}

}  // namespace mpiwhy
