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

}  // namespace

std::optional<Pointer> DeviceMemory::recorded(Address address) const {
  const records::CudaRecords& kept = *records_->kept;
  auto blocks = std::span(kept.allocations).first(kept.allocation_count);
  const auto* block = find_first(blocks, [&](const records::Allocation& each) {
    return address.value() - each.address < each.size;
  });
  if (block == nullptr) return std::nullopt;
  const bool managed = block->managed != 0;
  Pointer pointer{address, managed ? Pointer::Place::kManaged : Pointer::Place::kDevice, driver_};
  pointer.block = {Address(block->address), Address(block->address) + block->size};
  pointer.state =
      address == pointer.block->start ? Pointer::State::kLive : Pointer::State::kInterior;
  pointer.where = fmt::format("{} memory, in a block of {}", managed ? "managed" : "device",
                              size_in_words(block->size));
  const auto is_owner = [&](const CudaContext& each) {
    return block->context < kept.contexts.size() &&
           each.handle == Address(kept.contexts[block->context].handle);
  };
  if (const CudaContext* context = find_first(state_.contexts, is_owner))
    pointer.where += " on " + gpu_phrase(*context);
  pointer.how = "its allocation was recorded";
  return pointer;
}

bool DeviceMemory::is_reserved_by_libc(const Mapping& mapping) const {
  Memory& memory = process_.memory();
  const Address heap = mapping.range.start.align_down(kArenaHeap);
  if (heap != mapping.range.start &&
      memory.word(heap + kArenaOpenSize) == mapping.range.start - heap)
    return true;
  const auto is_guarded = [&](const ThreadState& each) {
    const auto stack = process_.stack_of(each);
    return stack && stack->start == mapping.range.end;
  };
  return mapping.range.size() <= kMaxGuardSize &&
         find_first(process_.state().threads, is_guarded) != nullptr;
}

std::optional<Pointer> DeviceMemory::locate(Address address) const {
  if (auto pointer = records_ != nullptr ? recorded(address) : std::nullopt) return pointer;
  const Mapping* mapping = process_.memory().mapping_at(address);
  if (mapping == nullptr || !(state_.is_initialized || state_.may_be_initialized))
    return std::nullopt;
  if (is_unified_memory_device(mapping->path)) {
    return Pointer{address,          Pointer::Place::kManaged,
                   driver_,          Certainty::kLikely,
                   "managed memory", "it is in a mapping of " + mapping->path};
  }
  // A recorder that has seen this program allocate would have seen this block too.
  if (records_ != nullptr && !records_->is_late && records_->kept->allocations_seen != 0 &&
      records_->kept->lost_allocations == 0)
    return std::nullopt;
  const bool allows_none =
      !mapping->readable || (process_.state().hides_no_access && !mapping->writable);
  if (!allows_none || !mapping->path.empty() || process_.module_at(address) != nullptr ||
      is_reserved_by_libc(*mapping))
    return std::nullopt;
  return Pointer{
      address,
      Pointer::Place::kDevice,
      driver_,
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
