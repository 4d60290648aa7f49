// Who provides each function of the allocator family to each module, and why that provider won.
#pragma once

#include <vector>

#include "inspect/allocator/family_index.h"
#include "inspect/allocator/forwarding.h"
#include "inspect/loader/link_map.h"
#include "process/code.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

class Providers {
 public:
  Providers(Code& code, const LinkMap& link_map, const FamilyIndex& index, Forwarding& forwarding)
      : code_(code), link_map_(link_map), index_(index), forwarding_(forwarding) {}

  // The functions that the module uses, in the family's order.
  std::vector<Binding> bindings_of(const LoadedModule& module);

  // The symbols that it exports, if it offers a malloc in place of libc's.
  std::vector<std::string> replacements_in(const LoadedModule& module) const;

  // The functions that it uses, and what it would get for all the others.
  Viewpoint viewpoint_of(const LoadedModule& module);

 private:
  std::optional<Binding> used_binding(const LoadedModule& user, const FamilyFunction& function);
  Binding bind(const LoadedModule& user, const FamilyFunction& function, Definition definition,
               Binding::Basis basis);
  Binding::Reason reason_for(const LoadedModule& user, const FamilyFunction& function,
                             Definition definition) const;

  Code& code_;
  const LinkMap& link_map_;
  const FamilyIndex& index_;
  Forwarding& forwarding_;
};

}  // namespace mpiwhy
