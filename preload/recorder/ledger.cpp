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
  return const_cast<Context*>(find_context(records, handle));
}

GreenContext* find_green(CudaRecords& records, std::uint64_t green_handle) {
  for (GreenContext& green : std::span(records.greens).first(records.green_count)) {
    if (green.is_live != 0 && green.green_handle == green_handle) return &green;
  }
  return nullptr;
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

// A green context does not tell the handle of the primary context that it retains.
std::uint64_t handle_of(const Event& event) {
  return event.function.effect == Effect::kCreateGreen ? 0 : event.outputs[0];
}

void create(CudaRecords& records, const Event& event, bool primary) {
  Context* context = free_entry(records);
  if (context == nullptr) {
    ++records.lost_contexts;
    return;
  }
  *context = {handle_of(event),
              device_of(event.function, event.arguments),
              State::kLive,
              primary,
              false,
              stamped(records, event)};
}

void end(CudaRecords& records, const Thread& thread, const Event& event, Context* context) {
  if (context == nullptr) return;
  context->was_used = context->was_used || find_handle(records, current_context(thread)) == context;
  context->ended = stamped(records, event);
  context->state = State::kEnded;
  const auto blocks = std::span(records.allocations).first(records.allocation_count);
  const auto is_its_own = [&](const Allocation& each) {
    return each.context == context - records.contexts.data();
  };
  for (Allocation& block : blocks) {
    if (is_its_own(block) && block.location.outlives_context()) block.context = kNoContext;
  }
  records.allocation_count =
      std::remove_if(blocks.begin(), blocks.end(), is_its_own) - blocks.begin();
}

// The count outlives a reset, as it does in the driver.
void change_primary(CudaRecords& records, const Thread& thread, const Event& event, Effect effect,
                    int device) {
  if (static_cast<std::size_t>(device) >= records.devices.size()) {
    ++records.lost_contexts;
    return;
  }
  std::int32_t& retains = records.devices[device].retains;
  Context* context = find_primary(records, device);
  if (effect == Effect::kRetain) {
    ++retains;
    if (context == nullptr) {
      create(records, event, true);
    } else if (context->handle == 0) {
      context->handle = handle_of(event);
    }
  } else if (effect == Effect::kReset) {
    end(records, thread, event, context);
  } else if (retains > 0) {
    --retains;
    if (retains == 0) end(records, thread, event, context);
  }
}

// An ended one stays as long as there is room, since a thread may still have it current.
void create_green(CudaRecords& records, const Thread& thread, const Event& event) {
  const int device = device_of(event.function, event.arguments);
  change_primary(records, thread, event, Effect::kRetain, device);
  auto& greens = records.greens;
  const GreenContext green{event.outputs[0], 0, device, 1};
  if (records.green_count < greens.size()) {
    greens[records.green_count] = green;
    ++records.green_count;
    return;
  }
  for (GreenContext& each : greens) {
    if (each.is_live != 0) continue;
    each = green;
    return;
  }
  ++records.lost_contexts;
}

void destroy_green(CudaRecords& records, const Thread& thread, const Event& event) {
  GreenContext* green = find_green(records, event.arguments[0]);
  if (green == nullptr) return;
  change_primary(records, thread, event, Effect::kRelease, green->device);
  green->is_live = 0;
}

Location location_of(const Event& event, const Context* current) {
  // The null stream, CU_STREAM_LEGACY and CU_STREAM_PER_THREAD are the current context's.
  constexpr std::uint64_t kLastDefaultStream = 2;
  const Effect effect = event.function.effect;
  if (effect == Effect::kMap || effect == Effect::kAllocateFromPool) return event.block.location;
  if (effect != Effect::kAllocateAsync) return {};
  if (event.block.location.kind != Location::Kind::kUnknown) return event.block.location;
  const bool is_on_current = current != nullptr && event.arguments[2] <= kLastDefaultStream;
  return {Location::Kind::kDevice,
          is_on_current ? static_cast<std::uint8_t>(current->device) : kNoDevice};
}

void allocate(CudaRecords& records, const Thread& thread, const Event& event) {
  const Effect effect = event.function.effect;
  Context* context = find_handle(records, current_context(thread));
  const Location location = location_of(event, context);
  if (location.kind == Location::Kind::kHost) context = nullptr;
  if (location.kind == Location::Kind::kDevice && location.device != kNoDevice &&
      (context == nullptr || context->device != location.device))
    context = find_primary(records, location.device);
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
      context != nullptr ? static_cast<std::uint16_t>(context - records.contexts.data())
                         : kNoContext,
      location, effect == Effect::kAllocateManaged || event.block.is_managed ? 1U : 0U};
  ++records.allocation_count;
}

