#include "inspect/mpi/trial_receives.h"

#include "inspect/mpi/open_mpi_objects.h"
#include "inspect/mpi/replica_calls.h"
#include "inspect/mpi/replica_patches.h"
#include "snapshot/operation.h"

namespace mpiwhy {
namespace {

constexpr int kMaxDropped = 1000;
constexpr int kMaxPoolBlocks = 8192;
constexpr std::uint32_t kMaxRequestsInBlock = 4096;
constexpr int kLooksAfterCancel = 3;

// Where in the scratch bytes a trial has its handle, its flag, its status and its buffer.
constexpr std::uint64_t kTrialFlag = 8;
constexpr std::uint64_t kTrialStatus = 16;
constexpr std::uint64_t kTrialBuffer = 256;

CallResult call_in(Replica& replica, const MpiLibrary& library, std::string_view function,
                   const std::vector<std::uint64_t>& arguments, std::string scratch) {
  const auto address = library.function(function);
  return address ? replica.call(*address, arguments, std::move(scratch)) : CallResult();
}

}  // namespace

TrialReceives::TrialReceives(Process& process, const MpiLibrary& library, Address thread_pointer,
                             std::vector<mpich::Pool> pools)
    : process_(process),
      library_(library),
      pools_(std::move(pools)),
      replica_(process, thread_pointer) {
  disarm_locks(process, library.code_base, replica_);
  disarm_progress(process, replica_);
}

std::optional<std::string> TrialReceives::call(std::string_view function,
                                               const std::vector<std::uint64_t>& arguments,
                                               std::string scratch) {
  CallResult result = call_in(replica_, library_, function, arguments, std::move(scratch));
  return succeeded(result) ? std::optional(std::move(result.scratch)) : std::nullopt;
}

void TrialReceives::drop_unexpected(std::uint64_t communicator) {
  const MpiAbi& abi = library_.abi;
  for (int dropped = 0; dropped < kMaxDropped; ++dropped) {
    const auto results =
        call("Improbe",
             {static_cast<std::uint64_t>(abi.any_source), static_cast<std::uint64_t>(abi.any_tag),
              communicator, in_scratch(kTrialFlag), in_scratch(), in_scratch(kTrialStatus)});
    if (!results || load<std::int32_t>(*results, kTrialFlag) == 0) return;
  }
}

std::optional<int> TrialReceives::own_rank(std::uint64_t communicator) {
  const auto results = call("Comm_rank", {communicator, in_scratch()});
  return results ? load<std::int32_t>(*results) : std::nullopt;
}

std::optional<RequestObject> TrialReceives::post(std::uint64_t communicator, int source, int tag,
                                                 bool is_persistent) {
  const MpiAbi& abi = library_.abi;
  // The tag decides, so that the trials with one source do not all have the same type.
  const PredefinedHandle& type = tag % 2 == 0 ? abi.byte : abi.integer;
  const std::uint64_t count = 2 + ++posted_ % 61;
  const auto results = call(
      is_persistent ? "Recv_init" : "Irecv",
      {in_scratch(kTrialBuffer + count * kWordSize), count, library_.value_of(type),
       static_cast<std::uint64_t>(source == kAny ? abi.any_source : source),
       static_cast<std::uint64_t>(tag == kAny ? abi.any_tag : tag), communicator, in_scratch()});
  if (!results || (is_persistent && !call("Start", {in_scratch()}, *results))) return std::nullopt;
  return object_of(*load<std::uint64_t>(*results));
}

std::optional<RequestObject> TrialReceives::object_of(std::uint64_t handle) {
  const auto read = [&]<typename T>(Address address, T& value) {
    return replica_.read_some(address, buffer_of(value)) == sizeof(T);
  };
  if (library_.code_base == MpiCodeBase::kOpenMpi) {
    Address of_class;
    if (!read(Address(handle), of_class) ||
        open_mpi::size_of_ancestor(process_, of_class, "ompi_request_t") != open_mpi::kRequestSize)
      return std::nullopt;
    return RequestObject{Address(handle), open_mpi::kMaxRequestSize};
  }
  if (library_.abi.handles_are_pointers)
    return RequestObject{Address(handle), pools_.front().object_size};
  // The trials may have made a pool grow.
  for (const mpich::Pool& pool : pools_) {
    mpich::PoolBlocks others;
    if (!read(pool.blocks, others)) continue;
    for (int index = std::min(others.count, kMaxPoolBlocks); index >= 0; --index) {
      Address block = pool.direct;
      std::uint32_t first = 0;
      if ((index > 0 && !read(others.list + (index - 1) * kWordSize, block)) ||
          !read(block, first) || handle - first >= kMaxRequestsInBlock)
        continue;
      const Address object = block + (handle - first) * pool.object_size;
      if (std::uint32_t own = 0; read(object, own) && own == handle)
        return RequestObject{object, pool.object_size};
    }
  }
  return std::nullopt;
}

Cancellation try_to_cancel(Process& process, const MpiLibrary& library, Address thread_pointer,
                           std::uint64_t request, std::optional<Address> blanked) {
  Replica replica(process, thread_pointer);
  disarm_locks(process, library.code_base, replica);
  allow_ucx_to_be_entered_again(process, replica);
  // MPICH waits for the transport to confirm, which it never does if it has not found the receive.
  if (library.code_base == MpiCodeBase::kMpich) stop_at_first_poll(process, replica);
  if (blanked) replica.replace(*blanked, std::string(kWordSize, '\0'));
  Cancellation cancellation;
  CallResult result =
      call_in(replica, library, "Cancel", {in_scratch()}, std::string(as_text(bytes_of(request))));
  cancellation.touched_pages = replica.touched_pages();
  for (int look = 0; look < kLooksAfterCancel && succeeded(result); ++look) {
    result = call_in(replica, library, "Request_get_status",
                     {request, in_scratch(kTrialFlag), in_scratch(kTrialStatus)}, {});
    if (!succeeded(result) || load<std::int32_t>(result.scratch, kTrialFlag) == 0) continue;
    result = call_in(replica, library, "Test_cancelled",
                     {in_scratch(kTrialStatus), in_scratch(kTrialFlag)}, result.scratch);
    cancellation.is_cancelled =
        succeeded(result) && load<std::int32_t>(result.scratch, kTrialFlag) != 0;
    break;
  }
  cancellation.outcome = result.outcome;
  return cancellation;
}

}  // namespace mpiwhy
