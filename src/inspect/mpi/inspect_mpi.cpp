#include "inspect/mpi/inspect_mpi.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/containers.h"
#include "inspect/loader/thread_storage.h"
#include "inspect/mpi/call_fingerprints.h"
#include "inspect/mpi/call_requests.h"
#include "inspect/mpi/failed_call.h"
#include "inspect/mpi/library_queries.h"
#include "inspect/mpi/posted_receives.h"
#include "inspect/mpi/recorded_mpi.h"
#include "inspect/recorder.h"
#include "inspect/threads/fingerprint.h"

namespace mpiwhy {
namespace {

namespace letter = parameter;

constexpr std::size_t kMaxCommunicatorsProbed = 16;
constexpr int kMaxWorldSize = 1 << 24;

Known<Address> replica_thread(Process& process, const MpiOptions& options, const Snapshot& snapshot,
                              bool has_crashed_in_mpi = false) {
  if (!options.use_replica) return Unknown{"--no-replica was given"};
  if (options.fingerprints_only || (snapshot.crash && !has_crashed_in_mpi))
    return Unknown{"the process has crashed"};
  if (const auto pointer = some_thread_pointer(process, 0)) return *pointer;
  return Unknown{"no thread's TLS was found"};
}

// The value of the field, if all the requests agree on it.
template <typename Field>
Field common(const Requests& requests, Field MpiRequest::*field) {
  const auto differs = [&](const MpiRequest* each) {
    return each->*field != requests.front()->*field;
  };
  if (requests.empty() || any_of(requests, differs)) return std::nullopt;
  return requests.front()->*field;
}

class MpiInspection {
 public:
  MpiInspection(Code& code, const MpiLibrary& library, const MpiOptions& options,
                bool is_starting_or_ending, Snapshot& snapshot)
      : code_(code),
        memory_(code.process().memory()),
        library_(library),
        options_(options),
        snapshot_(snapshot),
        table_(read_requests(code.process(), library.internals, library.code_base, snapshot.size)),
        thread_pointer_(replica_thread(code.process(), options, snapshot)),
        queries_(code.process(), library, thread_pointer_),
        is_starting_or_ending_(is_starting_or_ending) {
    if (is_starting_or_ending) queries_.ignore_sessions();
    is_running_ = queries_.is_running();
    for (std::size_t i = 0;
         table_ && library.code_base == MpiCodeBase::kOpenMpi && i < table_->active.size(); ++i) {
      if (auto& on = (*table_).active[i].communicator)
        on = library.handle_of_open_mpi_communicator(Address(*on));
    }
    communicators_[library.world] =
        std::make_shared<const Communicator>(Communicator{"MPI_COMM_WORLD", true});
    const auto found = RecordedMpi::find(code.process());
    if (found && !*found)
      snapshot.unread.push_back({"the recorder's MPI records", found->reason()});
    if (found && *found) recorded_ = **found;
    if (!table_ && recorded_) table_ = recorded_->requests(library, queries_);
    if (!table_ && is_running_ && *is_running_)
      posted_.emplace(code.process(), library_, *thread_pointer_,
                      [this](std::uint64_t handle) { return peers_in(handle); });
  }

  void read_call(const CallSite& site, Thread& thread) {
    const Signature& signature = site.signature;
    Operation& call = thread.mpi.emplace(
        Operation{std::string(site.name), signature.kind, signature.polls, site.caller});
    const records::MpiThread* kept =
        recorded_ ? recorded_->call_of(thread.tid, site.name) : nullptr;
    const Arguments arguments(code_, site, library_.abi,
                              kept != nullptr ? std::span<const std::uint64_t>(kept->arguments)
                                              : std::span<const std::uint64_t>());
    call.count =
        arguments.number(signature.has(letter::kCount) ? letter::kCount : letter::kRequestCount);
    call.communicator = communicator_of(site, arguments);
    call.has_root = signature.has(letter::kRoot);
    call.root = world_rank(call.communicator, arguments.number(letter::kRoot));
    if (const auto text = arguments.word(letter::kStringTag))
      call.string_tag = string_at(Address(*text));
    const bool has_crashed = snapshot_.crash && snapshot_.crash->tid == thread.tid;
    call.is_in_callback =
        is_in_callback(code_.process(), site, has_crashed ? snapshot_.crash->frame.depth : 0);

    Requests own;
    if (signature.has(letter::kSource))
      add_transfer(site, arguments, MpiRequest::Kind::kReceive, call, own);
    if (signature.has(letter::kDestination))
      add_transfer(site, arguments, MpiRequest::Kind::kSend, call, own);
    if (signature.has(letter::kLocalLeader)) add_leaders(arguments, call);
    if (signature.has(letter::kRequests)) add_awaited(site, arguments, call, own);
    if (call.kind == CallKind::kBarrier || call.kind == CallKind::kCollective)
      add_internal(arguments, call, own);
    if (!call.communicator && call.kind == CallKind::kPointToPoint)
      call.communicator = call.transfers.front().communicator;
    for (const char which : {letter::kSendBuffer, letter::kReceiveBuffer}) {
      if (const auto buffer = arguments.word(which)) add_once(call.buffers, Address(*buffer));
    }
    for (const MpiRequest* request : own) {
      if (request->buffer && !request->internal) call.buffers.push_back(*request->buffer);
    }
    if (kept != nullptr) add_round(*kept, arguments, own, call);
    call.return_depth = site.outer_frames().empty() ? 0 : site.call.callee + 1;
    // Later samples ask the library nothing, so they would not find those that were learned.
    prepare_for_comparison(site, kept, table_ ? own : Requests(), thread);
    own_requests_.emplace_back(&call, std::move(own));
  }

