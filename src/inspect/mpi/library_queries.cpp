#include "inspect/mpi/library_queries.h"

#include <algorithm>

#include "base/containers.h"
#include "inspect/mpi/mpich_pools.h"
#include "inspect/mpi/open_mpi_objects.h"
#include "inspect/mpi/replica_calls.h"
#include "inspect/mpi/replica_patches.h"

namespace mpiwhy {
namespace {

constexpr int kMaxFailures = 3;  // each may have cost a replica's whole deadline
constexpr int kRanksAtOnce = 256;
constexpr int kMaxMembers = 1 << 24;
constexpr std::size_t kMaxUnexpected = 1000;
constexpr int kProgressRounds = 4;

// Where in the scratch bytes a probe leaves its results.
constexpr std::uint64_t kFlag = 0;
constexpr std::uint64_t kMessage = 8;
constexpr std::uint64_t kStatus = 16;

bool may_use_sessions(const Process& process, const MpiLibrary& library) {
  const auto starts_session = [](std::string_view name) {
    return name.ends_with("MPI_Session_init");
  };
  return library.function("Session_init") &&
         (find_built_in_mpi(library.module) != nullptr ||
          any_of(process.modules(), [&](const LoadedModule& each) {
            return each.image != nullptr && each.image->dynamic().imports(starts_session);
          }));
}

std::string why_failed(const CallResult& result) {
  if (result.outcome == CallResult::Outcome::kFaulted)
    return "the library was changing its records while they were copied";
  return result.returned() ? "the library returned an error"
                           : "the library could not be asked: " + result.reason;
}

}  // namespace

LibraryQueries::LibraryQueries(Process& process, const MpiLibrary& library,
                               Known<Address> thread_pointer)
    : process_(process), library_(library), thread_pointer_(std::move(thread_pointer)) {
  if (!thread_pointer_) {
    gave_up_because_ = thread_pointer_.reason();
  } else if (library.code_base == MpiCodeBase::kOpenMpi) {
    state_ = read_open_mpi_state(process, library.internals,
                                 library.open_mpi_communicator(library.world));
  }
}

CallResult LibraryQueries::call(std::string_view function,
                                const std::vector<std::uint64_t>& arguments, std::string scratch) {
  const auto address = function.starts_with("MPIR_") ? find_mpi_symbol(library_.module, function)
                                                     : library_.function(function);
  CallResult result;
  result.reason = gave_up_because_.value_or(fmt::format("it has no PMPI_{}", function));
  if (!address || gave_up_because_) return result;
  if (!replica_) {
    disarm_locks(process_, library_.code_base, replica_.emplace(process_, *thread_pointer_));
    disarm_progress(process_, *replica_);
  }
  result = replica_->call(*address, arguments, std::move(scratch));
  if (!result.returned() && ++failures_ == kMaxFailures) gave_up_because_ = result.reason;
  return result;
}

std::optional<int> LibraryQueries::number_from(std::string_view function,
                                               std::vector<std::uint64_t> arguments) {
  arguments.push_back(in_scratch());
  const CallResult result = call(function, arguments);
  return succeeded(result) ? load<std::int32_t>(result.scratch) : std::nullopt;
}

std::optional<std::uint64_t> LibraryQueries::handle_from(std::string_view function,
                                                         std::uint64_t object) {
  const CallResult result = call(function, {object, in_scratch()});
  return succeeded(result) ? load<std::uint64_t>(result.scratch) : std::nullopt;
}

Known<bool> LibraryQueries::is_running() {
  if (state_) return true;
  const CallResult initialized = call("Initialized", {in_scratch()});
  if (!succeeded(initialized)) return Unknown{why_failed(initialized)};
  // A program that has MPI built in may lack that function. The other queries then fail by
  // themselves.
  if (load<std::int32_t>(initialized.scratch) != 0 &&
      (!library_.function("Finalized") || number_from("Finalized", {}) == 0))
    return true;
  if (!has_only_sessions_) {
    const int failures = failures_;
    has_only_sessions_ = may_use_sessions(process_, library_) && group_of_sessions_world();
    failures_ = failures;
  }
  return *has_only_sessions_;
}

// One more session costs nothing where there is one. The first needs the launcher, which no replica
// reaches.
std::optional<std::uint64_t> LibraryQueries::group_of_sessions_world() {
  const CallResult made =
      call("Session_init", {library_.value_of(library_.abi.null_info),
                            library_.value_of(library_.abi.errors_are_fatal), in_scratch()});
  if (!succeeded(made)) return std::nullopt;
  const CallResult group =
      call("Group_from_session_pset",
           {*load<std::uint64_t>(made.scratch), in_scratch(kWordSize), in_scratch()},
           std::string(kWordSize, '\0') + "mpi://WORLD");
  return succeeded(group) ? load<std::uint64_t>(group.scratch) : std::nullopt;
}

std::optional<bool> LibraryQueries::has_thread_multiple() {
  if (state_) return state_->thread_level == kThreadMultiple;
  // Each session has a level of its own.
  const auto level = has_world() ? number_from("Query_thread", {}) : std::nullopt;
  return level ? std::optional(contains(library_.abi.thread_multiple, *level)) : std::nullopt;
}

std::optional<int> LibraryQueries::world_size() {
  if (has_world()) return state_ ? state_->world_size : number_from("Comm_size", {library_.world});
  const auto world = group_of_sessions_world();
  return world ? number_from("Group_size", {*world}) : std::nullopt;
}

std::vector<int> LibraryQueries::world_ranks(std::optional<std::uint64_t> group) {
  if (!group) return {};
  const auto world =
      has_world() ? handle_from("Comm_group", library_.world) : group_of_sessions_world();
  if (!world) return {};
  return translate("Group_translate_ranks", *group, number_from("Group_size", {*group}).value_or(0),
                   *world);
}

// The address of its MPIR_Group.
std::optional<std::uint64_t> LibraryQueries::group_inside_mpich(std::uint64_t communicator) {
  Address object;
  if (communicator == library_.world) {
    object = find_mpi_symbol(library_.module, "MPIR_Comm_builtin").value_or(Address());
  } else {
    for (const mpich::Pool& pool : mpich::find_pools(process_.memory(), library_.module)) {
      const auto objects = mpich::objects_in(process_.memory(), pool);
      const auto found = objects.find(static_cast<std::uint32_t>(communicator));
      if (pool.kind == mpich::kCommunicatorKind && found != objects.end()) object = found->second;
    }
  }
  return object.is_null() ? std::nullopt : handle_from("MPIR_Comm_group_impl", object.value());
}

// Of MPI's functions, a static link keeps only those that the program calls. The code behind the
// others is there all the same.
std::vector<int> LibraryQueries::members_inside_mpich(std::uint64_t communicator) {
  constexpr std::uint64_t kSizeOfGroup =
      8;  // where an MPIR_Group has it, after its handle and count
  const auto group = group_inside_mpich(communicator);
  const auto world = group ? group_inside_mpich(library_.world) : std::nullopt;
  int size = 0;
  if (!world || replica_->read_some(Address(*group) + kSizeOfGroup, buffer_of(size)) != sizeof size)
    return {};
  return translate("MPIR_Group_translate_ranks_impl", *group, size, *world);
}

std::vector<int> LibraryQueries::translate(std::string_view function, std::uint64_t group, int size,
                                           std::uint64_t world) {
  std::vector<int> members;
  for (int first = 0; first < size && size <= kMaxMembers; first += kRanksAtOnce) {
    const int count = std::min(kRanksAtOnce, size - first);
    std::string ranks;
    for (int rank = first; rank < first + count; ++rank) ranks += as_text(bytes_of(rank));
    const CallResult result = call(
        function,
        {group, static_cast<std::uint64_t>(count), in_scratch(), world, in_scratch(ranks.size())},
        ranks);
    for (int i = 0; i < count; ++i) {
      const auto rank = succeeded(result)
                            ? load<std::int32_t>(result.scratch, ranks.size() + i * sizeof(int))
                            : std::nullopt;
      if (!rank || *rank < 0) return {};  // A spawned process has no rank in this world.
      members.push_back(*rank);
    }
  }
  return members;
}

std::optional<Communicator> LibraryQueries::communicator(std::uint64_t handle) {
  const auto is_inter = number_from("Comm_test_inter", {handle});
  if (!is_inter) return std::nullopt;
  Communicator communicator;
  communicator.members = world_ranks(handle_from("Comm_group", handle));
  if (communicator.members.empty() && !library_.abi.handles_are_pointers &&
      find_built_in_mpi(library_.module) != nullptr)
    communicator.members = members_inside_mpich(handle);
  if (is_inter != 0) {
    communicator.remote = world_ranks(handle_from("Comm_remote_group", handle));
    if (communicator.remote.empty()) communicator.members.clear();
  }
  const CallResult name = call("Comm_get_name", {handle, in_scratch(kWordSize), in_scratch()});
  if (succeeded(name)) communicator.name = load_string(name.scratch, kWordSize);
  if (library_.code_base == MpiCodeBase::kOpenMpi)
    communicator.context = open_mpi::context_of(process_, library_, handle);
  return communicator;
}

std::vector<std::uint64_t> LibraryQueries::numbered_communicators(std::size_t most) {
  constexpr int kFirstMade = 3;  // after the world, MPI_COMM_SELF and MPI_COMM_NULL
  std::vector<std::uint64_t> handles;
  const auto table = library_.code_base == MpiCodeBase::kOpenMpi
                         ? open_mpi::find_communicator_table(process_, library_)
                         : std::nullopt;
  for (int index = kFirstMade; table && index < table->size && handles.size() < most; ++index) {
    const auto object = process_.memory().pointer(table->items + index * kWordSize);
    if (!open_mpi::is_a(process_, object, "ompi_communicator_t")) break;
    handles.push_back(object->value());
  }
  return handles;
}

std::optional<Communicator> LibraryQueries::group_of(std::string_view function,
                                                     std::uint64_t handle) {
  Communicator communicator;
  communicator.members = world_ranks(function.empty() ? handle : handle_from(function, handle));
  if (communicator.members.empty()) return std::nullopt;
  return communicator;
}

std::optional<bool> LibraryQueries::is_complete(std::uint64_t request) {
  const int failures = failures_;
  const CallResult result =
      call("Request_get_status", {request, in_scratch(kFlag), in_scratch(kStatus)});
  if (succeeded(result)) return load<std::int32_t>(result.scratch, kFlag) != 0;
  // It turns to the network only for a request that is not complete.
  if (result.outcome != CallResult::Outcome::kForbidden) return std::nullopt;
  failures_ = failures;
  gave_up_because_.reset();
  return false;
}

std::optional<std::uint64_t> LibraryQueries::size_of_type(std::uint64_t datatype) {
  const auto [known, is_new] = type_sizes_.try_emplace(datatype);
  if (is_new) known->second = number_from("Type_size", {datatype});
  return known->second >= 0 ? known->second : std::nullopt;
}

// `probed` is the scratch that a probe has left.
std::optional<std::uint64_t> LibraryQueries::bytes_in_status(const std::string& probed) {
  const MpiAbi& abi = library_.abi;
  if (abi.status_bytes) {
    const std::uint64_t count =
        load<std::uint64_t>(probed, kStatus + *abi.status_bytes).value_or(0);
    return abi.status_bytes_are_split ? (count & UINT32_MAX) | (count >> 33U << 32U) : count;
  }
  const CallResult result =
      call("Get_count", {in_scratch(kStatus), library_.value_of(abi.byte), in_scratch()}, probed);
  const int count = succeeded(result) ? *load<std::int32_t>(result.scratch) : -1;
  return count >= 0 ? std::optional<std::uint64_t>(count) : std::nullopt;
}

// Each matched probe takes one message off the copy's queue.
Known<std::vector<Transfer>> LibraryQueries::unexpected(std::uint64_t communicator) {
  const MpiAbi& abi = library_.abi;
  std::vector<Transfer> messages;
  while (messages.size() < kMaxUnexpected) {
    const CallResult result =
        call("Improbe",
             {static_cast<std::uint64_t>(abi.any_source), static_cast<std::uint64_t>(abi.any_tag),
              communicator, in_scratch(kFlag), in_scratch(kMessage), in_scratch(kStatus)});
    if (!succeeded(result)) return Unknown{why_failed(result)};
    if (load<std::int32_t>(result.scratch, kFlag) == 0) break;
    Transfer& message = messages.emplace_back(Transfer{Transfer::Kind::kUnexpected});
    message.peer = load<std::int32_t>(result.scratch, kStatus + abi.status_source);
    message.tag = load<std::int32_t>(result.scratch, kStatus + abi.status_tag);
    message.bytes = bytes_in_status(result.scratch);
  }
  return messages;
}

std::optional<std::vector<Address>> LibraryQueries::changed_by_progress(
    std::uint64_t communicator, const std::vector<Address>& words) {
  const auto probe = library_.function("Iprobe");
  if (!probe || gave_up_because_) return std::nullopt;
  Replica replica(process_, *thread_pointer_);
  disarm_locks(process_, library_.code_base, replica);
  allow_ucx_to_be_entered_again(process_, replica);
  for (int round = 0; round < kProgressRounds; ++round) {
    // No message has this tag from rank 0, most likely, so the probe goes on to make progress.
    constexpr std::uint64_t kRareTag = 32749;
    const CallResult result =
        replica.call(*probe, {0, kRareTag, communicator, in_scratch(kFlag), in_scratch(kStatus)});
    // It has matched a large message, and has set out to copy it from the sender.
    if (result.outcome == CallResult::Outcome::kForbidden &&
        host_architecture().system_call_name(static_cast<int>(result.value)) == "process_vm_readv")
      return words;
    if (!succeeded(result)) return std::nullopt;
  }
  std::vector<Address> changed;
  for (const Address word : words) {
    const CallResult now = replica.peek(word);
    if (now.returned() && now.value != process_.memory().word(word)) changed.push_back(word);
  }
  return changed;
}

}  // namespace mpiwhy
