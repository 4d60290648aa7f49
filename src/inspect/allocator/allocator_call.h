// Finds the allocator call that a thread is in: which function, and who called it.
#pragma once

#include <optional>
#include <span>

#include "inspect/allocator/family_index.h"
#include "inspect/loader/link_map.h"
#include "process/argument_flow.h"

namespace mpiwhy {

struct FoundCall {
  const FamilyFunction* called = nullptr;  // as the caller wrote it, such as operator delete
  Definition provider;
  const FamilyFunction* running = nullptr;  // where that has led, such as free
  Definition definition;                    // of the running function
  std::optional<ModuleIndex> caller;
  std::optional<std::size_t> caller_frame;  // into the frames that were given
  bool caller_left_no_frame = false;
  bool is_by_address = false;    // the caller is seen to have called it through a pointer
  CallOnStack on_stack;          // of the running function
  std::optional<Address> block;  // the pointer that it was given, if that is known already
};

// `frames` start at the faulting one.
std::optional<FoundCall> find_allocator_call(Code& code, const LinkMap& link_map,
                                             const FamilyIndex& index,
                                             std::span<const UnwoundFrame> frames);

// Until 2.26, glibc's abort message for a bad free or realloc ended with the pointer.
std::optional<Address> pointer_in_message(std::string_view abort_message);

}  // namespace mpiwhy
