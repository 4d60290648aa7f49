#include "inspect/mpi/inspect_mpi.h"

#include <algorithm>
#include <set>

#include "base/containers.h"
#include "inspect/loader/thread_storage.h"
#include "inspect/mpi/failed_call.h"
#include "inspect/mpi/read_call.h"
#include "inspect/recorder.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxCommunicatorsProbed = 16;

Known<Address> replica_thread(Process& process, const MpiOptions& options, const Snapshot& snapshot,
                              bool has_crashed_in_mpi = false) {
  if (!options.use_replica) return Unknown{"--no-replica was given"};
  if (const auto reason = why_no_replica(process)) return Unknown{*reason};
  if (options.fingerprints_only || (snapshot.crash && !has_crashed_in_mpi))
    return Unknown{"the process has crashed"};
  if (const auto pointer = some_thread_pointer(process, 0)) return *pointer;
  return Unknown{"no thread's TLS was found"};
}

class MpiInspection {
 public:
  MpiInspection(Code& code, const MpiLibrary& library, const MpiOptions& options,
                bool is_starting_or_ending, Snapshot& snapshot)
      : code_(code),
        options_(options),
        snapshot_(snapshot),
        thread_pointer_(replica_thread(code.process(), options, snapshot)),
        mpi_(code.process(), library, thread_pointer_, is_starting_or_ending, snapshot),
        is_starting_or_ending_(is_starting_or_ending) {}

  void read_call(const CallSite& site, Thread& thread) {
    Requests own = read_mpi_call(code_, mpi_, options_, snapshot_, site, thread);
    own_requests_.emplace_back(&*thread.mpi, std::move(own));
  }

  MpiState read_state() {
    MpiState state;
    if (mpi_.is_running && !*mpi_.is_running) return state;
    state.thread_multiple = mpi_.is_running ? mpi_.queries.has_thread_multiple() : std::nullopt;
    state.world_size = mpi_.is_running ? mpi_.queries.world_size() : std::nullopt;
    state.is_recorded = find_recorder(code_.process()) != nullptr;
    if (!mpi_.table) {
      state.requests_unknown_because =
          mpi_.table.reason() +
          (mpi_.posted ? "; only the receives that a call waits for are read" : "") +
          (state.is_recorded ? "" : "; the recorder would show them");
    }
    for (const MpiRequest& request : mpi_.table ? mpi_.table->active : std::vector<MpiRequest>()) {
      if (request.may_be_complete) {
        state.requests_unknown_because =
            "the library could not be asked which of the recorded ones are complete";
      } else if (!request.internal && request.kind != MpiRequest::Kind::kOther)
        state.pending.push_back(mpi_.transfer_of(request));
    }
    if (!mpi_.is_running) state.unexpected_unknown_because = mpi_.is_running.reason();
    // By then the library has taken down what a probe needs.
    const auto is_finalizing = [](const Thread& each) {
      return each.mpi && each.mpi->kind == CallKind::kFinalize;
    };
    if (mpi_.is_running && find_first(snapshot_.threads, is_finalizing) == nullptr)
      add_unexpected(state);
    return state;
  }

  // A process that is not running has not taken in the messages that were sent to it since.
  void check_for_arrivals() {
    std::vector<Address> words;
    std::uint64_t on = mpi_.library.world;
    for (const auto& [call, own] : own_requests_) {
      for (const MpiRequest* request : own) {
        if (!request->completion.is_null()) words.push_back(request->completion);
        if (!mpi_.queries.has_world()) on = request->communicator.value_or(on);
      }
    }
    if (words.empty() || !mpi_.is_running || !*mpi_.is_running) return;
    words = mpi_.queries.changed_by_progress(on, words).value_or(std::vector<Address>());
    const std::set<Address> changed(words.begin(), words.end());
    for (const auto& [call, own] : own_requests_) {
      const auto completes = [&](const MpiRequest* each) {
        return changed.contains(each->completion);
      };
      call->can_advance = any_of(own, completes);
    }
  }

