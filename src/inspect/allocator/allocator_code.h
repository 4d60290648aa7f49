// Tells an allocator's functions from the others in its module, without their symbols.
//
// An allocator never calls its user. So its code is whatever prints its messages, whatever that
// calls, and whatever uses the variables of those.
#pragma once

#include <set>
#include <string_view>
#include <vector>

#include "inspect/allocator/known_allocators.h"
#include "process/code.h"

namespace mpiwhy {

class AllocatorCode {
 public:
  AllocatorCode(Code& code, const LoadedModule& module, const KnownAllocator& known);

  bool has(Address address);

 private:
  bool is_named_to_release(Address function) const;
  std::vector<Address> functions_that_use(std::string_view text);
  void add_with_callees(std::vector<Address> pending);
  std::vector<Address> variables_of(Address function);

  Code& code_;
  const LoadedModule& module_;
  std::set<Address> functions_;
  std::set<Address> variables_;
};

}  // namespace mpiwhy