// Forgets the blocks that start in the range. The latest are the likeliest to go.
void forget_allocations(CudaRecords& records, std::uint64_t address, std::uint64_t size) {
  std::uint64_t forgotten = 0;
  for (std::uint32_t index = records.allocation_count; index-- > 0 && forgotten < size;) {
    Allocation& block = records.allocations[index];
    if (block.address - address >= size) continue;
    forgotten += block.size;
    block = records.allocations[--records.allocation_count];
  }
}

bool needs_context(const Function& function, const Arguments& arguments) {
  return function.effect >= Effect::kAllocate &&
         (function.effect != Effect::kUseGiven || arguments[0] == 0);
}

void fail(CudaRecords& records, Thread& thread, const Event& event) {
  if (event.function.effect == Effect::kInit) records.failed_init = stamped(records, event);
  if (event.call.result == kInvalidContext && needs_context(event.function, event.arguments) &&
      thread.depth == 0) {
    records.without_context = stamped(records, event);
    thread.failed = records.without_context.order;
  }
}

}  // namespace

const Context* find_context(const CudaRecords& records, std::uint64_t handle) {
  if (handle == 0) return nullptr;
  for (const GreenContext& green : std::span(records.greens).first(records.green_count)) {
    if (green.is_live != 0 && green.handle == handle) return find_primary(records, green.device);
  }
  return find_live(records, [&](const Context& each) { return each.handle == handle; });
}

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
  if (function.effect == Effect::kFree) forget_allocations(records, arguments[0], 1);
  if (function.effect == Effect::kUnmap)
    forget_allocations(records, arguments[0], arguments[function.parameter]);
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
    case Effect::kReset:
      change_primary(records, thread, event, effect, device_of(event.function, event.arguments));
      break;
    case Effect::kCreateGreen: create_green(records, thread, event); break;
    case Effect::kDestroyGreen: destroy_green(records, thread, event); break;
    case Effect::kConvertGreen:
      if (GreenContext* green = find_green(records, event.arguments[1]))
        green->handle = event.outputs[0];
      break;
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
           (result == kInvalidContext && needs_context(function, arguments));
  const auto device = static_cast<std::size_t>(device_of(function, arguments));
  switch (function.effect) {
    case Effect::kInit: return records.initialized.order == 0;
    case Effect::kCreateGreen:
    case Effect::kRetain: return find_primary(records, static_cast<int>(device)) == nullptr;
    case Effect::kRelease:
      return device < records.devices.size() && records.devices[device].retains <= 1;
    case Effect::kCreate:
    case Effect::kReset:
    case Effect::kDestroyGreen:
    case Effect::kDestroy: return true;
    default: return false;
  }
}

// Exit handlers give things back in a child too, and that fails harmlessly.
bool is_misuse_after_fork(const CudaRecords& records, const Function& function) {
  const Effect effect = function.effect;
  return records.is_fork_of_initialized && !function.is_mpi() && effect != Effect::kLookUp &&
         effect != Effect::kRelease && !function.frees() && effect != Effect::kDestroy &&
         effect != Effect::kDestroyGreen;
}

void after_fork(CudaRecords& records) {
  records.is_fork_of_initialized = records.initialized.order != 0;
  for (Context& context : records.contexts) {
    if (context.state == State::kUnused) break;
    context.state = State::kInherited;
  }
  records.green_count = 0;
  records.thread_count = 0;
  records.without_context.order = 0;
}

}  // namespace mpiwhy::records