  MpiState read_state() {
    MpiState state;
    if (is_running_ && !*is_running_) return state;
    state.thread_multiple = is_running_ ? queries_.has_thread_multiple() : std::nullopt;
    state.world_size = is_running_ ? queries_.world_size() : std::nullopt;
    state.is_recorded = find_recorder(code_.process()) != nullptr;
    if (!table_) {
      state.requests_unknown_because =
          table_.reason() + (posted_ ? "; only the receives that a call waits for are read" : "") +
          (state.is_recorded ? "" : "; the recorder would show them");
    }
    for (const MpiRequest& request : table_ ? table_->active : std::vector<MpiRequest>()) {
      if (request.may_be_complete) {
        state.requests_unknown_because =
            "the library could not be asked which of the recorded ones are complete";
      } else if (!request.internal && request.kind != MpiRequest::Kind::kOther)
        state.pending.push_back(transfer_of(request));
    }
    if (!is_running_) state.unexpected_unknown_because = is_running_.reason();
    // By then the library has taken down what a probe needs.
    const auto is_finalizing = [](const Thread& each) {
      return each.mpi && each.mpi->kind == CallKind::kFinalize;
    };
    if (is_running_ && find_first(snapshot_.threads, is_finalizing) == nullptr)
      add_unexpected(state);
    return state;
  }

  // A process that is not running has not taken in the messages that were sent to it since.
  void check_for_arrivals() {
    std::vector<Address> words;
    std::uint64_t on = library_.world;
    for (const auto& [call, own] : own_requests_) {
      for (const MpiRequest* request : own) {
        if (!request->completion.is_null()) words.push_back(request->completion);
        if (!queries_.has_world()) on = request->communicator.value_or(on);
      }
    }
    if (words.empty() || !is_running_ || !*is_running_) return;
    words = queries_.changed_by_progress(on, words).value_or(std::vector<Address>());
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
      after_crash.emplace(code_.process(), library_,
                          replica_thread(code_.process(), options_, snapshot, true));
    if (after_crash && is_starting_or_ending_) after_crash->ignore_sessions();
    LibraryQueries& queries = after_crash ? *after_crash : queries_;
    CallDescriber describer(
        code_.process(), library_, queries,
        [&](std::uint64_t handle) { return communicator(handle); },
        snapshot.mpi->world_size ? snapshot.mpi->world_size : snapshot.size);
    read_failed_call(
        {code_, library_, queries, table_, describer, threads, symbolizer, options_.error_code},
        snapshot);
  }

 private:
  // A core lacks the program's constants.
  std::optional<std::string> string_at(Address address) {
    constexpr std::uint64_t kMaxLength = 1024;
    const Bytes constant = slice(code_.process().constant_bytes(address), 0, kMaxLength);
    return constant.empty() ? memory_.string(address, kMaxLength)
                            : std::string(load_string(constant));
  }

  CommunicatorPointer communicator(std::optional<std::uint64_t> handle) {
    if (!handle) return nullptr;
    const auto [known, is_new] = communicators_.try_emplace(*handle);
    if (!is_new || !is_running_ || !*is_running_) return known->second;
    auto found = queries_.communicator(*handle);
    if (!found) return nullptr;
    if (table_ && table_->contexts.contains(*handle)) found->context = table_->contexts.at(*handle);
    if (!found->context && recorded_) found->context = recorded_->context_of(*handle);
    return known->second = std::make_shared<const Communicator>(std::move(*found));
  }

