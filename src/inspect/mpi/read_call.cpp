#include "inspect/mpi/read_call.h"

#include <set>

#include "base/containers.h"
#include "inspect/mpi/call_fingerprints.h"
#include "inspect/mpi/open_mpi_trees.h"
#include "inspect/threads/fingerprint.h"

namespace mpiwhy {
namespace {

namespace letter = parameter;

constexpr std::size_t kMaxStringTag = 1024;

// The value of the field, if all the requests agree on it.
template <typename Field>
Field common(const Requests& requests, Field MpiRequest::*field) {
  const auto differs = [&](const MpiRequest* each) {
    return each->*field != requests.front()->*field;
  };
  if (requests.empty() || any_of(requests, differs)) return std::nullopt;
  return requests.front()->*field;
}

class MpiCallReader {
 public:
  MpiCallReader(Code& code, RankState& mpi, const MpiOptions& options, const Snapshot& snapshot)
      : code_(code),
        memory_(code.process().memory()),
        mpi_(mpi),
        options_(options),
        snapshot_(snapshot) {}

  Requests read(const CallSite& site, Thread& thread) {
    const Signature& signature = site.signature;
    Operation& call = thread.mpi.emplace(
        Operation{std::string(site.name), signature.kind, signature.polls, site.caller});
    const records::MpiThread* kept =
        mpi_.recorded ? mpi_.recorded->call_of(thread.tid, site.name) : nullptr;
    const Arguments arguments(code_, site, mpi_.library.abi,
                              kept != nullptr ? std::span<const std::uint64_t>(kept->arguments)
                                              : std::span<const std::uint64_t>());
    call.count =
        arguments.number(signature.has(letter::kCount) ? letter::kCount : letter::kRequestCount);
    call.communicator = communicator_of(site, arguments);
    call.has_root = signature.has(letter::kRoot);
    call.root = mpi_.world_rank(call.communicator, root_of(site, arguments));
    if (const auto text = arguments.word(letter::kStringTag))
      call.string_tag = code_.process().string_at(Address(*text), kMaxStringTag);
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
    prepare_for_comparison(site, kept, mpi_.table ? own : Requests(), thread);
    return own;
  }

 private:
  CommunicatorPointer communicator_of(const CallSite& site, const Arguments& arguments) {
    if (site.signature.kind == CallKind::kInit || site.signature.kind == CallKind::kFinalize)
      return mpi_.communicator(mpi_.library.world);
    if (const auto group = arguments.word(letter::kGroup);
        group && mpi_.is_running && *mpi_.is_running) {
      auto members = mpi_.queries.group_of("", *group);
      if (!members) return nullptr;
      members->name = "the group";
      return std::make_shared<const Communicator>(std::move(*members));
    }
    const bool is_file = site.signature.has(letter::kFile);
    const auto object = arguments.word(is_file ? letter::kFile : letter::kWindow);
    if (!object) return mpi_.communicator(arguments.word(letter::kCommunicator));
    auto group = mpi_.queries.group_of(is_file ? "File_get_group" : "Win_get_group", *object);
    if (!group) return nullptr;
    group->name = is_file ? "the file's group" : "the window's group";
    return std::make_shared<const Communicator>(std::move(*group));
  }

  std::optional<int> root_of(const CallSite& site, const Arguments& arguments) {
    const auto root = arguments.number(letter::kRoot);
    const auto handle = arguments.word(letter::kCommunicator);
    const auto tree = root || !handle ? std::nullopt : find_broadcast_tree(code_, site);
    if (!tree) return root;
    // A hierarchical broadcast uses communicators of its own, with other roots.
    const auto used = tree->communicator ? tree->communicator
                                         : common(internal_requests(), &MpiRequest::communicator);
    return used == handle ? std::optional(tree->root) : std::nullopt;
  }

