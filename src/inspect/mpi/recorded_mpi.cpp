#include "inspect/mpi/recorded_mpi.h"

#include "inspect/loader/thread_storage.h"
#include "inspect/recorder.h"

namespace mpiwhy {
namespace {

using Kept = records::MpiRecords;
using Kind = records::MpiRequest::Kind;

constexpr std::size_t kMaxRequestsAsked = 256;

template <typename Entry>
bool read_entries(Memory& memory, Address start, std::size_t count, std::vector<Entry>& entries) {
  entries.resize(count);
  const Buffer buffer(reinterpret_cast<char*>(entries.data()), count * sizeof(Entry));
  return memory.read_some(start, buffer) == buffer.size();
}

bool is_active(const records::MpiRequest& request) {
  return load<char>(bytes_of(request.is_active)) != 0;
}

}  // namespace

std::optional<Known<RecordedMpi>> RecordedMpi::find(Process& process) {
  const auto start = find_records(process, records::kMpiMagic, records::kMpiVersion, sizeof(Kept));
  if (!start) return std::nullopt;
  if (!*start) return Unknown{start->reason()};
  RecordedMpi recorded(process, **start);
  Memory& memory = process.memory();
  const auto number = [&](std::size_t offset) {
    return memory.read<std::uint32_t>(**start + offset).value_or(0);
  };
  recorded.has_lost_requests_ = number(offsetof(Kept, lost_requests)) != 0;
  recorded.has_lost_collectives_ = number(offsetof(Kept, lost_collectives)) != 0;
  std::vector<records::MpiThread> threads;
  std::vector<records::MpiCommunicator> communicators;
  std::vector<records::MpiRequest> requests;
  const std::size_t thread_count = std::min<std::size_t>(
      number(offsetof(Kept, thread_count)), std::tuple_size_v<decltype(Kept::threads)>);
  if (!read_entries(memory, **start + offsetof(Kept, threads), thread_count, threads) ||
      !read_entries(memory, **start + offsetof(Kept, communicators),
                    std::tuple_size_v<decltype(Kept::communicators)>, communicators) ||
      !read_entries(memory, **start + offsetof(Kept, requests),
                    std::tuple_size_v<decltype(Kept::requests)>, requests))
    return Unknown{"are not all in this core"};
  const std::map<int, int> tids = tids_by_own_number(process);
  for (const auto& each : threads) {
    if (tids.contains(each.tid)) recorded.threads_[tids.at(each.tid)] = each;
  }
  for (const auto& each : communicators) {
    if (each.handle > records::kGivenUp) recorded.communicators_[each.handle] = each;
  }
  for (const auto& each : requests) {
    if (each.handle > records::kGivenUp) recorded.requests_[each.handle] = each;
  }
  return recorded;
}

std::string RecordedMpi::name_of(records::FunctionNumber number) const {
  using Name = decltype(Kept::functions)::value_type;
  if (number == 0) return "";
  const Address name = start_ + offsetof(Kept, functions) + (number - 1) * sizeof(Name);
  return "MPI_" + process_->memory().string(name, sizeof(Name)).value_or("");
}

const records::MpiThread* RecordedMpi::call_of(int tid, std::string_view name) const {
  const auto found = threads_.find(tid);
  if (name.ends_with("_c")) name.remove_suffix(2);
  return found != threads_.end() && name_of(found->second.function) == name ? &found->second
                                                                            : nullptr;
}

const records::MpiCommunicator* RecordedMpi::communicator(std::uint64_t handle) const {
  const auto found = communicators_.find(handle);
  return found != communicators_.end() && !has_lost_collectives_ ? &found->second : nullptr;
}

std::map<std::uint64_t, std::string> RecordedMpi::recent_collectives(std::uint64_t handle) const {
  std::map<std::uint64_t, std::string> names;
  const records::MpiCommunicator* known = communicator(handle);
  for (std::size_t back = 0;
       known != nullptr && back < std::min(known->recent.size(), known->collectives); ++back) {
    const std::uint64_t round = known->collectives - back;
    names[round] = name_of(known->recent[round % known->recent.size()]);
  }
  return names;
}

std::optional<std::uint32_t> RecordedMpi::context_of(std::uint64_t handle) const {
  constexpr std::uint64_t kNumbers = 99991;  // It is shown, so it is kept short.
  const records::MpiCommunicator* known = communicator(handle);
  if (known == nullptr || known->lineage == 0) return std::nullopt;
  return static_cast<std::uint32_t>(known->lineage % kNumbers);
}

std::optional<RecordedMpi::Collective> RecordedMpi::collective_of(std::uint64_t request) const {
  const auto found = requests_.find(request);
  if (found == requests_.end() || found->second.kind != Kind::kCollective) return std::nullopt;
  return Collective{name_of(found->second.function), found->second.communicator,
                    found->second.buffer};
}

Known<RequestTable> RecordedMpi::requests(const MpiLibrary& library,
                                          LibraryQueries& queries) const {
  if (has_lost_requests_) return Unknown{"the recorder had no room for them all"};
  RequestTable table;
  table.lists_blocking_calls = false;
  std::size_t asked = 0;
  for (const auto& [handle, kept] : requests_) {
    if (!is_active(kept) || (kept.kind != Kind::kCollective && kept.peer == library.abi.nobody))
      continue;
    const auto is_complete = library.code_base == MpiCodeBase::kOpenMpi
                                 ? is_open_mpi_request_complete(*process_, Address(handle))
                             : ++asked <= kMaxRequestsAsked ? queries.is_complete(handle)
                                                            : std::nullopt;
    if (is_complete == true) continue;
    MpiRequest& request = table.active.emplace_back(MpiRequest{Address(handle), handle});
    request.may_be_complete = !is_complete;
    request.communicator = kept.communicator;
    if (kept.kind == Kind::kCollective) continue;
    const bool receives = kept.kind == Kind::kReceive;
    request.kind = receives ? MpiRequest::Kind::kReceive : MpiRequest::Kind::kSend;
    request.peer = receives && kept.peer == library.abi.any_source ? kAny : kept.peer;
    request.tag = receives && kept.tag == library.abi.any_tag ? kAny : kept.tag;
    request.buffer = Address(kept.buffer);
    // The upper half of a count is garbage, unless it came through a large-count form.
    const auto size = kept.count <= INT32_MAX ? queries.size_of_type(kept.datatype) : std::nullopt;
    if (size) request.bytes = kept.count * *size;
  }
  for (const auto& [handle, known] : communicators_) table.communicators.push_back(handle);
  table.is_unlisted = [recorded = requests_,
                       null = library.value_of(library.abi.null_request)](std::uint64_t handle) {
    return handle != null && !recorded.contains(handle);
  };
  return table;
}

}  // namespace mpiwhy
