#include "diagnose/mpi/message_sizes.h"

#include "base/containers.h"
#include "base/text.h"
#include "known/launchers.h"
#include "wording/mpi_calls.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxSendersNamed = 2;
constexpr std::int64_t kMaxRequestHandleSize = 8;

std::optional<std::uint64_t> product_of(const MpiCall& call, WordList counts, WordList types) {
  const auto count = call.value_of(counts);
  const MpiArgument* type = call.argument(types);
  if (!count || *count < 0 || type == nullptr || !type->size) return std::nullopt;
  return *count * *type->size;
}

// A message that one rank has sent, or is sending.
struct SentMessage {
  int rank = 0;
  std::uint64_t bytes = 0;
  std::string place;
  const MpiCall* call = nullptr;  // null if it was read from a pending request
};

std::string at_place(const Frame* frame) {
  if (frame == nullptr) return "";
  return frame->file && frame->line
             ? fmt::format(" at {}:{}", base_name(*frame->file), *frame->line)
             : " in " + describe(*frame);
}

// A call that Python made returns into the binding, which is no place to show.
std::string place_of_call(const Snapshot& process, const MpiCall& call) {
  const Module* module = call.caller ? process.module_of(*call.caller) : nullptr;
  return module != nullptr && !module->is_python ? at_place(&*call.caller) : "";
}

// Nothing for a wildcard, or if it is unknown.
std::optional<int> world_rank_in(const MpiCall& call, std::string_view parameter) {
  const auto rank = call.value_of(parameter);
  if (!rank || *rank < 0) return std::nullopt;
  const MpiArgument* communicator = call.argument("comm");
  if (communicator != nullptr && communicator->label == "MPI_COMM_WORLD")
    return static_cast<int>(*rank);
  if (!call.communicator || *rank >= std::ssize(call.communicator->peers())) return std::nullopt;
  return call.communicator->peers()[*rank];
}

bool is_collective_call(const MpiCall& call) {
  return call.argument("comm") != nullptr && call.argument("dest source") == nullptr;
}

// One rank's share of a collective: its item of `counts`, or else the count that all have.
std::optional<std::uint64_t> share_of(const MpiCall& call, bool is_sent, int rank) {
  const MpiArgument* array = call.argument(is_sent ? "sendcounts" : "recvcounts");
  if (array == nullptr) return is_sent ? bytes_sent(call) : bytes_of_room(call);
  const MpiArgument* type = call.argument(is_sent ? "sendtype" : "recvtype");
  if (!call.communicator || type == nullptr || !type->size) return std::nullopt;
  const std::vector<int>& peers = call.communicator->peers();
  const auto found = std::find(peers.begin(), peers.end(), rank);
  if (!call.communicator->is_world && found == peers.end()) return std::nullopt;
  const std::size_t index = call.communicator->is_world ? rank : found - peers.begin();
  return index < array->counts.size() ? std::optional(array->counts[index] * *type->size)
                                      : std::nullopt;
}

class SenderSearch {
 public:
  SenderSearch(const Job& job, const Snapshot& receiver) : receiver_(receiver) {
    for (const Snapshot& each : job.processes) {
      if (each.rank && each.job == receiver.job && each.size == receiver.size)
        ranks_.push_back(&each);
    }
  }

  // All that the receive could match.
  std::vector<SentMessage> sends_for(const MpiCall& receive) const {
    const auto source = world_rank_in(receive, "source");
    const auto tag = receive.value_of("tag recvtag");
    const auto has_tag = [&](std::optional<std::int64_t> sent) {
      return tag == kAny || (tag && tag == sent);
    };
    const MpiArgument* named = receive.argument("source");
    std::vector<SentMessage> messages;
    for (const Snapshot* sender : ranks_) {
      if (source != sender->rank && named->label != "MPI_ANY_SOURCE") continue;
      const std::size_t before = messages.size();
      for (const MpiCall& call : sender->recent_calls) {
        const auto bytes = bytes_sent(call);
        if (bytes && world_rank_in(call, "dest") == receiver_.rank &&
            has_tag(call.value_of("tag sendtag")) &&
            may_be_same(call.communicator, receive.communicator))
          messages.push_back({*sender->rank, *bytes, place_of_call(*sender, call), &call});
      }
      if (messages.size() != before) continue;
      for (const Thread& thread : sender->threads) {
        for (const Transfer& each : thread.mpi ? thread.mpi->transfers : std::vector<Transfer>()) {
          if (each.kind == Transfer::Kind::kSend && each.peer == receiver_.rank && each.bytes &&
              has_tag(each.tag) && may_be_same(each.communicator, receive.communicator))
            messages.push_back({*sender->rank, *each.bytes, at_place(sender->place_of(thread))});
        }
      }
    }
    return messages;
  }

