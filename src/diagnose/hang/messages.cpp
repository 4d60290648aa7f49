#include "diagnose/hang/messages.h"

#include <algorithm>

namespace mpiwhy {
namespace {

using BySender = std::multimap<int, const Transfer*>;

// With kAny, all of them.
std::pair<BySender::const_iterator, BySender::const_iterator> sent_by(const BySender& messages,
                                                                      int sender) {
  return sender == kAny ? std::pair(messages.begin(), messages.end())
                        : messages.equal_range(sender);
}

bool accepts_envelope(const Transfer& receive, const Transfer& message) {
  return (!receive.tag || !message.tag || receive.tag == kAny || receive.tag == message.tag) &&
         may_be_same(receive.communicator, message.communicator);
}

template <typename Test>
bool has_receive(const BySender& receives, int sender, const Transfer& message, Test test) {
  const auto takes = [&](const auto& each) {
    return accepts_envelope(*each.second, message) && test(each.second);
  };
  const auto named = receives.equal_range(sender);
  const auto wild = receives.equal_range(kAny);
  return std::any_of(named.first, named.second, takes) ||
         std::any_of(wild.first, wild.second, takes);
}

}  // namespace

void Messages::add(const Snapshot& process) {
  const int rank = *process.rank;
  const auto add_one = [&](const Transfer& transfer) {
    if (transfer.kind == Transfer::Kind::kReceive) {
      mailboxes_[rank].receives.emplace(transfer.peer.value_or(kAny), &transfer);
    } else if (transfer.peer && transfer.kind == Transfer::Kind::kSend) {
      mailboxes_[*transfer.peer].incoming.emplace(rank, &transfer);
    } else if (transfer.peer) {
      mailboxes_[rank].incoming.emplace(*transfer.peer, &transfer);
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

bool Messages::has_match(int rank, const Transfer& transfer,
                         const std::function<bool(const Other&)>& test) const {
  const bool is_send = transfer.kind == Transfer::Kind::kSend;
  const auto mailbox = mailboxes_.find(is_send ? transfer.peer.value_or(kNobody) : rank);
  if (mailbox == mailboxes_.end()) return false;
  if (is_send) {
    return has_receive(mailbox->second.receives, rank, transfer, [&](const Transfer* receive) {
      return test({mailbox->first, receive});
    });
  }
  const auto [first, last] = sent_by(mailbox->second.incoming, transfer.peer.value_or(kAny));
  return std::any_of(first, last, [&](const auto& each) {
    return accepts_envelope(transfer, *each.second) && test({each.first, each.second});
  });
}

std::optional<Messages::Other> Messages::near_miss(int rank, const Transfer& receive) const {
  const auto always = [](const auto&) { return true; };
  const auto mailbox = mailboxes_.find(rank);
  if (mailbox == mailboxes_.end() || !receive.peer || has_match(rank, receive, always))
    return std::nullopt;
  // One that another receive will take is no stray.
  const auto [first, last] = sent_by(mailbox->second.incoming, *receive.peer);
  const auto stray = std::find_if(first, last, [&](const auto& each) {
    return !has_receive(mailbox->second.receives, each.first, *each.second, always);
  });
  if (stray == last) return std::nullopt;
  return Other{stray->first, stray->second};
}

}  // namespace mpiwhy
