// What each call does to the records. The recorder runs this as calls happen, and the engine on
// those that a debugger has watched. Nothing here allocates, locks or calls the system.
#pragma once

#include <algorithm>

#include "preload/recorder/cuda_records.h"
#include "preload/recorder/functions.h"

namespace mpiwhy::records {

using Arguments = std::array<std::uint64_t, 6>;

// What the driver has said of a block from a pool or from cuMemMap. A debugger does not ask it.
struct BlockProperties {
  Location location = {Location::Kind::kUnknown, kNoDevice};
  bool is_managed = false;
};

// A call that has returned.
struct Event {
  const Function& function;
  Arguments arguments;
  std::array<std::uint64_t, 2> outputs;
  Call call;  // but for its order, its phase and its function
  BlockProperties block;
};

template <std::size_t Size>
void set_text(Text<Size>& field, std::string_view text) {
  field = {};
  std::copy_n(text.begin(), std::min(text.size(), Size), field.begin());
}

// 0 if there is none, and also if it lies deeper than the stack is kept.
inline std::uint64_t current_context(const Thread& thread) {
  return thread.depth - 1 < thread.stack.size() ? thread.stack[thread.depth - 1] : 0;
}

// The live context that has this handle. A green context's handle gives the primary context.
const Context* find_context(const CudaRecords& records, std::uint64_t handle);

// Updates the thread's own stack of contexts, so it needs no lock and evicts no other record.
inline void bind(Thread& thread, Effect effect, std::uint64_t context) {
  if (effect == Effect::kPop || context == 0) {
    if (thread.depth != 0) --thread.depth;
    return;
  }
  const std::uint32_t top =
      effect == Effect::kSet && thread.depth != 0 ? thread.depth - 1 : thread.depth;
  if (top < thread.stack.size()) thread.stack[top] = context;
  thread.depth = top + 1;
  thread.failed = 0;
}

// Before a call. Memory is forgotten here, since another thread may get it at once.
void enter(CudaRecords& records, const Function& function, const Arguments& arguments);

void leave(CudaRecords& records, Thread& thread, Event event);

// Whether leave() would keep the stack of such a call.
bool keeps_stack(const CudaRecords& records, const Function& function, const Arguments& arguments,
                 int result);

// Whether this is a child that cannot use CUDA, and the call is a use.
bool is_misuse_after_fork(const CudaRecords& records, const Function& function);

// In a child, which has none of its parent's contexts and threads.
void after_fork(CudaRecords& records);

// Gives the event's call its order, phase and function.
Call stamped(CudaRecords& records, const Event& event);

}  // namespace mpiwhy::records
