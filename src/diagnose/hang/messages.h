// Pairs the receives and the sends of a job.
#pragma once

#include <map>
#include <vector>

#include "model/snapshot.h"

namespace mpiwhy {

class Messages {
 public:
  struct Other {
    int rank;  // the one at the other end
    const Transfer* transfer;
  };

  void add(const Snapshot& process);

  // What may complete a transfer of this rank's, as far as the envelopes are known.
  std::vector<Other> matches(int rank, const Transfer& transfer) const;

  // Messages that come from the rank that a receive names, but with another tag or communicator.
  std::vector<Other> near_misses(int rank, const Transfer& receive) const;

 private:
  std::map<int, std::vector<Other>> incoming_;  // by the rank that they are sent to
  std::map<int, std::vector<const Transfer*>> receives_;
};

}  // namespace mpiwhy
