// Where each module defines and imports the functions of the allocator family.
#pragma once

#include <span>
#include <vector>

#include "inspect/allocator/identity.h"
#include "known/allocator_family.h"
#include "process/module.h"

namespace mpiwhy {

struct FamilyEntry {
  const FamilyFunction* function = nullptr;
  Address address;
  bool exported = true;
};

struct ModuleFamily {
  std::span<const Slot> slots;
  std::vector<FamilyEntry> entries;  // in the family's order
  const KnownAllocator* known = nullptr;

  const FamilyEntry* entry(std::string_view symbol) const;
  const FamilyEntry* entry_at(Address address) const;
};

class FamilyIndex {
 public:
  explicit FamilyIndex(const std::vector<LoadedModule>& modules);

  const ModuleFamily& of(ModuleIndex module) const { return modules_.at(module); }
  const Slot* slot_at(const LoadedModule& module, Address word) const;

  // Also finds a stripped copy that defines no malloc. That searches the file, so it is lazy.
  const KnownAllocator* allocator_in(const LoadedModule& module) const;

 private:
  std::vector<ModuleFamily> modules_;
};

}  // namespace mpiwhy
