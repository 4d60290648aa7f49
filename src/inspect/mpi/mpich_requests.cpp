// All requests of MPICH 4.0 over UCX. A request's envelope is in UCX's part of it.
#include "base/containers.h"
#include "inspect/mpi/mpich_pools.h"
#include "inspect/mpi/requests.h"
#include "known/mpi_families.h"
#include "snapshot/operation.h"

namespace mpiwhy {
namespace {

using namespace mpich;

// What follows holds for MPICH 4.0 with ch4:ucx, which these two sizes identify, over UCX 1.13.
constexpr std::uint32_t kMpichRequestSize = 272;
constexpr std::uint32_t kCommunicatorWithoutMutex = 832;
constexpr std::string_view kUcxVersion = "1.13.";

constexpr std::uint64_t kContextsWithoutMutex = 24;  // for sending, then for receiving
constexpr std::uint16_t kCollectiveBit = 1;
constexpr std::uint16_t kContextStep = 16;  // the bits below mark the library's own traffic
constexpr std::uint64_t kRequestUcx = 176;

// Counted back from where a request points into UCX's.
constexpr std::uint64_t kReceiveOwner = 256;
constexpr std::uint64_t kSendEndpoint = 248;
constexpr std::uint64_t kUcxBuffer = 240;
constexpr std::uint64_t kUcxLength = 224;
constexpr std::uint64_t kSendBits = 96;
constexpr std::uint64_t kReceiveBits = 80;  // then their mask, then a sequence number
struct MatchBits {
  std::uint32_t tag;
  std::uint16_t source, context;
};
constexpr std::uint32_t kExactTagMask = 0x9fffffff;
constexpr std::uint32_t kAnyTagMask = 0x90000000;

// The table of the world's endpoints: a header, its size, then an entry for each rank.
constexpr std::uint64_t kAddressCount = 8;
constexpr std::uint64_t kFirstAddress = 16;
constexpr std::uint64_t kAddressSize = 16;

std::uint64_t communicator_size(const Process& process) {
  return kCommunicatorWithoutMutex + process.architecture().mutex_size;
}

class RequestReader {
 public:
  RequestReader(Memory& memory, const LoadedModule& library, std::optional<int> world_size)
      : memory_(memory), library_(library), world_size_(world_size) {}

  void add_communicators(const Pool& pool) {
    for (const auto& [handle, object] : objects_in(memory_, pool)) {
      const auto contexts = memory_.read<std::array<std::uint16_t, 2>>(
          object + kContextsWithoutMutex + memory_.architecture().mutex_size);
      if (!contexts) continue;
      for (const std::uint16_t context : *contexts) communicators_.emplace(context, handle);
      if (contexts->front() % kContextStep == 0) table_.communicators.push_back(handle);
      table_.contexts[handle] = contexts->front() / kContextStep;
    }
  }

  void add_requests(const Pool& pool) {
    std::map<Address, std::uint32_t> persistent;  // by the counter of the request that it started
    for (const auto& [handle, object] : objects_in(memory_, pool)) {
      table_.held = table_.held.value_or(0) + 1;
      const Address counter = memory_.pointer(object + kRequestCounter).value_or(Address());
      if (memory_.read<std::int32_t>(counter).value_or(0) <= 0) continue;
      const std::uint32_t type = memory_.read<std::uint32_t>(object + kRequestType).value_or(0);
      if (type == kPersistentSend || type == kPersistentReceive) {
        persistent[counter] = handle;
        continue;
      }
      MpiRequest& request = table_.active.emplace_back(MpiRequest{object, handle});
      request.completion = counter;
      const Address ucx = memory_.pointer(object + kRequestUcx).value_or(Address());
      if (type == kReceive) read_receive(ucx, request);
      if (type == kSend) read_send(ucx, request);
    }
    for (MpiRequest& request : table_.active) {
      if (const auto owner = persistent.find(request.completion); owner != persistent.end())
        request.handle = owner->second;
    }
  }

  RequestTable finish() { return std::move(table_); }

 private:
  bool read_common(Address ucx, MatchBits bits, MpiRequest& request) {
    const auto communicator = communicators_.find(bits.context & ~kCollectiveBit);
    if (communicator == communicators_.end()) return false;
    request.communicator = communicator->second;
    request.internal = bits.context % kContextStep != 0;
    const auto parent = communicators_.find(bits.context - bits.context % kContextStep);
    if (request.internal && parent != communicators_.end()) request.on_behalf_of = parent->second;
    request.tag = static_cast<int>(bits.tag);
    request.buffer = memory_.pointer(ucx - kUcxBuffer);
    request.bytes = memory_.word(ucx - kUcxLength);
    return true;
  }

