#include "preload/recorder/block_properties.h"

#include "preload/common/loaded_modules.h"

namespace mpiwhy::recorder {
namespace {

using records::BlockProperties;
using records::Effect;
using Kind = records::Location::Kind;

// A pool's block costs less than a search of the modules would, so the search is not repeated.
struct Question {
  const void* beside = nullptr;
  void* function = nullptr;

  template <typename... Parameters>
  bool ask(const void* real, std::string_view name, Parameters... arguments) {
    if (beside != real) {
      beside = real;
      function = find_beside(real, name);
      if (function == nullptr) function = find_next(name);
    }
    return function != nullptr &&
           reinterpret_cast<int (*)(Parameters...)>(function)(arguments...) == 0;
  }
};

records::Location on_device(int ordinal) {
  const bool fits = ordinal >= 0 && ordinal < records::kNoDevice;
  return {Kind::kDevice, fits ? static_cast<std::uint8_t>(ordinal) : records::kNoDevice};
}

// This also knows a handle that another process has made.
BlockProperties of_handle(const void* real, std::uint64_t handle) {
  static constinit thread_local Question question;
  AllocationProperties properties{};
  if (!question.ask(real, "cuMemGetAllocationPropertiesFromHandle", &properties, handle)) return {};
  if (properties.location_type == kOnDevice) return {on_device(properties.location_id)};
  if (properties.location_type >= kOnHost && properties.location_type <= kOnCurrentHostNode)
    return {{Kind::kHost, records::kNoDevice}};
  return {};
}

// A block that a graph is to allocate has no attributes yet.
BlockProperties of_pointer(const void* real, std::uint64_t pointer) {
  static constinit thread_local Question question;
  int type = 0;
  int is_managed = 0;
  int ordinal = -1;
  std::array<int, 3> attributes = {kMemoryType, kIsManaged, kDeviceOrdinal};
  std::array<void*, 3> answers = {&type, &is_managed, &ordinal};
  BlockProperties block;
  if (!question.ask(real, "cuPointerGetAttributes", static_cast<unsigned>(attributes.size()),
                    attributes.data(), answers.data(), pointer))
    return block;
  if (type == kDeviceMemory) block.location = on_device(ordinal);
  if (type == kHostMemory) block.location.kind = Kind::kHost;
  block.is_managed = is_managed != 0;
  return block;
}

}  // namespace

BlockProperties ask_about_block(const void* real, const records::Event& event) {
  switch (event.function.effect) {
    case Effect::kMap: return of_handle(real, event.arguments[3]);
    case Effect::kAllocateAsync:
    case Effect::kAllocateFromPool: return of_pointer(real, event.outputs[0]);
    default: return {};
  }
}

}  // namespace mpiwhy::recorder
