#include "model/snapshot.h"

#include <csignal>
#include <map>

#include "base/containers.h"

namespace mpiwhy {
namespace {

// The C++ library's headers are compiled into the program, but are not its code.
bool is_standard_library(const Frame& frame) {
  if (frame.file)
    return frame.file->find("/include/c++/") != std::string::npos ||
           frame.file->ends_with("gthr-default.h");
  return frame.function &&
         (frame.function->starts_with("std::") || frame.function->starts_with("__gthread"));
}

const Frame* first_program_frame(const Snapshot& process, std::span<const Frame> frames) {
  const Frame* frame = find_first(frames, [&](const Frame& each) {
    return !is_standard_library(each) && each.module != "[vdso]" &&
           process.first_own_frame({&each, 1}) != nullptr;
  });
  if (frame != nullptr && frame->is_python) return own_python_frame(frames);
  return frame != nullptr ? frame : process.first_own_frame(frames);
}

}  // namespace

const Thread* Snapshot::crashed_thread() const {
  if (!crash) return nullptr;
  return find_first(threads, [&](const Thread& each) { return each.tid == crash->tid; });
}

const Thread* Snapshot::ending_thread() const {
  if (crash || !exit) return crashed_thread();
  return find_first(threads, [&](const Thread& each) { return each.tid == exit->tid; });
}

bool Snapshot::has_died() const {
  if (crash || !exit) return crash.has_value();
  return exit->kind != Exit::Kind::kSignal || (sent_signal && sent_signal->signal != SIGTERM);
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

const Module* Snapshot::mpi_library() const {
  const Module* user =
      find_first(modules, [](const Module& each) { return each.mpi_use.has_value(); });
  if (user != nullptr) return &modules[user->mpi_use->served_by];
  return find_first(modules, [](const Module& each) { return each.is_mpi(); });
}

const Frame* Snapshot::first_own_frame(std::span<const Frame> frames) const {
  return find_first(frames, [&](const Frame& frame) {
    if (frame.is_python) return true;
    const Module* module = module_of(frame);
    return module != nullptr && !module->is_python &&
           (module->is_program || !(module->is_system_runtime() || module->is_open_mp()));
  });
}

const Frame* Snapshot::responsible_frame() const {
  std::span<const Frame> frames = crash_frames();
  if (frames.empty()) return nullptr;
  const auto& call = crash->allocator_call;
  const auto& mpi = crashed_thread()->mpi;
  std::size_t depth = call && call->caller_frame ? call->caller_frame->depth : 0;
  if (mpi && !mpi->is_in_callback) depth = std::max(depth, mpi->caller_depth);
  while (frames.size() > 1 && frames.front().depth < depth) frames = frames.subspan(1);
  return first_program_frame(*this, frames);
}

const Frame* Snapshot::place_of(const Thread& thread) const {
  if (thread.mpi || (thread.wait && thread.wait->is_in_runtime())) {
    const std::size_t depth = thread.mpi ? thread.mpi->caller_depth : thread.wait->caller_depth;
    const Frame* caller =
        find_first(thread.frames, [&](const Frame& each) { return each.depth >= depth; });
    if (caller == nullptr) return thread.mpi ? nullptr : &thread.frames.back();
    const Frame* own = first_program_frame(*this, {caller, &thread.frames.back() + 1});
    return own != nullptr && own->is_python ? own : caller;
  }
  const Frame* own = first_program_frame(*this, thread.frames);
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