  void read_receive(Address ucx, MpiRequest& request) {
    request.kind = MpiRequest::Kind::kReceive;
    const auto pair = memory_.read<std::array<MatchBits, 2>>(ucx - kReceiveBits);
    if (!pair || memory_.pointer(ucx - kReceiveOwner) != request.address) return;
    const auto [bits, mask] = *pair;
    const bool is_mask = mask.context == UINT16_MAX &&
                         (mask.source == 0 || mask.source == UINT16_MAX) &&
                         (mask.tag == kExactTagMask || mask.tag == kAnyTagMask);
    if (!is_mask || !read_common(ucx, bits, request)) return;
    request.peer = mask.source == 0 ? kAny : bits.source;
    if (mask.tag == kAnyTagMask) request.tag = kAny;
    request.sequence = memory_.word(ucx - kReceiveBits + sizeof(*pair)).value_or(0);
  }

  void read_send(Address ucx, MpiRequest& request) {
    request.kind = MpiRequest::Kind::kSend;
    const auto bits = memory_.read<MatchBits>(ucx - kSendBits);
    const auto endpoint = memory_.pointer(ucx - kSendEndpoint);
    if (!bits || !endpoint || memory_.pointer(ucx) != request.address) return;
    if (!ranks_) ranks_ = find_endpoints(memory_.pointer(*endpoint));
    const auto rank = ranks_->find(*endpoint);
    if (rank != ranks_->end() && read_common(ucx, *bits, request))
      request.world_peer = rank->second;
  }

  // Every endpoint starts with the address of its worker, and all have the same one.
  std::map<Address, int> find_endpoints(std::optional<Address> worker) {
    std::map<Address, int> ranks;
    for (const Range data : library_.searchable_data()) {
      memory_.scan(data, [&](Address /*where*/, std::uint64_t value) {
        const Address table(value);
        if (!worker || table.is_null() || data.contains(table)) return true;
        const int count = memory_.read<std::int32_t>(table + kAddressCount).value_or(0);
        if (world_size_ ? count != *world_size_ : count < 2) return true;
        for (int rank = 0; rank < count; ++rank) {
          const auto endpoint = memory_.pointer(table + kFirstAddress + rank * kAddressSize);
          if (!endpoint || memory_.pointer(*endpoint) != worker) break;
          ranks[*endpoint] = rank;
        }
        if (std::ssize(ranks) != count) ranks.clear();
        return ranks.empty();
      });
      if (!ranks.empty()) break;
    }
    return ranks;
  }

  Memory& memory_;
  const LoadedModule& library_;
  std::optional<int> world_size_;  // Not every launcher gives it.
  RequestTable table_;
  // Handles by context. MPI_COMM_WORLD and MPI_COMM_SELF are in no pool.
  std::map<int, std::uint32_t> communicators_ = {{0, kMpichWorld}, {kContextStep, kMpichWorld + 1}};
  std::optional<std::map<Address, int>> ranks_;
};

}  // namespace

bool has_ucx_with_known_layout(const Process& process) {
  const auto* ucx = find_first(process.modules(), [](const LoadedModule& each) {
    return each.image != nullptr && each.soname().starts_with("libucp.");
  });
  return ucx != nullptr && ucx->image->find_string(kUcxVersion);
}

std::optional<std::uint64_t> count_mpich_communicators(Process& process,
                                                       const LoadedModule& library) {
  for (const Pool& pool : find_pools(process.memory(), library)) {
    if (pool.kind != kCommunicatorKind || pool.object_size != communicator_size(process)) continue;
    RequestReader reader(process.memory(), library, 0);
    reader.add_communicators(pool);
    return reader.finish().communicators.size();
  }
  return std::nullopt;
}

Known<RequestTable> read_mpich_requests(Process& process, const LoadedModule& library,
                                        std::optional<int> world_size) {
  const Unknown unknown{"their layout is known only for MPICH 4.0 over UCX 1.13"};
  if (!has_ucx_with_known_layout(process)) return unknown;
  const std::vector<Pool> pools = find_pools(process.memory(), library);
  const auto is_other_layout = [&](const Pool& pool) {
    return pool.object_size !=
           (pool.kind == kRequestKind ? kMpichRequestSize : communicator_size(process));
  };
  const auto has_requests = [](const Pool& pool) { return pool.kind == kRequestKind; };
  if (any_of(pools, is_other_layout)) return unknown;
  if (!any_of(pools, has_requests))
    return Unknown{"no pool of them was found in MPICH's variables"};
  RequestReader reader(process.memory(), library, world_size);
  for (const Pool& pool : pools) {
    if (!has_requests(pool)) reader.add_communicators(pool);
  }
  for (const Pool& pool : pools) {
    if (has_requests(pool)) reader.add_requests(pool);
  }
  return reader.finish();
}

}  // namespace mpiwhy
