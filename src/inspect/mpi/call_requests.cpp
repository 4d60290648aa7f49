#include "inspect/mpi/call_requests.h"

#include <algorithm>
#include <set>

#include "base/containers.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMaxStackSearched = 1U << 18U;
constexpr int kMaxAwaited = 1 << 20;

template <typename T>
bool differ(const std::optional<T>& a, const std::optional<T>& b) {
  return a && b && *a != *b;
}

// Keeps the requests that pass the test, unless none does.
template <typename Test>
bool narrow_to(Requests& requests, Test test) {
  if (std::none_of(requests.begin(), requests.end(), test)) return false;
  std::erase_if(requests, [&](const MpiRequest* each) { return !test(each); });
  return true;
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
    return std::any_of(inner.begin(), inner.end(), holds) &&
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

std::optional<AwaitedRequests> awaited_requests(Memory& memory, const CallSite& site,
                                                const Arguments& arguments, const MpiAbi& abi,
                                                const RequestTable& table) {
  const auto array = arguments.word(parameter::kRequests);
  const auto count =
      site.signature.has(parameter::kRequestCount) ? arguments.number(parameter::kRequestCount) : 1;
  if (!array || !count || *count < 0 || *count > kMaxAwaited) return std::nullopt;
  std::map<std::uint64_t, const MpiRequest*> by_handle;
  for (const MpiRequest& each : table.active) by_handle[each.handle] = &each;
  AwaitedRequests awaited;
  const std::uint64_t size = abi.handles_are_pointers ? kWordSize : sizeof(std::uint32_t);
  for (int i = 0; i < *count; ++i) {
    std::uint64_t handle = 0;
    if (memory.read_some(Address(*array) + i * size, buffer_of(handle).first(size)) != size)
      return std::nullopt;
    if (const auto request = by_handle.find(handle); request != by_handle.end()) {
      awaited.pending.push_back(request->second);
    } else if (table.is_unlisted(handle)) {
      awaited.has_others = true;
    }
  }
  return awaited;
}

}  // namespace mpiwhy