  std::vector<int> peers_in(std::uint64_t handle) {
    // It may be one of the library's own, which must not come to count as the program's.
    if (handle != library_.world)
      return queries_.communicator(handle).value_or(Communicator()).peers();
    std::vector<int> all(std::clamp(queries_.world_size().value_or(0), 0, kMaxWorldSize));
    std::iota(all.begin(), all.end(), 0);
    return all;
  }

  CommunicatorPointer communicator_of(const CallSite& site, const Arguments& arguments) {
    if (site.signature.kind == CallKind::kInit || site.signature.kind == CallKind::kFinalize)
      return communicator(library_.world);
    if (const auto group = arguments.word(letter::kGroup); group && is_running_ && *is_running_) {
      auto members = queries_.group_of("", *group);
      if (!members) return nullptr;
      members->name = "the group";
      return std::make_shared<const Communicator>(std::move(*members));
    }
    const bool is_file = site.signature.has(letter::kFile);
    const auto object = arguments.word(is_file ? letter::kFile : letter::kWindow);
    if (!object) return communicator(arguments.word(letter::kCommunicator));
    auto group = queries_.group_of(is_file ? "File_get_group" : "Win_get_group", *object);
    if (!group) return nullptr;
    group->name = is_file ? "the file's group" : "the window's group";
    return std::make_shared<const Communicator>(std::move(*group));
  }

  std::optional<int> world_rank(const CommunicatorPointer& communicator,
                                std::optional<int> rank) const {
    if (!rank || *rank < 0 || !communicator) return std::nullopt;
    if (communicator->is_world)
      return *rank < snapshot_.size.value_or(INT32_MAX) ? rank : std::nullopt;
    const std::vector<int>& peers = communicator->peers();
    return *rank < std::ssize(peers) ? std::optional(peers[*rank]) : std::nullopt;
  }

  Transfer transfer_of(const MpiRequest& request) {
    Transfer transfer{
        request.kind == MpiRequest::Kind::kSend ? Transfer::Kind::kSend : Transfer::Kind::kReceive,
        request.world_peer, request.tag, communicator(request.communicator), request.bytes};
    if (request.peer.value_or(0) < 0) transfer.peer = request.peer;
    if (!transfer.peer) transfer.peer = world_rank(transfer.communicator, request.peer);
    return transfer;
  }

  // What the arguments have lost, the call's own request still has.
  void add_transfer(const CallSite& site, const Arguments& arguments, MpiRequest::Kind kind,
                    Operation& call, Requests& own) {
    const bool sends = kind == MpiRequest::Kind::kSend;
    MpiRequest known{.kind = kind};
    known.communicator = arguments.word(letter::kCommunicator);
    known.tag = arguments.number(sends ? letter::kSendTag : letter::kReceiveTag);
    known.peer = arguments.number(sends ? letter::kDestination : letter::kSource);
    if (known.peer && *known.peer < 0)
      known.peer = known.peer == library_.abi.any_source ? kAny : kNobody;
    if (!sends && known.tag == library_.abi.any_tag) known.tag = kAny;
    // Later samples ask the library nothing, and must find the same requests.
    if (known.communicator == library_.world)
      known.world_peer = world_rank(call.communicator, known.peer);
    if (const auto buffer = arguments.word(sends ? letter::kSendBuffer : letter::kReceiveBuffer))
      known.buffer = Address(*buffer);

    if (const auto& on = call.communicator;
        !sends && !table_ && on && (on->is_world || on->context))
      complete_from_ucx(code_.process(), site, on->context.value_or(0), known);

    const bool probes = is_probe(site.name);
    if (posted_ && !sends && !probes && call.kind == CallKind::kPointToPoint &&
        known.peer != kNobody && !(known.peer && known.tag && known.communicator))
      complete_from_posted(site, known);
    const bool has_request =
        table_ && table_->lists_blocking_calls && !probes && call.kind == CallKind::kPointToPoint;
    const Requests found = has_request && known.peer != kNobody
                               ? own_requests(memory_, site, *table_, known)
                               : Requests();
    if (!known.communicator) known.communicator = common(found, &MpiRequest::communicator);
    if (!known.peer) known.peer = common(found, &MpiRequest::peer);
    if (!known.world_peer) known.world_peer = common(found, &MpiRequest::world_peer);
    if (!known.tag) known.tag = common(found, &MpiRequest::tag);
    known.bytes = common(found, &MpiRequest::bytes);
    own.insert(own.end(), found.begin(), found.end());

    call.transfers.push_back(transfer_of(known));
    const bool is_exchange =
        site.signature.has(letter::kSource) && site.signature.has(letter::kDestination);
    const bool is_done = known.peer == kNobody || (is_exchange && has_request && found.empty());
    if (!is_done) call.outstanding.push_back(call.transfers.back());
    call.shows_no_request = has_request && own.empty();
    call.needs_only_some = is_exchange && !has_request;
  }

