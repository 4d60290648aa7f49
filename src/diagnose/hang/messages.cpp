#include "diagnose/hang/messages.h"

#include <algorithm>

namespace mpiwhy {
namespace {

bool accepts_sender(const Transfer& receive, int sender) {
  return !receive.peer || receive.peer == kAny || receive.peer == sender;
}

bool accepts_envelope(const Transfer& receive, const Transfer& message) {
  return (!receive.tag || !message.tag || receive.tag == kAny || receive.tag == message.tag) &&
         may_be_same(receive.communicator, message.communicator);
}

}  // namespace

void Messages::add(const Snapshot& process) {
  const int rank = *process.rank;
  const auto add_one = [&](const Transfer& transfer) {
    if (transfer.kind == Transfer::Kind::kReceive) {
      receives_[rank].push_back(&transfer);
    } else if (transfer.peer && transfer.kind == Transfer::Kind::kSend) {
      incoming_[*transfer.peer].push_back({rank, &transfer});
    } else if (transfer.peer) {
      incoming_[rank].push_back({*transfer.peer, &transfer});
    }
  };
  if (!process.mpi) return;
  for (const Transfer& transfer : process.mpi->pending) add_one(transfer);
  // Where requests cannot be read, the calls' arguments are all that there is.
  for (const Thread& thread : process.threads) {
    if (!thread.mpi || thread.moved) continue;
    for (const Transfer& transfer : thread.mpi->outstanding) add_one(transfer);
  }
}

std::vector<Messages::Other> Messages::matches(int rank, const Transfer& transfer) const {
  std::vector<Other> found;
  if (transfer.kind == Transfer::Kind::kSend) {
    const auto receives = receives_.find(transfer.peer.value_or(kNobody));
    if (receives == receives_.end()) return {};
    for (const Transfer* receive : receives->second) {
      if (accepts_sender(*receive, rank) && accepts_envelope(*receive, transfer))
        found.push_back({*transfer.peer, receive});
    }
  } else if (const auto incoming = incoming_.find(rank); incoming != incoming_.end()) {
    for (const Other& message : incoming->second) {
      if (accepts_sender(transfer, message.rank) && accepts_envelope(transfer, *message.transfer))
        found.push_back(message);
    }
  }
  return found;
}

std::vector<Messages::Other> Messages::near_misses(int rank, const Transfer& receive) const {
  const auto incoming = incoming_.find(rank);
  if (incoming == incoming_.end() || !receive.peer || !matches(rank, receive).empty()) return {};
  std::vector<Other> found;
  for (const Other& message : incoming->second) {
    // One that another receive will take is no stray.
    const auto own = receives_.find(rank);
    const auto takes = [&](const Transfer* other) {
      return accepts_sender(*other, message.rank) && accepts_envelope(*other, *message.transfer);
    };
    const bool is_taken =
        own != receives_.end() && std::any_of(own->second.begin(), own->second.end(), takes);
    if (accepts_sender(receive, message.rank) && !is_taken) found.push_back(message);
  }
  return found;
}

}  // namespace mpiwhy
