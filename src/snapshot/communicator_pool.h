// Each rank has its own copy of a communicator's members. A large job can afford only one.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "snapshot/snapshot.h"

namespace mpiwhy {

// Visits those that are known: of the calls, of their transfers, and of the pending messages.
void each_communicator(Snapshot& process, const std::function<void(CommunicatorPointer&)>& visit);

class CommunicatorPool {
 public:
  // The first one given that equals this one.
  CommunicatorPointer add(const CommunicatorPointer& communicator) {
    return *firsts_.insert(communicator).first;
  }
  // The same, for one that will be given again. The pool keeps it, and then answers at once.
  CommunicatorPointer first_like(const CommunicatorPointer& communicator);

 private:
  struct ByContent {
    bool operator()(const CommunicatorPointer& a, const CommunicatorPointer& b) const;
  };

  std::set<CommunicatorPointer, ByContent> firsts_;
  std::map<CommunicatorPointer, CommunicatorPointer> answers_;
};

// Afterwards, equal communicators are one object, and so compare at once.
void share_communicators(std::vector<Snapshot>& processes);

}  // namespace mpiwhy