  // In MPI_Intercomm_create the two leaders exchange messages, and the rest wait for their own.
  void add_leaders(const Arguments& arguments, Operation& call) {
    const auto leader = world_rank(call.communicator, arguments.number(letter::kLocalLeader));
    if (!leader) return;
    Transfer receive{Transfer::Kind::kReceive, leader, std::nullopt, call.communicator};
    if (leader == snapshot_.rank) {
      receive.communicator = communicator(arguments.word(letter::kPeerCommunicator));
      receive.peer = world_rank(receive.communicator, arguments.number(letter::kRemoteLeader));
      receive.tag = arguments.number(letter::kSendTag);
      if (!receive.peer) return;
    }
    call.kind = CallKind::kPointToPoint;
    call.transfers = {receive};
    if (leader == snapshot_.rank) call.transfers.emplace_back(receive).kind = Transfer::Kind::kSend;
    call.outstanding = call.transfers;
    call.needs_only_some = true;
  }

  // The call may have no request in any pool, as in Intel MPI over libfabric.
  void complete_from_posted(const CallSite& site, MpiRequest& known) {
    Requests found;
    for (const MpiRequest& each : posted_->list()) {
      if (!is_held_by_call(site, each.address)) continue;
      const MpiRequest* read = posted_->read(each.handle, known.communicator);
      if (read == nullptr) return;
      found.push_back(read);
    }
    const auto peer = common(found, &MpiRequest::peer);
    const auto tag = common(found, &MpiRequest::tag);
    if ((known.peer && known.peer != peer) || (known.tag && known.tag != tag)) return;
    // The receive of an exchange may be over, and the library may be looking at another.
    if (site.signature.has(letter::kDestination) && !known.peer && !known.tag) return;
    known.peer = peer;
    known.tag = tag;
    if (!known.communicator) known.communicator = common(found, &MpiRequest::communicator);
  }

  void add_awaited(const CallSite& site, const Arguments& arguments, Operation& call,
                   Requests& own) {
    const auto handles = awaited_handles(memory_, site, arguments, library_.abi);
    std::optional<AwaitedRequests> awaited;
    if (handles && table_) awaited = awaited_requests(*handles, *table_);
    if (handles && posted_) awaited = posted_->awaited(*handles);
    call.waits_for_more = !awaited || awaited->has_others;
    if (!awaited) return;
    own = awaited->pending;
    for (const MpiRequest* request : own) {
      call.needs_only_some = call.needs_only_some || (request->may_be_complete && own.size() > 1);
      if (request->kind == MpiRequest::Kind::kOther) {
        call.waits_for_more = true;
      } else {
        call.transfers.push_back(transfer_of(*request));
      }
    }
    call.outstanding = call.transfers;
    if (call.transfers.size() == 1) call.communicator = call.transfers.front().communicator;
  }

  void add_internal(const Arguments& arguments, Operation& call, Requests& own) {
    if (!table_ || !table_->lists_blocking_calls) return;
    for (const MpiRequest& request : table_->active) {
      if (request.internal) own.push_back(&request);
    }
    call.shows_no_request = own.empty();
    // The internal requests name the communicator, unless a non-blocking collective has some too.
    auto handle = arguments.word(letter::kCommunicator);
    const auto is_other = [](const MpiRequest& each) {
      return each.kind == MpiRequest::Kind::kOther;
    };
    if (!handle && !call.communicator && find_first(table_->active, is_other) == nullptr) {
      handle = common(own, &MpiRequest::on_behalf_of);
      call.communicator = communicator(handle);
    }
    std::set<int> peers;
    for (const MpiRequest* request : own) {
      const bool is_for_call =
          handle && (request->communicator == handle || request->on_behalf_of == handle);
      const auto peer = is_for_call ? transfer_of(*request).peer : std::nullopt;
      if (!peer || *peer < 0) return call.internal_peers.clear();
      if (peers.insert(*peer).second) call.internal_peers.push_back(*peer);
    }
    const auto is_receive = [](const MpiRequest* each) {
      return each->kind == MpiRequest::Kind::kReceive;
    };
    call.only_receives = !own.empty() && all_of(own, is_receive);
  }

