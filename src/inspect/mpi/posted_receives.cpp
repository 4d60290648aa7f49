#include "inspect/mpi/posted_receives.h"

#include "base/containers.h"
#include "inspect/mpi/open_mpi_objects.h"
#include "known/mpi_constants.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxReceivesRead = 64;  // each may cost a replica
constexpr std::size_t kMaxLayouts = 32;
// MPIR_Request has its communicator after its counter, and before its status.
constexpr std::uint64_t kMaxOffsetOfCommunicator = 64;

bool agree(const std::vector<EnvelopeReading>& readings) {
  return all_of(readings, [&](const EnvelopeReading& each) {
    return each.source == readings.front().source && each.tag == readings.front().tag;
  });
}

}  // namespace

std::optional<std::uint64_t> PostedReceives::mpich_communicator_of(Address request) {
  Memory& memory = process_.memory();
  for (std::uint64_t at = mpich::kRequestCounter + kWordSize; at < kMaxOffsetOfCommunicator;
       at += kWordSize) {
    const Address object = memory.pointer(request + at).value_or(Address());
    const std::uint32_t handle = memory.read<std::uint32_t>(object).value_or(0);
    if (!is_mpich_handle(handle, MpichHandleKind::kCommunicator)) continue;
    if (!library_.abi.is_standard) return handle;
    return handle == kMpichWorld       ? library_.world
           : handle == kMpichWorld + 1 ? library_.abi.self.value
                                       : object.value();
  }
  return std::nullopt;
}

const std::map<std::uint64_t, PostedReceives::Found>& PostedReceives::mpich_requests() {
  if (mpich_requests_) return *mpich_requests_;
  auto& requests = mpich_requests_.emplace();
  if (library_.code_base != MpiCodeBase::kMpich) return requests;
  Memory& memory = process_.memory();
  pools_ = mpich::find_pools(memory, library_.internals);
  mpich_communicators_ = {library_.world};
  for (const mpich::Pool& pool : pools_) {
    if (pool.kind != mpich::kCommunicatorKind) continue;
    for (const auto& [number, object] : mpich::objects_in(memory, pool))
      mpich_communicators_.push_back(library_.abi.is_standard ? object.value() : number);
  }
  std::erase_if(pools_, [](const mpich::Pool& each) { return each.kind != mpich::kRequestKind; });
  std::map<Address, std::uint64_t> persistent;  // by the counter of the request that it started
  for (const mpich::Pool& pool : pools_) {
    for (const auto& [number, object] : mpich::objects_in(memory, pool)) {
      const std::uint64_t handle = library_.abi.is_standard ? object.value() : number;
      const Address counter = memory.pointer(object + mpich::kRequestCounter).value_or(Address());
      const auto left = memory.read<std::int32_t>(counter);
      const auto type = memory.read<std::uint32_t>(object + mpich::kRequestType);
      Found& found = requests[handle] = {{object, handle}, pool.object_size, left == 0};
      found.request.completion = counter;
      if (type == mpich::kPersistentReceive && left > 0) persistent[counter] = handle;
      if (type != mpich::kReceive || !(left > 0)) continue;
      found.request.communicator = mpich_communicator_of(object);
      found.request.kind = MpiRequest::Kind::kReceive;
    }
  }
  for (const auto& [handle, found] : requests) {
    const auto owner = persistent.find(found.request.completion);
    if (owner != persistent.end() && found.request.kind == MpiRequest::Kind::kReceive)
      requests[owner->second] = found;
  }
  return requests;
}

std::vector<MpiRequest> PostedReceives::list() {
  std::vector<MpiRequest> receives;
  for (const auto& [handle, found] : mpich_requests()) {
    if (found.request.kind == MpiRequest::Kind::kReceive && handle == found.request.handle)
      receives.push_back(found.request);
  }
  return receives;
}