  void read_failure(const ThreadInspection& threads, const Symbolizer& symbolizer,
                    Snapshot& snapshot) {
    // After a crash in MPI the library's queues are not asked for, but its state and its types are.
    std::optional<LibraryQueries> after_crash;
    if (snapshot.crash && snapshot.crashed_call() != nullptr)
      after_crash.emplace(code_.process(), mpi_.library,
                          replica_thread(code_.process(), options_, snapshot, true));
    if (after_crash && is_starting_or_ending_) after_crash->ignore_sessions();
    LibraryQueries& queries = after_crash ? *after_crash : mpi_.queries;
    CallDescriber describer(
        code_.process(), mpi_.library, queries,
        [&](std::uint64_t handle) { return mpi_.communicator(handle); },
        snapshot.mpi->world_size ? snapshot.mpi->world_size : snapshot.size);
    read_failed_call({code_, mpi_.library, queries, mpi_.table, describer, threads, symbolizer,
                      options_.error_code},
                     snapshot);
  }

 private:
  bool is_internal(std::uint64_t communicator) const {
    return mpi_.table && mpi_.table->contexts.contains(communicator) &&
           !contains(mpi_.table->communicators, communicator);
  }

  void add_unexpected(MpiState& state) {
    if (mpi_.queries.is_known_to_have_nothing_unexpected()) return;
    std::vector<std::uint64_t> handles;
    if (mpi_.queries.has_world()) handles.push_back(mpi_.library.world);
    for (const auto& [handle, known] : mpi_.communicators) {
      if (known && !known->is_world && !is_internal(handle)) add_once(handles, handle);
    }
    const std::size_t in_use = handles.size();
    for (const std::uint64_t handle : mpi_.queries.numbered_communicators(kMaxCommunicatorsProbed))
      add_once(handles, handle);
    for (const std::uint64_t handle :
         mpi_.table ? mpi_.table->communicators : std::vector<std::uint64_t>())
      add_once(handles, handle);
    for (std::size_t i = 0; i < std::min(handles.size(), kMaxCommunicatorsProbed); ++i) {
      const auto messages = mpi_.queries.unexpected(handles[i]);
      if (!messages) {
        // A communicator that no call uses may be half made.
        if (i < in_use) state.unexpected_unknown_because = messages.reason();
        return;
      }
      for (Transfer message : *messages) {
        message.communicator = mpi_.communicator(handles[i]);
        message.peer = mpi_.world_rank(message.communicator, message.peer);
        state.pending.push_back(std::move(message));
      }
    }
  }

  Code& code_;
  MpiOptions options_;
  const Snapshot& snapshot_;
  Known<Address> thread_pointer_;
  RankState mpi_;
  bool is_starting_or_ending_;
  std::vector<std::pair<Operation*, Requests>> own_requests_;
};

}  // namespace

void inspect_mpi(Code& code, const LinkMap& link_map, const ThreadInspection& threads,
                 const Symbolizer& symbolizer, const MpiOptions& options, Snapshot& snapshot) {
  const std::vector<std::optional<CallSite>>& sites = threads.mpi_sites();
  const auto library = find_mpi_library(code.process(), link_map, snapshot);
  if (!library) return;
  const bool is_starting_or_ending = any_of(sites, [](const std::optional<CallSite>& each) {
    return each && (each->signature.kind == CallKind::kInit ||
                    each->signature.kind == CallKind::kFinalize ||
                    each->name == "MPI_Session_init" || each->name == "MPI_Session_finalize");
  });
  MpiInspection inspection(code, *library, options, is_starting_or_ending, snapshot);
  for (std::size_t i = 0; i < sites.size(); ++i) {
    if (sites[i]) inspection.read_call(*sites[i], snapshot.threads[i]);
  }
  snapshot.mpi = inspection.read_state();
  if (snapshot.from_core || snapshot.exit || is_under_debugger(snapshot.run_state) ||
      snapshot.run_state == RunState::kStopped)
    inspection.check_for_arrivals();
  if (!options.fingerprints_only) inspection.read_failure(threads, symbolizer, snapshot);
}

}  // namespace mpiwhy
