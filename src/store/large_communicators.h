// A large communicator is saved once, on a line of its own. Each call and each message that uses it
// holds a stand-in, whose only member is that line's number, negated.
#pragma once

#include "snapshot/communicator_pool.h"
#include "store/difference.h"

namespace mpiwhy {

class LargeCommunicatorWriter {
 public:
  // Returns the lines of those that no earlier process had.
  std::string replace_in(Snapshot& process);

 private:
  CommunicatorPool pool_;
  std::map<CommunicatorPointer, CommunicatorPointer> stand_ins_;
};

class LargeCommunicatorReader {
 public:
  // False if it is no communicator's line. Throws if it is a damaged one.
  bool take(const difference::Parsed& line, CommunicatorPool& pool);
  // One whose line was lost becomes unknown.
  void restore_in(Snapshot& process);
  bool has_lost_some() const { return has_lost_some_; }

 private:
  std::map<std::int64_t, CommunicatorPointer> by_number_;
  bool has_lost_some_ = false;
};

}  // namespace mpiwhy
