#include "inspect/allocator/unnamed_call.h"

#include "base/containers.h"
#include "inspect/allocator/allocator_code.h"
#include "process/value_trace.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMinSegmentSize = 1U << 16U;
constexpr std::uint64_t kMaxSegmentSize = 1U << 30U;

FoundCall call_at(Process& process, std::span<const UnwoundFrame> frames, std::size_t depth,
                  Definition definition) {
  FoundCall call{&unnamed_release(), definition, &unnamed_release(), definition};
  call.caller_frame = depth + 1;
  if (const LoadedModule* caller = process.module_at(frames[depth + 1].site()))
    call.caller = caller->index;
  return call;
}

// From `depth` on, the frames are in `module`.
std::optional<FoundCall> outermost_in_allocator(Code& code, const LoadedModule& module,
                                                const KnownAllocator& known,
                                                std::span<const UnwoundFrame> frames,
                                                std::size_t depth) {
  AllocatorCode allocator(code, module, known);
  std::optional<FoundCall> found;
  for (; depth + 1 < frames.size() && module.contains(frames[depth].site()); ++depth) {
    const auto running = code.function_at(frames[depth].site());
    if (!running) break;
    const auto callee = trace_called_address(code, frames, depth + 1);
    std::vector<Address> path;
    if (callee) path = code.jump_path(*callee, frames[depth].site());
    const bool is_traced = !path.empty();
    if (!is_traced) path = {running->start};
    const Address* entry = find_first(path, [&](Address each) { return allocator.has(each); });
    if (entry == nullptr) continue;
    found = call_at(code.process(), frames, depth, {module.index, *entry});
    found->on_stack = {frames, depth, *entry, {}};
    if (is_traced) found->on_stack.called = {path.front()};
    const auto is_function = [&](Address each) { return code.stub_at(each) == nullptr; };
    if (const Address* first = find_first(path, is_function); first != nullptr && first < entry) {
      found->caller = code.process().module_at(*first)->index;
      found->caller_left_no_frame = true;
    }
  }
  return found;
}

// Many allocators, such as mimalloc, find a block's header by rounding its address down. This finds
// the registers that round down to the value of another register, near the fault.
std::vector<Address> blocks_rounded_to(Address fault, const UnwoundFrame& frame) {
  std::vector<Address> values;
  for (Register name = 0; name < frame.architecture->general_count(); ++name)
    add_once(values, Address(frame.registers[name].value_or(0)));
  std::vector<Address> blocks;
  for (const Address value : values) {
    for (std::uint64_t size = kMinSegmentSize; size <= kMaxSegmentSize; size *= 2) {
      const Address header = value.align_down(size);
      if (!header.is_null() && contains(values, header) && fault - header < kMinSegmentSize &&
          fault < value.align_down(kPageSize))
        add_once(blocks, value);
    }
  }
  return blocks;
}

bool has_foreign_block(const Snapshot& process, const AllocatorCall& call) {
  const auto is_foreign = [&](const PointerOrigin& each) {
    return each.kind == PointerOrigin::Kind::kBlock && each.heap != call.heap;
  };
  const auto& pointer = call.pointer;
  if (!pointer) return find_first(call.origins, is_foreign) != nullptr;
  if (pointer->place != Pointer::Place::kHeap || !pointer->owner || pointer->owner == call.heap ||
      pointer->state == Pointer::State::kInterior)
    return false;
  // Two guesses are too many, unless the owner is at least known to be an allocator.
  return pointer->certainty == Certainty::kProved ||
         (pointer->certainty == Certainty::kLikely &&
          process.modules[*pointer->owner].allocator->name);
}

}  // namespace

std::optional<FoundCall> find_unnamed_call(Code& code, const FamilyIndex& index,
                                           Ownership& ownership, Snapshot& snapshot,
                                           std::span<const UnwoundFrame> frames,
                                           const PointerReader& read_pointer, AllocatorCall& call) {
  Process& process = code.process();
  const UnwoundFrame* first = find_first(frames, [&](const UnwoundFrame& each) {
    const LoadedModule* module = process.module_at(each.site());
    return module == nullptr || !snapshot.modules[module->index].is_system_runtime();
  });
  const LoadedModule* module = first != nullptr ? process.module_at(first->site()) : nullptr;
  if (module == nullptr || module->image == nullptr || first == &frames.back() ||
      !ownership.may_have_heap(*module))
    return std::nullopt;
  const std::size_t depth = first - frames.data();

  const KnownAllocator* known = index.allocator_in(*module);
  if (auto found = known != nullptr ? outermost_in_allocator(code, *module, *known, frames, depth)
                                    : std::nullopt) {
    ownership.note_allocator(*module);
    snapshot.crash->unnamed_allocator = module->index;
    call.heap = module->index;
    read_pointer(*found, call);
    if (has_foreign_block(snapshot, call)) return found;
    call = {};
  }

  if (depth != 0 || !snapshot.crash->address) return std::nullopt;
  for (const Address block : blocks_rounded_to(*snapshot.crash->address, *first)) {
    const Pointer pointer = ownership.locate(block);
    if (pointer.state != Pointer::State::kLive || pointer.owner == module->index) continue;
    ownership.note_allocator(*module);
    FoundCall found = call_at(process, frames, 0, {module->index, first->site()});
    found.block = block;
    read_pointer(found, call);
    return found;
  }
  return std::nullopt;
}

}  // namespace mpiwhy