  // What each rank gave to the same collective, where that is what this rank gets.
  std::vector<SentMessage> parts_for(const MpiCall& collective) const {
    const bool is_from_root =
        lists_word("MPI_Bcast MPI_Ibcast MPI_Scatter MPI_Scatterv", collective.name);
    std::vector<SentMessage> messages;
    for (const Snapshot* sender : ranks_) {
      // Of calls that are alike only the latest is kept, so a later round stands for this one.
      const MpiCall* same = find_first(sender->recent_calls, [&](const MpiCall& each) {
        return each.name == collective.name && collective.round && each.round >= collective.round &&
               may_be_same(each.communicator, collective.communicator);
      });
      if (sender == &receiver_) same = &collective;
      const MpiArgument* buffer = same != nullptr ? same->argument("sendbuf") : nullptr;
      const auto bytes = same != nullptr ? share_of(*same, true, *receiver_.rank) : std::nullopt;
      if (!bytes ||
          (buffer != nullptr && buffer->label == "MPI_IN_PLACE" &&
           same->argument("sendcount sendcounts") != nullptr) ||
          (is_from_root && world_rank_in(collective, "root") != sender->rank))
        continue;
      messages.push_back({*sender->rank, *bytes, place_of_call(*sender, *same), same});
    }
    return messages;
  }

 private:
  const Snapshot& receiver_;
  std::vector<const Snapshot*> ranks_;
};

// The receives that a wait or a test may have completed, the latest first.
std::vector<const MpiCall*> receives_of_wait(const Snapshot& process, const MpiCall& wait) {
  const auto array = wait.value_of("request requests");
  const std::int64_t reach = wait.value_of("count").value_or(1) * kMaxRequestHandleSize;
  std::vector<const MpiCall*> named;
  std::vector<const MpiCall*> all;  // A binding gives each call its own copy of a request.
  for (std::size_t index = process.recent_calls.size(); index-- > 0;) {
    const MpiCall* call = &process.recent_calls[index];
    const auto request = call->value_of("request");
    if (!request || call->argument("source") == nullptr) continue;
    all.push_back(call);
    if (array && *request >= *array && *request < *array + reach) named.push_back(call);
  }
  return named.empty() ? all : named;
}

std::vector<std::string> size_evidence(const Snapshot& receiver, const MpiCall& receive,
                                       bool is_failed_call, std::uint64_t room,
                                       const std::vector<SentMessage>& larger) {
  const Thread* thread = receiver.ending_thread();
  std::string place = place_of_call(receiver, receive);
  if (is_failed_call && receiver.python && receiver.python->raised_at) {
    place = at_place(&*receiver.python->raised_at);
  } else if (is_failed_call && thread != nullptr && thread->mpi) {
    place = at_place(receiver.place_of(*thread));
  }
  std::vector<std::string> senders;
  for (std::size_t index = larger.size(); index-- > 0;) {
    const SentMessage& each = larger[index];
    if (senders.size() < (is_collective_call(receive) ? 1 : kMaxSendersNamed))
      add_once(senders, fmt::format("rank {} sent {} bytes{}", each.rank, each.bytes, each.place));
  }
  std::vector<std::string> evidence = {
      fmt::format("{}; rank {} has room for {}{}{}", join(senders, ", or "), *receiver.rank, room,
                  is_collective_call(receive) && receive.argument("recvcount") != nullptr &&
                          receive.argument("sendcounts") == nullptr
                      ? " from each rank"
                      : "",
                  place)};
  if (const MpiCall* send = larger.back().call; send != nullptr && send != &receive)
    evidence.push_back(fmt::format("rank {} called {}", larger.back().rank, call_text(*send)));
  if (!is_failed_call) evidence.push_back("the receive was " + call_text(receive));
  return evidence;
}

