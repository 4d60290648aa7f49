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

using Location = records::Location;

// The block's GPU as " on ...", if that is known.
std::string gpu_of(const records::Allocation& block, const records::CudaRecords& kept,
                   const CudaState& state) {
  int device = block.location.device;
  if (!block.location.outlives_context() && block.context < kept.contexts.size()) {
    device = kept.contexts[block.context].device;
  } else if (block.location.kind != Location::Kind::kDevice || device == records::kNoDevice) {
    return "";
  }
  const auto is_there = [&](const CudaContext& each) { return each.device == device; };
  if (const CudaContext* context = find_first(state.contexts, is_there))
    return " on " + gpu_phrase(*context);
  CudaContext without_context{.device = device};
  if (state.visible.gpus && static_cast<std::size_t>(device) < state.visible.gpus->size())
    without_context.gpu = (*state.visible.gpus)[device];
  return " on " + gpu_phrase(without_context);
}

// The mapping has the last word on what the processor can reach: a watch does not ask the driver
// where a block lies, and older recorders did not.
Pointer in_block(const records::Allocation& block, const Mapping* mapping, const std::string& gpu) {
  using Place = Pointer::Place;
  const auto described = [&](Place place, Certainty certainty, const std::string& memory,
                             const std::string& more, const std::string& doubt) {
    return Pointer{Address(),
                   place,
                   std::nullopt,
                   certainty,
                   fmt::format("{}, in a block of {}{}", memory, size_in_words(block.size), more),
                   "its allocation was recorded" + doubt};
  };
  const bool is_unknown = block.location.kind == Location::Kind::kUnknown;
  const bool is_unified = mapping != nullptr && is_unified_memory_device(mapping->path);
  if (block.managed != 0)
    return described(Place::kManaged, Certainty::kProved, "managed memory", gpu, "");
  if (block.location.kind == Location::Kind::kHost)
    return described(Place::kAnonymous, Certainty::kProved, "host memory from CUDA", "", "");
  if (is_unified && is_unknown) {
    return described(Place::kManaged, Certainty::kLikely, "managed memory", "",
                     ", and it is in a mapping of " + mapping->path);
  }
  if (mapping != nullptr && mapping->writable && !is_unified) {
    return described(Place::kAnonymous, Certainty::kProved,
                     "memory from CUDA that the host can access", "",
                     ", and its mapping allows reading and writing");
  }
  if (!is_unknown) return described(Place::kDevice, Certainty::kProved, "device memory", gpu, "");
  return described(Place::kDevice, Certainty::kLikely, "device memory", "",
                   ", but not whether it is a GPU's or the host's; the host cannot write to it");
}

std::optional<Pointer> in_recorded_block(const records::CudaRecords& kept, const CudaState& state,
                                         const Mapping* mapping, std::optional<ModuleIndex> driver,
                                         Address address) {
  auto blocks = std::span(kept.allocations).first(kept.allocation_count);
  const auto* block = find_first(blocks, [&](const records::Allocation& each) {
    return address.value() - each.address < each.size;
  });
  if (block == nullptr) return std::nullopt;
  Pointer pointer = in_block(*block, mapping, gpu_of(*block, kept, state));
  pointer.address = address;
  pointer.owner = driver;
  pointer.block = {Address(block->address), Address(block->address) + block->size};
  pointer.state =
      address == pointer.block->start ? Pointer::State::kLive : Pointer::State::kInterior;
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
  const Mapping* mapping = process.memory().mapping_at(address);
  if (auto pointer = records ? in_recorded_block(*records->kept, state, mapping, driver, address)
                             : std::nullopt)
    return pointer;
  if (mapping == nullptr || !(state.is_initialized || state.may_be_initialized))
    return std::nullopt;
  if (is_unified_memory_device(mapping->path)) {
    return Pointer{address,          Pointer::Place::kManaged,
                   driver,           Certainty::kLikely,
                   "managed memory", "it is in a mapping of " + mapping->path};
  }
  // A recorder that has seen this program allocate would have seen this block too. But older
  // ones forgot, when a context ended, also the blocks that outlive it.
  if (records && !records->is_late && records->kept->allocations_seen != 0 &&
      records->kept->lost_allocations == 0 && state.ended.empty())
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