  Requests internal_requests() const {
    Requests found;
    if (!mpi_.table) return found;
    for (const MpiRequest& request : mpi_.table->active) {
      if (request.internal) found.push_back(&request);
    }
    return found;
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
      known.peer = known.peer == mpi_.library.abi.any_source ? kAny : kNobody;
    if (!sends && known.tag == mpi_.library.abi.any_tag) known.tag = kAny;
    // Later samples ask the library nothing, and must find the same requests.
    if (known.communicator == mpi_.library.world)
      known.world_peer = mpi_.world_rank(call.communicator, known.peer);
    if (const auto buffer = arguments.word(sends ? letter::kSendBuffer : letter::kReceiveBuffer))
      known.buffer = Address(*buffer);

    if (const auto& on = call.communicator;
        !sends && !mpi_.table && on && (on->is_world || on->context))
      complete_from_ucx(code_.process(), site, on->context.value_or(0), known);

    const bool probes = is_probe(site.name);
    if (mpi_.posted && !sends && !probes && call.kind == CallKind::kPointToPoint &&
        known.peer != kNobody && !(known.peer && known.tag && known.communicator))
      complete_from_posted(site, known);
    const bool has_request = mpi_.table && mpi_.table->lists_blocking_calls && !probes &&
                             call.kind == CallKind::kPointToPoint;
    const Requests found = has_request && known.peer != kNobody
                               ? own_requests(memory_, site, *mpi_.table, known)
                               : Requests();
    if (!known.communicator) known.communicator = common(found, &MpiRequest::communicator);
    if (!known.peer) known.peer = common(found, &MpiRequest::peer);
    if (!known.world_peer) known.world_peer = common(found, &MpiRequest::world_peer);
    if (!known.tag) known.tag = common(found, &MpiRequest::tag);
    known.bytes = common(found, &MpiRequest::bytes);
    own.insert(own.end(), found.begin(), found.end());

    call.transfers.push_back(mpi_.transfer_of(known));
    const bool is_exchange =
        site.signature.has(letter::kSource) && site.signature.has(letter::kDestination);
    const bool is_done = known.peer == kNobody || (is_exchange && has_request && found.empty());
    if (!is_done) call.outstanding.push_back(call.transfers.back());
    call.shows_no_request = has_request && own.empty();
    call.needs_only_some = is_exchange && !has_request;
  }

  // In MPI_Intercomm_create the two leaders exchange messages, and the rest wait for their own.
  void add_leaders(const Arguments& arguments, Operation& call) {
    const auto leader = mpi_.world_rank(call.communicator, arguments.number(letter::kLocalLeader));
    if (!leader) return;
    Transfer receive{Transfer::Kind::kReceive, leader, std::nullopt, call.communicator};
    if (leader == snapshot_.rank) {
      receive.communicator = mpi_.communicator(arguments.word(letter::kPeerCommunicator));
      receive.peer = mpi_.world_rank(receive.communicator, arguments.number(letter::kRemoteLeader));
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
    for (const MpiRequest& each : mpi_.posted->list()) {
      if (!is_held_by_call(site, each.address)) continue;
      const MpiRequest* read = mpi_.posted->read(each.handle, known.communicator);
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
    const auto handles = awaited_handles(memory_, site, arguments, mpi_.library.abi);
    std::optional<AwaitedRequests> awaited;
    if (handles && mpi_.table) awaited = awaited_requests(*handles, *mpi_.table);
    if (handles && mpi_.posted) awaited = mpi_.posted->awaited(*handles);
    call.waits_for_more = !awaited || awaited->has_others;
    if (!awaited) return;
    own = awaited->pending;
    for (const MpiRequest* request : own) {
      call.needs_only_some = call.needs_only_some || (request->may_be_complete && own.size() > 1);
      if (request->kind == MpiRequest::Kind::kOther) {
        call.waits_for_more = true;
      } else {
        call.transfers.push_back(mpi_.transfer_of(*request));
      }
    }
    call.outstanding = call.transfers;
    if (call.transfers.size() == 1) call.communicator = call.transfers.front().communicator;
  }

  void add_internal(const Arguments& arguments, Operation& call, Requests& own) {
    if (!mpi_.table || !mpi_.table->lists_blocking_calls) return;
    append(own, internal_requests());
    call.shows_no_request = own.empty();
    // The internal requests name the communicator, unless a non-blocking collective has some too.
    auto handle = arguments.word(letter::kCommunicator);
    const auto is_other = [](const MpiRequest& each) {
      return each.kind == MpiRequest::Kind::kOther;
    };
    if (!handle && !call.communicator && find_first(mpi_.table->active, is_other) == nullptr) {
      handle = common(own, &MpiRequest::on_behalf_of);
      call.communicator = mpi_.communicator(handle);
    }
    std::set<int> peers;
    for (const MpiRequest* request : own) {
      const bool is_for_call =
          handle && (request->communicator == handle || request->on_behalf_of == handle);
      const auto peer = is_for_call ? mpi_.transfer_of(*request).peer : std::nullopt;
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
      const auto started = mpi_.recorded->collective_of(
          mpi_.library.abi.handles_are_pointers ? word : word & UINT32_MAX);
      if (!started || (own.empty() && !call.waits_for_more)) return;
      handle = started->communicator;
      round = started->round;
      call.communicator = mpi_.communicator(handle);
      call.awaited_collective = started->name;
      call.kind = kind_of_non_blocking(started->name);
      call.count.reset();
      call.waits_for_more = false;
    }
    if (!handle || round == 0) return;
    call.recent_collectives = mpi_.recorded->recent_collectives(*handle);
    if (!call.recent_collectives.empty()) call.round = round;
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
  RankState& mpi_;
  const MpiOptions& options_;
  const Snapshot& snapshot_;
};

}  // namespace

Requests read_mpi_call(Code& code, RankState& mpi, const MpiOptions& options,
                       const Snapshot& snapshot, const CallSite& site, Thread& thread) {
  return MpiCallReader(code, mpi, options, snapshot).read(site, thread);
}

}  // namespace mpiwhy
