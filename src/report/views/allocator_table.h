// Who provides the allocator family to which modules of a process.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "snapshot/snapshot.h"

namespace mpiwhy {

// Modules that agree on every function that they share.
struct ModuleGroup {
  std::vector<ModuleIndex> modules;
  std::map<std::string, const Binding*> bindings;
};

// What one provider gives to such a group.
struct Provision {
  std::string provider;  // "libc.so.6 (glibc 2.36), first in link order"
  std::vector<std::string> functions;
  std::vector<ModuleIndex> users;
  bool is_odd = false;  // its heap is not that of the group's first function
};

// Groups the modules by their bindings. The program's group comes first.
std::vector<ModuleGroup> fold_modules(const Snapshot& process);

// Unless `all` is set, libc's internal names count only where they are used.
std::vector<Provision> provisions_of(const Snapshot& process, const ModuleGroup& group, bool all);

// "solver, libmpi.so.40 and 7 more".
std::string module_list(const Snapshot& process, const std::vector<ModuleIndex>& modules,
                        std::size_t most);

}  // namespace mpiwhy
