#include "inspect/threads/inspect_threads.h"

#include <algorithm>

#include "inspect/cuda/gpu_calls.h"
#include "inspect/threads/fingerprint.h"
#include "inspect/threads/open_mp.h"
#include "inspect/threads/origin.h"
#include "inspect/threads/waits.h"

namespace mpiwhy {

ThreadInspection::ThreadInspection(Target& target, Code& code)
    : target_(target), code_(code), stacks_(target.state().threads.size()), sites_(stacks_.size()) {
  const std::vector<ThreadState>& threads = target.state().threads;
  std::vector<int> lacking;
  for (std::size_t index = 0; index < threads.size(); ++index) {
    unwind_thread(index);
    if (lacks_registers(index)) lacking.push_back(threads[index].tid);
  }
  if (!target.fetch_registers(lacking)) return;
  code.process().memory().forget();
  std::sort(lacking.begin(), lacking.end());
  for (std::size_t index = 0; index < threads.size(); ++index) {
    if (std::binary_search(lacking.begin(), lacking.end(), threads[index].tid))
      unwind_thread(index);
  }
}

void ThreadInspection::unwind_thread(std::size_t index) {
  stacks_[index] = unwind(code_, target_.state().threads[index].registers);
  sites_[index] = find_call_site(code_, stacks_[index].frames);
}

bool ThreadInspection::lacks_registers(std::size_t index) const {
  if (!sites_[index]) return stacks_[index].cut_because.has_value();
  const auto frames = sites_[index]->inner_frames();
  const Registers& registers = frames.back().registers;
  for (Register i = 0; i < code_.architecture().general_count(); ++i) {
    if (code_.architecture().is_callee_saved(i) && !registers[i]) return true;
  }
  return false;
}

void ThreadInspection::read(const Symbolizer& symbolizer, const PythonInspection& python,
                            Snapshot& snapshot) {
  const auto waits = find_waits(code_, stacks_);
  snapshot.threads.reserve(stacks_.size());
  for (std::size_t index = 0; index < stacks_.size(); ++index) {
    const ThreadState& state = target_.state().threads[index];
    const UnwoundStack& stack = stacks_[index];
    Thread& thread = snapshot.threads.emplace_back(
        Thread{state.tid, state.name, symbolizer.frames_of(stack), stack.cut_because});
    find_origin(code_, symbolizer, snapshot, stack, thread);
    if (thread.role == Thread::Role::kMpiHelper) sites_[index].reset();
    thread.wait = waits[index];
    if (thread.wait) python.recognize_gil(stack.frames, *thread.wait);
    // Only a lock with an owner says more than the call does.
    if (thread.role == Thread::Role::kProgram && !(thread.wait && thread.wait->owner)) {
      if (auto wait = find_gpu_wait(code_, snapshot, stack, thread)) thread.wait = std::move(wait);
    }
  }
  find_open_mp_waits(code_, stacks_, snapshot);
  for (std::size_t index = 0; index < stacks_.size(); ++index) {
    Thread& thread = snapshot.threads[index];
    thread.fingerprint = fingerprint(index, thread.wait);
    // A lock was read after the thread was, so its owner counts only if the thread slept on.
    const bool is_on_lock = thread.wait && thread.wait->kind != Wait::Kind::kSystemCall &&
                            !thread.wait->is_in_runtime();
    const bool has_got_gil =
        thread.wait && thread.wait->kind == Wait::Kind::kGil && thread.wait->owner == thread.tid;
    if (has_got_gil || (is_on_lock && target_.has_moved(thread.tid, {}))) {
      thread.wait->owner.reset();
      thread.wait->owner_exited = false;
      thread.moved = !sites_[index];
    }
  }
}

std::uint64_t ThreadInspection::fingerprint(std::size_t index, const Boxed<Wait>& wait) {
  std::span<const UnwoundFrame> frames = stacks_[index].frames;
  Fingerprint print;
  if (wait && wait->is_in_runtime()) {
    frames = frames.subspan(std::min(wait->caller_depth, frames.size()));
    if (!frames.empty()) print.add_registers(frames.front());
  }
  print.add_places(frames);
  if (wait) print.add(wait->address.value_or(Address()).value());
  if (wait && wait->owner) {
    print.add(*wait->owner);  // Its stack may hold variables that other threads write.
  } else {
    print.add_stack(code_.process().memory(), frames);
    if (!wait && !frames.empty()) print.add_registers(frames.front());
  }
  return print.value();
}

void ThreadInspection::check_calls_lasted(Snapshot& snapshot) {
  for (std::size_t index = 0; index < sites_.size(); ++index) {
    Thread& thread = snapshot.threads[index];
    if (!thread.mpi || sites_[index]->outer_frames().empty() || thread.mpi->polls) continue;
    const auto words =
        words_saved_for(code_.process().memory(), sites_[index]->outer_frames().front());
    if (words.empty() || !target_.has_moved(thread.tid, words)) continue;
    thread.moved = thread.progress.made_call = true;
    thread.mpi->transfers.clear();
    thread.mpi->outstanding.clear();
  }
}

}  // namespace mpiwhy
