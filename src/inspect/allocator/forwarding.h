// Tells an allocator from a function that only passes the call on, such as libstdc++'s operator
// new, a profiler's malloc or a memory hook. Such a wrapper is not a second allocator.
#pragma once

#include <map>
#include <optional>

#include "inspect/allocator/family_index.h"
#include "inspect/loader/link_map.h"
#include "inspect/loader/slots.h"
#include "process/code.h"

namespace mpiwhy {

class Forwarding {
 public:
  Forwarding(Code& code, const LinkMap& link_map, const FamilyIndex& index)
      : code_(code), process_(code.process()), link_map_(link_map), index_(index) {}

  // The module whose heap serves this definition. Nothing if the forwarding cannot be followed.
  std::optional<ModuleIndex> heap_of(Definition definition, const FamilyFunction& function);

  // For a slot of the family. Nothing if it holds what neither the loader nor a hook would put
  // there.
  std::optional<ResolvedSlot> resolve(const LoadedModule& module, const Slot& slot) const;

 private:
  struct Forward {
    Definition to;
    const FamilyFunction* function;
  };

  struct Forwards {
    std::optional<Forward> best;
    bool has_lost_slot = false;  // so it may well forward its calls
  };

  std::optional<ModuleIndex> follow(Definition definition, const FamilyFunction& function);
  std::optional<ModuleIndex> own_heap(const LoadedModule& module);
  Forwards find_forward(Definition definition, const FamilyFunction& function);
  std::optional<Forward> forward_through(const LoadedModule& module, Address word);
  bool is_wrapper(const LoadedModule& module);

  Code& code_;
  Process& process_;
  const LinkMap& link_map_;
  const FamilyIndex& index_;
  std::map<Address, std::optional<ModuleIndex>> heaps_;
};

}  // namespace mpiwhy
