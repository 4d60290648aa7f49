#include "inspect/threads/origin.h"

#include "base/containers.h"
#include "known/names.h"
#include "known/runtimes.h"
#include "process/argument_flow.h"

namespace mpiwhy {
namespace {

// The two outermost frames of a thread are clone and start_thread.
constexpr std::size_t kFramesBeforeRoutine = 2;

}  // namespace

void find_origin(Code& code, const Symbolizer& symbolizer, const Snapshot& process,
                 const UnwoundStack& stack, Thread& thread) {
  if (thread.tid == process.pid) {
    const Module* program =
        find_first(process.modules, [](const Module& each) { return each.is_program; });
    if (program != nullptr) thread.library = program->path;
    return;
  }
  // A thread in epoll_wait is never stopped, which may cut its stack short. Only UCX's helper
  // thread waits in this function.
  if (stack.cut_because && !thread.frames.empty() &&
      thread.frames.back().function == "ucs_event_set_wait") {
    thread.library = thread.frames.back().module;
    thread.role = Thread::Role::kMpiHelper;
  }
  if (stack.cut_because || stack.frames.size() <= kFramesBeforeRoutine) return;
  // A routine that ends in a tail call leaves no frame, but start_thread's call still leads to it.
  const auto routine = stack.deeper.empty()
                           ? called_address(code, *(stack.frames.end() - kFramesBeforeRoutine))
                           : std::nullopt;
  // Under `mpiwhy run` the call leads to our own library, which jumps on to the real routine.
  const LoadedModule* called = routine ? code.process().module_at(*routine) : nullptr;
  if (routine && (called == nullptr || !called->is_ours())) {
    thread.start = symbolizer.frames_at(*routine, *routine, 0).back();
  } else {
    const auto is_routine = [&](const Frame& each) {
      return each.depth + kFramesBeforeRoutine == thread.frames.back().depth && !each.inlined;
    };
    if (const Frame* frame = find_first(thread.frames, is_routine)) thread.start = *frame;
  }
  // libstdc++ starts every std::thread, but the work is someone else's.
  std::vector<Frame> inwards(thread.frames.rbegin(), thread.frames.rend());
  if (thread.start) inwards.insert(inwards.begin(), *thread.start);
  const Frame* own = process.first_own_frame(inwards);
  const Module* starter = process.module_of(inwards.front());
  // A thread that Python started belongs to Python, whichever library it is in now.
  const bool is_pythons = starter != nullptr && starter->is_python;
  thread.library = own != nullptr && !is_pythons ? own->module : inwards.front().module;
  // A worker may run any code next, whichever library it is in now.
  if (starter != nullptr && starter->is_open_mp()) return;
  const std::string library = thread.library.value_or("");
  if (is_library_of(Component::kMpi, library)) thread.role = Thread::Role::kMpiHelper;
  if (has_helper_threads(library)) thread.role = Thread::Role::kOtherHelper;
}

}  // namespace mpiwhy
