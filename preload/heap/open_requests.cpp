#include "preload/heap/open_requests.h"

#include "preload/common/guards.h"
#include "preload/heap/block_map.h"

namespace mpiwhy::heap {
namespace {

struct OpenRequest {
  Word handle;
  Word thread;
  Word return_address;  // of the frame that holds its buffer, if that is on the main stack
  BufferNote buffer;
};

constexpr Word kRequestBuckets = 1024;
constexpr unsigned kWays = 4;

constinit OpenRequest* request_table = nullptr;
constinit std::array<std::uint8_t, kRequestBuckets> used_ways{};
constinit Word open_count = 0;

Word bucket_of(Word handle) { return (handle * 0x9e3779b97f4a7c15 >> 32U) % kRequestBuckets; }

// A coroutine's stack may be gone by the time of the wait, and may lie anywhere.
bool is_on_own_stack(Word address, const void* frame) {
  constexpr Word kMaxDistance = 1U << 20U;
  const Word here = address_of(frame);
  return std::max(address, here) - std::min(address, here) < kMaxDistance &&
         address > address_of(__builtin_thread_pointer());
}

bool take_request(Word handle, OpenRequest& taken) {
  const recorder::Lock lock;
  const Word bucket = bucket_of(handle);
  OpenRequest* ways = request_table + bucket * kWays;
  for (unsigned way = 0; way < used_ways[bucket]; ++way) {
    if (ways[way].handle != handle) continue;
    taken = ways[way];
    ways[way] = ways[--used_ways[bucket]];
    add(open_count, -1);
    return true;
  }
  return false;
}

}  // namespace

// Sends that are complete at once share one handle, so of those only the latest is kept.
void open_request(Word handle, const BufferNote& buffer) {
  const Word slot = buffer.frame_pc != 0 ? return_slot(buffer.frame_pc, buffer.frame_address) : 0;
  if (OpenRequest earlier; has_open_requests()) take_request(handle, earlier);
  const recorder::Lock lock;
  if (request_table == nullptr)
    request_table =
        pointer_to<OpenRequest>(map_table(kRequestBuckets * kWays * sizeof(OpenRequest)));
  const Word bucket = bucket_of(handle);
  if (request_table == nullptr || used_ways[bucket] == kWays) return;
  request_table[bucket * kWays + used_ways[bucket]++] = {
      handle, address_of(__builtin_thread_pointer()), slot != 0 ? *pointer_to<Word>(slot) : 0,
      buffer};
  add(open_count, 1);
}

void close_request(Word handle, const HookFrame* hook) {
  OpenRequest request;
  if (!take_request(handle, request) || hook == nullptr || request.return_address == 0 ||
      request.thread != address_of(__builtin_thread_pointer()))
    return;
  const Word slot = return_slot(request.buffer.frame_pc, request.buffer.frame_address);
  if (is_on_own_stack(slot, hook) && (request.buffer.frame_address <= hook->stack_pointer() ||
                                      *pointer_to<Word>(slot) != request.return_address))
    stop({Misuse::kFrameLeftInRequest, 0, {}, 0, site_of(hook), request.buffer});
}

bool has_open_requests() { return load(open_count) != 0; }

void check_no_request_uses(const Block& block, const HookFrame* hook) {
  if (!has_open_requests() || is_forked_child()) return;
  BufferNote user{};
  {
    const recorder::Lock lock;
    for (Word bucket = 0; bucket < kRequestBuckets; ++bucket) {
      for (unsigned way = 0; way < used_ways[bucket]; ++way) {
        const BufferNote& buffer = request_table[bucket * kWays + way].buffer;
        if (buffer.start - block.start < block.size()) user = buffer;
      }
    }
  }
  if (user.start != 0) stop({Misuse::kFreedInRequest, 0, block, 0, site_of(hook), user});
}

}  // namespace mpiwhy::heap
