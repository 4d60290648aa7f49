#include "inspect/mpi/call_requests.h"

#include <algorithm>
#include <set>

#include "base/containers.h"
#include "snapshot/operation.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMaxStackSearched = 1U << 18U;
constexpr int kMaxAwaited = 1 << 20;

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

template <typename T>
bool differ(const std::optional<T>& a, const std::optional<T>& b) {
  return a && b && *a != *b;
}

// Keeps the requests that pass the test, unless none does.
template <typename Test>
bool narrow_to(Requests& requests, Test test) {
  if (!any_of(requests, test)) return false;
  std::erase_if(requests, [&](const MpiRequest* each) { return !test(each); });
  return true;
}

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

Requests own_requests(Memory& memory, const CallSite& site, const RequestTable& table,
                      const MpiRequest& known) {
  Requests requests;
  for (const MpiRequest& each : table.active) {
    if (each.kind == known.kind && !each.internal &&
        !differ(each.communicator, known.communicator) && !differ(each.peer, known.peer) &&
        !differ(each.world_peer, known.world_peer) && !differ(each.tag, known.tag)) {
      requests.push_back(&each);
    }
  }
  // A register that the caller had set already may hold one of the program's own requests.
  const auto inner = site.inner_frames();
  const auto in_register = [&](const MpiRequest* each) {
    const auto holds = [&](const UnwoundFrame& frame) {
      return contains(frame.registers, each->address.value());
    };
    return any_of(inner, holds) &&
           (site.outer_frames().empty() || !holds(site.outer_frames().front()));
  };
  std::set<Address> on_stack;
  const Address start = inner.front().sp();
  const Address end =
      std::min(inner.back().frame_address.value_or(start), start + kMaxStackSearched);
  memory.scan({start, end}, [&](Address /*where*/, std::uint64_t value) {
    on_stack.emplace(value);
    return true;
  });
  const bool has_buffer = narrow_to(requests, [&](const MpiRequest* each) {
    return known.buffer && each->buffer == known.buffer;
  });
  const bool is_mentioned = narrow_to(requests, [&](const MpiRequest* each) {
    return in_register(each) || on_stack.contains(each->address);
  });
  narrow_to(requests, in_register);
  if (!has_buffer && !is_mentioned) return {};
  return requests;
}

bool is_held_by_call(const CallSite& site, Address object) {
  const auto holds = [&](const UnwoundFrame& frame) {
    for (Register i = 0; i < frame.architecture->general_count(); ++i) {
      if (frame.architecture->is_callee_saved(i) && frame.registers[i] == object.value())
        return true;
    }
    return false;
  };
  return any_of(site.inner_frames(), holds) && !site.outer_frames().empty() &&
         !holds(site.outer_frames().front());
}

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

std::optional<std::vector<std::uint64_t>> awaited_handles(Memory& memory, const CallSite& site,
                                                          const Arguments& arguments,
                                                          const MpiAbi& abi) {
  const auto array = arguments.word(parameter::kRequests);
  const auto count =
      site.signature.has(parameter::kRequestCount) ? arguments.number(parameter::kRequestCount) : 1;
  if (!array || !count || *count < 0 || *count > kMaxAwaited) return std::nullopt;
  std::vector<std::uint64_t> handles(*count);
  const std::uint64_t size = abi.handles_are_pointers ? kWordSize : sizeof(std::uint32_t);
  for (int i = 0; i < *count; ++i) {
    if (memory.read_some(Address(*array) + i * size, buffer_of(handles[i]).first(size)) != size)
      return std::nullopt;
  }
  return handles;
}

AwaitedRequests awaited_requests(const std::vector<std::uint64_t>& handles,
                                 const RequestTable& table) {
  std::map<std::uint64_t, const MpiRequest*> by_handle;
  for (const MpiRequest& each : table.active) by_handle[each.handle] = &each;
  AwaitedRequests awaited;
  for (const std::uint64_t handle : handles) {
    if (const auto request = by_handle.find(handle); request != by_handle.end()) {
      awaited.pending.push_back(request->second);
    } else if (table.is_unlisted(handle)) {
      awaited.has_others = true;
    }
  }
  return awaited;
}

}  // namespace mpiwhy