std::optional<PostedReceives::Found> PostedReceives::find(std::uint64_t handle) {
  Memory& memory = process_.memory();
  if (handle == library_.value_of(library_.abi.null_request)) return Found{.is_complete = true};
  if (library_.code_base != MpiCodeBase::kOpenMpi) {
    const auto found = mpich_requests().find(handle);
    if (found != mpich_requests().end()) return found->second;
    // What is complete at once gets a predefined request.
    constexpr std::uint32_t kPredefinedRequest = 0x6c;  // its top byte
    const std::uint64_t number =
        library_.abi.is_standard ? memory.read<std::uint32_t>(Address(handle)).value_or(0) : handle;
    if (library_.code_base == MpiCodeBase::kMpich && number >> 24U == kPredefinedRequest)
      return Found{.is_complete = true};
    return std::nullopt;
  }
  const Address object(handle);
  const auto is_complete = is_open_mpi_request_complete(process_, object);
  if (!is_complete) return std::nullopt;
  Found found{{object, handle},
              open_mpi::kMaxRequestSize,
              *is_complete,
              memory.read<char>(object + open_mpi::kIsPersistent) == 1};
  found.request.completion = object + open_mpi::kComplete;
  const auto owner = memory.pointer(object + open_mpi::kRequestOwner);
  if (open_mpi::is_a(process_, owner, "ompi_communicator_t"))
    found.request.communicator = library_.handle_of_open_mpi_communicator(*owner);
  return found;
}

std::optional<EnvelopeReading> PostedReceives::read_envelope(const Found& found,
                                                             std::uint64_t communicator) {
  const MpiRequest& request = found.request;
  std::optional<Cancellation> cancelled;
  const auto cancellation = [&]() -> const Cancellation& {
    if (!cancelled) cancelled = try_to_cancel(process_, library_, thread_pointer_, request.handle);
    return *cancelled;
  };
  // Open MPI's requests do not say whether they receive, and a send may hold a receive's remains.
  if (library_.code_base == MpiCodeBase::kOpenMpi ? !cancellation().is_cancelled
                                                  : request.kind != MpiRequest::Kind::kReceive)
    return std::nullopt;

  const std::tuple key(communicator, found.is_persistent, request.communicator.has_value());
  std::optional<std::uint64_t> contrast;
  if (!request.communicator) {
    // A program with only sessions has neither of the predefined ones.
    const auto* made = find_first(mpich_communicators_, [&](std::uint64_t each) {
      return each != library_.world && each != communicator;
    });
    contrast = made != nullptr                  ? *made
               : communicator == library_.world ? library_.value_of(library_.abi.self)
                                                : library_.world;
  }
  if (!trials_) trials_.emplace(process_, library_, thread_pointer_, pools_);
  if (!layouts_.contains(key) && layouts_.size() < kMaxLayouts)
    layouts_.try_emplace(key, process_, *trials_, communicator, find_peers_(communicator),
                         found.is_persistent, contrast);
  if (!layouts_.contains(key)) return std::nullopt;
  // To cancel a receive, the library has to visit its record.
  auto readings = layouts_.at(key).read(
      {request.address, found.size},
      [&]() -> const std::set<Address>& { return cancellation().touched_pages; });
  // A pointer is stale if the library cancels the receive just as well without it.
  const auto is_stale = [&](const EnvelopeReading& each) {
    return each.link &&
           try_to_cancel(process_, library_, thread_pointer_, request.handle, each.link)
               .ends_like(cancellation());
  };
  std::erase_if(readings, is_stale);
  return !readings.empty() && agree(readings) ? std::optional(readings.front()) : std::nullopt;
}

const MpiRequest* PostedReceives::read(std::uint64_t handle,
                                       std::optional<std::uint64_t> communicator) {
  if (!read_.contains(handle) && read_.size() == kMaxReceivesRead) return nullptr;
  const auto [known, is_new] = read_.try_emplace(handle);
  const auto found = is_new ? find(handle) : std::nullopt;
  if (!found || found->is_complete) return known->second ? &*known->second : nullptr;
  // In Intel MPI and older MPICH, only the envelope tells the communicator.
  if (found->request.communicator) communicator = found->request.communicator;
  for (const std::uint64_t each :
       communicator ? std::vector{*communicator} : mpich_communicators_) {
    const auto envelope = read_envelope(*found, each);
    if (!envelope) continue;
    MpiRequest& request = known->second.emplace(found->request);
    request.communicator = each;
    request.kind = MpiRequest::Kind::kReceive;
    request.peer = envelope->source;
    request.tag = envelope->tag;
    return &request;
  }
  return nullptr;
}

AwaitedRequests PostedReceives::awaited(const std::vector<std::uint64_t>& handles) {
  AwaitedRequests awaited;
  for (const std::uint64_t handle : handles) {
    if (const auto found = find(handle); found && found->is_complete) continue;
    if (const MpiRequest* request = read(handle)) {
      awaited.pending.push_back(request);
    } else {
      awaited.has_others = true;
    }
  }
  return awaited;
}

}  // namespace mpiwhy
