// Saves memory: with load addresses taken out, alike ranks share one copy of their modules and
// stacks.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "snapshot/communicator_pool.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

// For a process that has just been read: sorts its modules, and makes each thread's pcs count from
// the modules' bases.
void make_position_independent(Snapshot& process);

struct SortedModules {
  SharedVector<Module> modules;
  std::vector<ModuleIndex> new_indexes;  // by the old index
};

class SharingPool {
 public:
  // Sorts the modules if it has their bases. A part that equals an earlier process's part is
  // replaced by that. Throws if an index names no module.
  void share(Snapshot& process);
  CommunicatorPool& communicators() { return communicators_; }

 private:
  struct Hash {
    std::size_t operator()(const SharedVector<Module>& modules) const;
    std::size_t operator()(const SharedVector<Frame>& frames) const;
    std::size_t operator()(const Boxed<Viewpoint>& view) const;
  };

  std::unordered_map<SharedVector<Module>, SortedModules, Hash> modules_;
  std::unordered_set<SharedVector<Frame>, Hash> stacks_;
  std::unordered_set<Boxed<Viewpoint>, Hash> views_;
  CommunicatorPool communicators_;
};

}  // namespace mpiwhy
