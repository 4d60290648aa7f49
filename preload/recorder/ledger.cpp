#include "preload/recorder/ledger.h"

#include <span>

namespace mpiwhy::records {
namespace {

using State = Context::State;

int device_of(const Function& function, const Arguments& arguments) {
  return static_cast<int>(arguments[function.parameter]);
}

// Of several, the oldest: the driver may reuse a handle before its end is recorded.
template <typename Records, typename Test>
auto* find_live(Records& records, Test test) {
  decltype(&records.contexts[0]) found = nullptr;
  for (auto& context : records.contexts) {
    if (context.state == State::kUnused) break;
    if (context.state == State::kLive && test(context) &&
        (found == nullptr || context.created.order < found->created.order))
      found = &context;
  }
  return found;
}

template <typename Records>
auto* find_primary(Records& records, int device) {
  return find_live(records,
                   [&](const Context& each) { return each.primary && each.device == device; });
}

Context* find_handle(CudaRecords& records, std::uint64_t handle) {
  return find_live(records, [&](const Context& each) { return each.handle == handle; });
}

// A live context never gives way. Of the others, the one that ended first does.
Context* free_entry(CudaRecords& records) {
  Context* oldest = nullptr;
  for (Context& context : records.contexts) {
    if (context.state == State::kUnused) return &context;
    if (context.state != State::kLive &&
        (oldest == nullptr || context.ended.order < oldest->ended.order))
      oldest = &context;
  }
  return oldest;
}

void create(CudaRecords& records, const Event& event, bool primary) {
  Context* context = free_entry(records);
  if (context == nullptr) {
    ++records.lost_contexts;
    return;
  }
  *context = {event.outputs[0],
              device_of(event.function, event.arguments),
              State::kLive,
              primary,
              false,
              stamped(records, event)};
}

void end(CudaRecords& records, const Thread& thread, const Event& event, Context* context) {
  if (context == nullptr) return;
  context->was_used = context->was_used || current_context(thread) == context->handle;
  context->ended = stamped(records, event);
  context->state = State::kEnded;
  const auto blocks = std::span(records.allocations).first(records.allocation_count);
  const auto is_its_own = [&](const Allocation& each) {
    return each.context == context - records.contexts.data();
  };
  records.allocation_count =
      std::remove_if(blocks.begin(), blocks.end(), is_its_own) - blocks.begin();
}

// The count outlives a reset, as it does in the driver.
void change_primary(CudaRecords& records, const Thread& thread, const Event& event) {
  const int device = device_of(event.function, event.arguments);
  if (static_cast<std::size_t>(device) >= records.devices.size()) {
    ++records.lost_contexts;
    return;
  }
  std::int32_t& retains = records.devices[device].retains;
  Context* context = find_primary(records, device);
  if (event.function.effect == Effect::kRetain) {
    ++retains;
    if (context == nullptr) create(records, event, true);
  } else if (event.function.effect == Effect::kReset) {
    end(records, thread, event, context);
  } else if (retains > 0) {
    --retains;
    if (retains == 0) end(records, thread, event, context);
  }
}

void allocate(CudaRecords& records, const Thread& thread, const Event& event) {
  const Effect effect = event.function.effect;
  Context* context = find_handle(records, current_context(thread));
  if (context != nullptr) context->was_used = true;
  ++records.allocations_seen;
  if (records.allocation_count == records.allocations.size()) {
    ++records.lost_allocations;
    return;
  }
  const std::uint64_t count = event.arguments[event.function.parameter];
  records.allocations[records.allocation_count] = {
      effect == Effect::kMap ? event.arguments[0] : event.outputs[0],
      effect == Effect::kAllocateRows ? count * event.outputs[1] : count,
      context != nullptr ? static_cast<std::uint32_t>(context - records.contexts.data())
                         : UINT32_MAX,
      effect == Effect::kAllocateManaged ? 1U : 0U};
  ++records.allocation_count;
}

void forget_allocation(CudaRecords& records, std::uint64_t address) {
  for (std::uint32_t index = records.allocation_count; index-- > 0;) {
    if (records.allocations[index].address != address) continue;
    records.allocations[index] = records.allocations[--records.allocation_count];
    return;
  }
}

bool needs_context(const Function& function) { return function.effect >= Effect::kAllocate; }

void fail(CudaRecords& records, Thread& thread, const Event& event) {
  if (event.function.effect == Effect::kInit) records.failed_init = stamped(records, event);
  if (event.call.result == kInvalidContext && needs_context(event.function) && thread.depth == 0) {
    records.without_context = stamped(records, event);
    thread.failed = records.without_context.order;
  }
}

}  // namespace

Call stamped(CudaRecords& records, const Event& event) {
  Call call = event.call;
  call.order = ++records.calls;
  call.phase = records.phase;
  set_text(call.function, event.function.name);
  return call;
}

void enter(CudaRecords& records, const Function& function, const Arguments& arguments) {
  if (function.is_mpi()) ++records.mpi_depth;
  if (function.effect == Effect::kMpiInit && records.phase != MpiPhase::kRunning)
    records.phase = MpiPhase::kInInit;
  if (function.effect == Effect::kMpiFinalize) records.phase = MpiPhase::kInFinalize;
  if (function.effect == Effect::kFree) forget_allocation(records, arguments[0]);
}

void leave(CudaRecords& records, Thread& thread, Event event) {
  const Effect effect = event.function.effect;
  if (event.function.is_mpi() && --records.mpi_depth == 0)
    records.phase = effect == Effect::kMpiInit ? MpiPhase::kRunning : MpiPhase::kAfter;
  if (event.call.result != 0) return fail(records, thread, event);
  if (event.function.binds()) return bind(thread, effect, event.arguments[0]);
  if (event.function.allocates() || effect == Effect::kMap) return allocate(records, thread, event);
  switch (effect) {
    case Effect::kInit:
      if (records.initialized.order == 0) records.initialized = stamped(records, event);
      break;
    case Effect::kRetain:
    case Effect::kRelease:
    case Effect::kReset: change_primary(records, thread, event); break;
    case Effect::kCreate:
      create(records, event, false);
      bind(thread, Effect::kPush, event.outputs[0]);
      break;
    case Effect::kDestroy:
      end(records, thread, event, find_handle(records, event.arguments[0]));
      if (current_context(thread) == event.arguments[0]) bind(thread, Effect::kPop, 0);
      break;
    default: break;
  }
}

bool keeps_stack(const CudaRecords& records, const Function& function, const Arguments& arguments,
                 int result) {
  if (result != 0)
    return function.effect == Effect::kInit ||
           (result == kInvalidContext && needs_context(function));
  const auto device = static_cast<std::size_t>(device_of(function, arguments));
  switch (function.effect) {
    case Effect::kInit: return records.initialized.order == 0;
    case Effect::kRetain: return find_primary(records, static_cast<int>(device)) == nullptr;
    case Effect::kRelease:
      return device < records.devices.size() && records.devices[device].retains <= 1;
    case Effect::kCreate:
    case Effect::kReset:
    case Effect::kDestroy: return true;
    default: return false;
  }
}

// Exit handlers give things back in a child too, and that fails harmlessly.
bool is_misuse_after_fork(const CudaRecords& records, const Function& function) {
  const Effect effect = function.effect;
  return records.is_fork_of_initialized && !function.is_mpi() && effect != Effect::kLookUp &&
         effect != Effect::kRelease && effect != Effect::kFree && effect != Effect::kDestroy;
}

void after_fork(CudaRecords& records) {
  records.is_fork_of_initialized = records.initialized.order != 0;
  for (Context& context : records.contexts) {
    if (context.state == State::kUnused) break;
    context.state = State::kInherited;
  }
  records.thread_count = 0;
  records.without_context.order = 0;
}

}  // namespace mpiwhy::records