  // A wait for a non-blocking collective, and for nothing else, is in that collective.
  void add_round(const records::MpiThread& kept, const Arguments& arguments, const Requests& own,
                 Operation& call) {
    std::optional<std::uint64_t> handle = arguments.word(letter::kCommunicator);
    std::uint64_t round = kept.round;
    const auto array = arguments.word(letter::kRequests);
    if (array && !call.polls && call.count.value_or(1) == 1) {
      const auto word = memory_.word(Address(*array)).value_or(0);
      const auto started =
          recorded_->collective_of(library_.abi.handles_are_pointers ? word : word & UINT32_MAX);
      if (!started || (own.empty() && !call.waits_for_more)) return;
      handle = started->communicator;
      round = started->round;
      call.communicator = communicator(handle);
      call.awaited_collective = started->name;
      call.kind = kind_of_non_blocking(started->name);
      call.count.reset();
      call.waits_for_more = false;
    }
    if (!handle || round == 0) return;
    call.recent_collectives = recorded_->recent_collectives(*handle);
    if (!call.recent_collectives.empty()) call.round = round;
  }

  bool is_internal(std::uint64_t communicator) const {
    return table_ && table_->contexts.contains(communicator) &&
           !contains(table_->communicators, communicator);
  }

  void add_unexpected(MpiState& state) {
    if (queries_.is_known_to_have_nothing_unexpected()) return;
    std::vector<std::uint64_t> handles;
    if (queries_.has_world()) handles.push_back(library_.world);
    for (const auto& [handle, known] : communicators_) {
      if (known && !known->is_world && !is_internal(handle)) add_once(handles, handle);
    }
    const std::size_t in_use = handles.size();
    for (const std::uint64_t handle : queries_.numbered_communicators(kMaxCommunicatorsProbed))
      add_once(handles, handle);
    for (const std::uint64_t handle : table_ ? table_->communicators : std::vector<std::uint64_t>())
      add_once(handles, handle);
    for (std::size_t i = 0; i < std::min(handles.size(), kMaxCommunicatorsProbed); ++i) {
      const auto messages = queries_.unexpected(handles[i]);
      if (!messages) {
        // A communicator that no call uses may be half made.
        if (i < in_use) state.unexpected_unknown_because = messages.reason();
        return;
      }
      for (Transfer message : *messages) {
        message.communicator = communicator(handles[i]);
        message.peer = world_rank(message.communicator, message.peer);
        state.pending.push_back(std::move(message));
      }
    }
  }

  void prepare_for_comparison(const CallSite& site, const records::MpiThread* kept,
                              const Requests& own, Thread& thread) {
    if (snapshot_.from_core || snapshot_.run_state == RunState::kHeld) return;
    const bool is_counted = kept != nullptr && !site.signature.polls;
    Witness& witness = thread.progress.witness;
    if (awaits_numbered_receive(*thread.mpi, own)) witness = Witness::kSequenceNumber;
    if (is_counted) witness = Witness::kRecorder;
    const CallFingerprints& hashes = thread.call_fingerprints.emplace(
        take_call_fingerprints(code_.process(), site, own, thread,
                               options_.fingerprints_only && !thread.progress.has_own_witness()));
    Fingerprint print;
    print.add_places(site.outer_frames());
    if (!site.outer_frames().empty()) print.add_registers(site.outer_frames().front());
    if (is_counted) print.add(kept->calls);
    if (site.signature.polls) {
      print.add(hashes.requests);
      print.add(hashes.stack);
    }
    thread.fingerprint = print.value();
  }

  Code& code_;
  Memory& memory_;
  MpiLibrary library_;
  MpiOptions options_;
  const Snapshot& snapshot_;
  std::optional<RecordedMpi> recorded_;
  Known<RequestTable> table_;
  Known<Address> thread_pointer_;
  LibraryQueries queries_;
  bool is_starting_or_ending_;
  Known<bool> is_running_ = false;
  std::optional<PostedReceives> posted_;  // where there is no table
  std::map<std::uint64_t, CommunicatorPointer> communicators_;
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
