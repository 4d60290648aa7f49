#include "inspect/mpi/rank_state.h"

#include <algorithm>
#include <numeric>

namespace mpiwhy {
namespace {

constexpr int kMaxWorldSize = 1 << 24;

}  // namespace

RankState::RankState(Process& process, const MpiLibrary& found,
                     const Known<Address>& replica_thread, bool is_starting_or_ending,
                     Snapshot& snapshot)
    : library(found),
      table(read_requests(process, library.internals, library.code_base, snapshot.size)),
      queries(process, library, replica_thread),
      snapshot_(snapshot) {
  if (is_starting_or_ending) queries.ignore_sessions();
  is_running = queries.is_running();
  for (std::size_t i = 0;
       table && library.code_base == MpiCodeBase::kOpenMpi && i < table->active.size(); ++i) {
    if (auto& on = (*table).active[i].communicator)
      on = library.handle_of_open_mpi_communicator(Address(*on));
  }
  communicators[library.world] =
      std::make_shared<const Communicator>(Communicator{"MPI_COMM_WORLD", true});
  const auto records = RecordedMpi::find(process);
  if (records && !*records)
    snapshot.unread.push_back({"the recorder's MPI records", records->reason()});
  if (records && *records) recorded = **records;
  if (!table && recorded) table = recorded->requests(library, queries);
  if (!table && is_running && *is_running)
    posted.emplace(process, library, *replica_thread,
                   [this](std::uint64_t handle) { return peers_in(handle); });
}

CommunicatorPointer RankState::communicator(std::optional<std::uint64_t> handle) {
  if (!handle) return nullptr;
  const auto [known, is_new] = communicators.try_emplace(*handle);
  if (!is_new || !is_running || !*is_running) return known->second;
  auto found = queries.communicator(*handle);
  if (!found) return nullptr;
  if (table && table->contexts.contains(*handle)) found->context = table->contexts.at(*handle);
  if (!found->context && recorded) found->context = recorded->context_of(*handle);
  return known->second = std::make_shared<const Communicator>(std::move(*found));
}

std::vector<int> RankState::peers_in(std::uint64_t handle) {
  // It may be one of the library's own, which must not come to count as the program's.
  if (handle != library.world) return queries.communicator(handle).value_or(Communicator()).peers();
  std::vector<int> all(std::clamp(queries.world_size().value_or(0), 0, kMaxWorldSize));
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::optional<int> RankState::world_rank(const CommunicatorPointer& communicator,
                                         std::optional<int> rank) const {
  if (!rank || *rank < 0 || !communicator) return std::nullopt;
  if (communicator->is_world)
    return *rank < snapshot_.size.value_or(INT32_MAX) ? rank : std::nullopt;
  const std::vector<int>& peers = communicator->peers();
  return *rank < std::ssize(peers) ? std::optional(peers[*rank]) : std::nullopt;
}

Transfer RankState::transfer_of(const MpiRequest& request) {
  Transfer transfer{
      request.kind == MpiRequest::Kind::kSend ? Transfer::Kind::kSend : Transfer::Kind::kReceive,
      request.world_peer, request.tag, communicator(request.communicator), request.bytes};
  if (request.peer.value_or(0) < 0) transfer.peer = request.peer;
  if (!transfer.peer) transfer.peer = world_rank(transfer.communicator, request.peer);
  return transfer;
}

}  // namespace mpiwhy
