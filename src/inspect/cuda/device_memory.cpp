#include "inspect/cuda/device_memory.h"

#include "base/containers.h"
#include "base/text.h"
#include "inspect/cuda/inference.h"
#include "wording/cuda.h"

namespace mpiwhy {
namespace {

// A thread's malloc arena reserves this much, aligned, and makes the start accessible. The arena's
// header gives the size of that start.
constexpr std::uint64_t kArenaHeap = 64U << 20U;
constexpr std::uint64_t kArenaOpenSize = 24;
constexpr std::uint64_t kMaxGuardSize = 64U << 10U;

std::optional<Pointer> in_recorded_block(const records::CudaRecords& kept, const CudaState& state,
                                         std::optional<ModuleIndex> driver, Address address) {
  auto blocks = std::span(kept.allocations).first(kept.allocation_count);
  const auto* block = find_first(blocks, [&](const records::Allocation& each) {
    return address.value() - each.address < each.size;
  });
  if (block == nullptr) return std::nullopt;
  const bool managed = block->managed != 0;
  Pointer pointer{address, managed ? Pointer::Place::kManaged : Pointer::Place::kDevice, driver};
  pointer.block = {Address(block->address), Address(block->address) + block->size};
  pointer.state =
      address == pointer.block->start ? Pointer::State::kLive : Pointer::State::kInterior;
  pointer.where = fmt::format("{} memory, in a block of {}", managed ? "managed" : "device",
                              size_in_words(block->size));
  const auto is_owner = [&](const CudaContext& each) {
    return block->context < kept.contexts.size() &&
           each.handle == Address(kept.contexts[block->context].handle);
  };
  if (const CudaContext* context = find_first(state.contexts, is_owner))
    pointer.where += " on " + gpu_phrase(*context);
  pointer.how = "its allocation was recorded";
  return pointer;
}

bool is_reserved_by_libc(Process& process, const Mapping& mapping) {
  Memory& memory = process.memory();
  const Address heap = mapping.range.start.align_down(kArenaHeap);
  if (heap != mapping.range.start &&
      memory.word(heap + kArenaOpenSize) == mapping.range.start - heap)
    return true;
  const auto is_guarded = [&](const ThreadState& each) {
    const auto stack = process.stack_of(each);
    return stack && stack->start == mapping.range.end;
  };
  return mapping.range.size() <= kMaxGuardSize &&
         find_first(process.state().threads, is_guarded) != nullptr;
}

}  // namespace

std::optional<Pointer> in_device_memory(Process& process, const CudaState& state,
                                        const std::optional<CudaRecords>& records,
                                        std::optional<ModuleIndex> driver, Address address) {
  if (auto pointer =
          records ? in_recorded_block(*records->kept, state, driver, address) : std::nullopt)
    return pointer;
  const Mapping* mapping = process.memory().mapping_at(address);
  if (mapping == nullptr || !(state.is_initialized || state.may_be_initialized))
    return std::nullopt;
  if (is_unified_memory_device(mapping->path)) {
    return Pointer{address,          Pointer::Place::kManaged,
                   driver,           Certainty::kLikely,
                   "managed memory", "it is in a mapping of " + mapping->path};
  }
  // A recorder that has seen this program allocate would have seen this block too.
  if (records && !records->is_late && records->kept->allocations_seen != 0 &&
      records->kept->lost_allocations == 0)
    return std::nullopt;
  const bool allows_none =
      !mapping->readable || (process.state().hides_no_access && !mapping->writable);
  if (!allows_none || !mapping->path.empty() || process.module_at(address) != nullptr ||
      is_reserved_by_libc(process, *mapping))
    return std::nullopt;
  return Pointer{
      address,
      Pointer::Place::kDevice,
      driver,
      Certainty::kPossible,
      "device memory",
      "it is in an anonymous mapping that allows no access, as device memory is, and CUDA "
      "is initialized"};
}

bool is_overrun_of(const Memory& memory, Address start, Address address) {
  const Mapping* from = memory.mapping_at(start);
  return from != nullptr && from->writable && address >= from->range.end &&
         address - from->range.end < kMaxGuardSize;
}

}  // namespace mpiwhy
