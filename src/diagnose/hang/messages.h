// Pairs the receives and the sends of a job.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <unordered_map>

#include "snapshot/snapshot.h"

namespace mpiwhy {

class Messages {
 public:
  struct Other {
    int rank;  // the one at the other end
    const Transfer* transfer;
  };

  // Indexed by sender and tag, because a rank may have very many messages.
  using Transfers = std::multimap<std::pair<int, int>, const Transfer*>;

  void add(const Snapshot& process);

  // Whether a send or receive that passes the test matches this transfer of the rank's. An unknown
  // peer, tag or communicator may match.
  bool has_match(int rank, const Transfer& transfer,
                 const std::function<bool(const Other&)>& test) const;

  // A message that comes from the rank that a receive names, but with another tag or communicator.
  std::optional<Other> near_miss(int rank, const Transfer& receive) const;

 private:
  struct Mailbox {
    Transfers incoming;
    Transfers receives;                                  // under kAny if any sender may do
    mutable std::map<int, std::optional<Other>> strays;  // by sender, once they are asked for
  };

  std::unordered_map<int, Mailbox> mailboxes_;  // by the rank that receives
};

}  // namespace mpiwhy
