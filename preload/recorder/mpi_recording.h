// Writes this process's MPI records. This is on the path of every call, so it takes no lock: MPI
// lets only one thread at a time use a request, or make collective calls on a communicator.
#pragma once

#include <atomic>
#include <cstring>

#include "preload/recorder/mpi_functions.h"
#include "preload/recorder/mpi_records.h"

extern mpiwhy::records::MpiRecords mpiwhy_mpi_records;

namespace mpiwhy::recorder {

using records::MpiRequest;

struct MpiLocals {
  records::MpiThread* entry;
  const void* outer_frame;  // of the recorded call that is under way; what that calls is its own
};
extern constinit thread_local MpiLocals mpi_locals;

// MPICH's handles are ints, and the rest of their register is garbage. Set by claim_mpi_entry.
extern bool handles_are_pointers;

records::MpiThread& claim_mpi_entry();

template <typename T>
T& at(std::uint64_t address) {
  return *reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

inline std::uint64_t as_handle(std::uint64_t word) {
  return handles_are_pointers ? word : word & UINT32_MAX;
}

inline std::uint64_t handle_in(std::uint64_t array, std::uint64_t place = 0) {
  return handles_are_pointers ? at<std::uint64_t>(array + 8 * place)
                              : at<std::uint32_t>(array + 4 * place);
}

// An entry lies within a few places of where its handle points, so every search is short.
template <typename Table, typename Test>
Table::value_type* search(Table& table, std::uint64_t handle, Test test) {
  constexpr std::size_t kReach = 16;
  const std::size_t home = handle * 0x9e3779b97f4a7c15ULL >> 40U;
  for (std::size_t step = 0; step < kReach; ++step) {
    auto& entry = table[(home + step) % table.size()];
    std::uint64_t key = std::atomic_ref(entry.handle).load(std::memory_order_relaxed);
    if (test(entry, key)) return &entry;
    if (key == records::kNeverUsed) break;
  }
  return nullptr;
}

template <typename Table>
Table::value_type* claim(Table& table, std::uint64_t handle) {
  return search(table, handle, [&](auto& entry, std::uint64_t& key) {
    if (key > records::kGivenUp) return false;
    // An atomic exchange would cost as much as all the rest, and most ranks call from one thread.
    if (std::atomic_ref(mpiwhy_mpi_records.thread_count).load(std::memory_order_relaxed) > 1)
      return std::atomic_ref(entry.handle).compare_exchange_strong(key, handle);
    entry.handle = handle;
    return true;
  });
}

template <typename Entry>
void give_up(Entry& entry) {
  std::atomic_ref(entry.handle).store(records::kGivenUp, std::memory_order_release);
}

// One that a wait still has is an earlier request's: the library has reused its handle already.
inline MpiRequest* find_request(std::uint64_t handle) {
  if (handle <= records::kGivenUp) return nullptr;
  return search(
      mpiwhy_mpi_records.requests, handle,
      [&](const MpiRequest& each, std::uint64_t key) { return key == handle && each.place == 0; });
}

// A library gives all requests that are complete at once the same handle.
inline MpiRequest* new_request(std::uint64_t handle) {
  if (handle <= records::kGivenUp) return nullptr;
  MpiRequest* request = find_request(handle);
  if (request == nullptr) request = claim(mpiwhy_mpi_records.requests, handle);
  if (request == nullptr) ++mpiwhy_mpi_records.lost_requests;
  return request;
}

inline records::MpiCommunicator* find_communicator(std::uint64_t handle) {
  return search(mpiwhy_mpi_records.communicators, handle,
                [&](const auto& /*each*/, std::uint64_t key) { return key == handle; });
}

// Null if there is no room. `lineage` is 0 for one whose making was not seen.
records::MpiCommunicator* new_communicator(std::uint64_t handle, std::uint64_t lineage);

}  // namespace mpiwhy::recorder