// For MPI_Gatherv and its kin, where each sender has a room of its own.
std::vector<std::string> compare_shares(const SenderSearch& search, const Snapshot& receiver,
                                        const MpiCall& collective) {
  // Only the root's counts mean anything.
  if (collective.name == "MPI_Gatherv" && world_rank_in(collective, "root") != receiver.rank)
    return {};
  for (const SentMessage& each : search.parts_for(collective)) {
    const auto room = share_of(collective, false, each.rank);
    if (!room || each.bytes <= *room) continue;
    std::vector<std::string> evidence = size_evidence(receiver, collective, true, *room, {each});
    evidence.front() += ", by its recvcounts for that rank";
    return evidence;
  }
  return {};
}

}  // namespace

std::optional<std::uint64_t> bytes_sent(const MpiCall& call) {
  return product_of(call, "sendcount count", "sendtype datatype");
}

std::optional<std::uint64_t> bytes_of_room(const MpiCall& call) {
  return product_of(call, "recvcount count", "recvtype datatype");
}

std::optional<Range> buffer_of_call(const MpiCall& call, std::string_view parameter) {
  const MpiArgument* buffer = call.argument(parameter);
  const bool is_sent =
      parameter == "sendbuf" || (parameter == "buf" && call.argument("dest") != nullptr);
  const MpiArgument* type = call.argument(is_sent ? "sendtype datatype" : "recvtype datatype");
  const auto part = is_sent ? bytes_sent(call) : bytes_of_room(call);
  if (buffer == nullptr || !buffer->value || buffer->is_invalid || buffer->label || !part ||
      !type->label)
    return std::nullopt;
  const bool has_all_parts = lists_word(
      is_sent ? "MPI_Scatter MPI_Alltoall" : "MPI_Gather MPI_Allgather MPI_Alltoall", call.name);
  const MpiArgument* communicator = call.argument("comm");
  const std::uint64_t parts =
      has_all_parts && communicator != nullptr ? communicator->size.value_or(1) : 1;
  return Range{Address(*buffer->value), Address(*buffer->value) + *part * parts};
}

std::vector<std::string> compare_message_sizes(const Job& job, const Snapshot& receiver,
                                               const MpiCall& failed) {
  if (!receiver.rank) return {};
  const SenderSearch search(job, receiver);
  if (failed.argument("recvcounts") != nullptr) return compare_shares(search, receiver, failed);
  const bool is_wait = failed.argument("comm") == nullptr;
  std::vector<std::string> doubtful;
  for (const MpiCall* receive :
       is_wait ? receives_of_wait(receiver, failed) : std::vector{&failed}) {
    // In a gather, a rank that is not the root passes on parts of its own size.
    const bool is_relay =
        receive->name == "MPI_Gather" && world_rank_in(*receive, "root") != receiver.rank;
    const auto room = is_relay ? bytes_sent(*receive) : bytes_of_room(*receive);
    if (!room || (!is_collective_call(*receive) && receive->argument("source") == nullptr))
      continue;
    auto messages =
        is_collective_call(*receive) ? search.parts_for(*receive) : search.sends_for(*receive);
    const bool has_fitting =
        any_of(messages, [&](const SentMessage& each) { return each.bytes == room; });
    // MPICH also refuses a part of a collective that is too short.
    const bool has_larger =
        any_of(messages, [&](const SentMessage& each) { return each.bytes > room; });
    std::erase_if(messages, [&](const SentMessage& each) {
      return has_larger || !is_collective_call(*receive) ? each.bytes <= room : each.bytes == room;
    });
    if (messages.empty()) continue;
    auto evidence = size_evidence(receiver, *receive, !is_wait, *room, messages);
    if (!is_wait || !has_fitting) return evidence;
    if (doubtful.empty()) doubtful = std::move(evidence);
  }
  if (!doubtful.empty()) doubtful.front().insert(0, "perhaps ");
  return doubtful;
}

}  // namespace mpiwhy
