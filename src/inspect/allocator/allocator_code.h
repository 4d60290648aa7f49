// Tells an allocator's functions from the others in its module, without their symbols.
//
// An allocator never calls its user. So its code is the functions that print its messages, their
// callees, and every function that shares a variable with these.
#pragma once

#include <set>
#include <vector>

#include "inspect/allocator/identity.h"
#include "process/code.h"

namespace mpiwhy {

class AllocatorCode {
 public:
  AllocatorCode(Code& code, const LoadedModule& module, const KnownAllocator& known);

  bool has(Address address);

 private:
  void add_with_callees(std::vector<Address> pending);
  std::vector<Address> variables_of(Address function);

  Code& code_;
  const LoadedModule& module_;
  std::set<Address> functions_;
  std::set<Address> variables_;
};

}  // namespace mpiwhy
