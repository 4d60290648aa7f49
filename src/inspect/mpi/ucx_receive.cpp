#include "inspect/mpi/ucx_receive.h"

#include <set>

#include "base/containers.h"
#include "snapshot/mpi.h"

namespace mpiwhy {
namespace {

// UCX matches 64 bits: 24 of the tag, 20 of the source and 20 of the context. Their mask follows
// them in the request, wherever a version of UCX has that.
constexpr std::uint64_t kField = 0xfffff;
constexpr std::uint64_t kSourceBits = kField << 20U;
constexpr std::uint64_t kTagBits = 0x7fffffULL << 40U;
constexpr std::uint64_t kMaxFrameSize = 4096;

// In UCX 1.13 the buffer and its length are known to lie this far before those bits.
constexpr std::uint64_t kBuffer = 160;
constexpr std::uint64_t kLength = 144;
constexpr std::uint64_t kMaxMessageLength = 1ULL << 40U;

bool is_no_request(Process& process, Address bits) {
  const auto length = process.memory().word(bits - kLength);
  const auto buffer = process.memory().pointer(bits - kBuffer);
  const auto datatype = process.memory().word(bits - kBuffer + kWordSize);
  // A datatype that is not contiguous has its buffer elsewhere.
  const bool is_contiguous = datatype && *datatype % kWordSize == 0;
  return has_ucx_with_known_layout(process) && is_contiguous &&
         (!length || *length > kMaxMessageLength || !buffer || *datatype == 0 ||
          (*length != 0 && process.memory().mapping_at(*buffer) == nullptr));
}

}  // namespace

void complete_from_ucx(Process& process, const CallSite& site, std::uint32_t context,
                       MpiRequest& known) {
  const auto frames = site.inner_frames();
  const UnwoundFrame* frame = find_first(frames, [&](const UnwoundFrame& each) {
    const LoadedModule* module = process.module_at(each.site());
    const auto symbol = module != nullptr ? module->symbol_at(each.site()) : std::nullopt;
    return symbol && symbol->name == "mca_pml_ucx_recv";
  });
  if (frame == nullptr || !frame->frame_address ||
      *frame->frame_address - frame->sp() > kMaxFrameSize)
    return;
  // The frame may also hold what earlier calls left there, so all that fit must agree.
  std::set<std::pair<int, int>> envelopes;
  for (Address at = frame->sp(); at < *frame->frame_address; at += kWordSize) {
    const std::uint64_t bits = process.memory().word(at).value_or(0);
    const std::uint64_t mask = process.memory().word(at + kWordSize).value_or(0);
    const std::uint64_t source_mask = mask & kSourceBits;
    const std::uint64_t tag_mask = mask & kTagBits;
    if ((mask | kSourceBits | kTagBits) != UINT64_MAX || (bits & kField) != context ||
        bits >> 63U != 0 || (source_mask != 0 && source_mask != kSourceBits) ||
        (tag_mask != 0 && tag_mask != kTagBits))
      continue;
    const int peer = source_mask != 0 ? static_cast<int>(bits >> 20U & kField) : kAny;
    const int tag = tag_mask != 0 ? static_cast<int>(bits >> 40U) : kAny;
    if (known.peer.value_or(peer) == peer && known.tag.value_or(tag) == tag &&
        !is_no_request(process, at))
      envelopes.emplace(peer, tag);
  }
  if (envelopes.size() != 1) return;
  known.peer = envelopes.begin()->first;
  known.tag = envelopes.begin()->second;
}

}  // namespace mpiwhy
