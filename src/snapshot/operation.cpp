#include "snapshot/operation.h"

#include <fmt/core.h>

#include "base/containers.h"

namespace mpiwhy {

bool Operation::may_be_large() const {
  constexpr int kLargestQuickCount = 1 << 20;
  constexpr std::uint64_t kLargestQuickSize = 8U << 20U;
  const auto is_large = [&](const Transfer& each) { return each.bytes > kLargestQuickSize; };
  // The count of these is only this rank's share, or is in an array.
  const bool has_many_counts = kind == CallKind::kCollective && (name.ends_with('v') || !count);
  return count > kLargestQuickCount || has_many_counts || any_of(transfers, is_large);
}

std::string Communicator::label() const {
  if (!name.empty()) return name;
  return context ? fmt::format("communicator {}", *context) : "an unnamed communicator";
}

// A name proves nothing: each rank may give its own.
bool may_be_same(const CommunicatorPointer& a, const CommunicatorPointer& b) {
  if (!a || !b || a == b) return true;
  if (a->is_world || b->is_world) return a->is_world == b->is_world;
  if (!a->remote.empty() || !b->remote.empty()) {
    return (a->members == b->members && a->remote == b->remote) ||
           (a->members == b->remote && a->remote == b->members);
  }
  if (a->context && b->context && a->context != b->context) return false;
  return a->members.empty() || b->members.empty() || a->members == b->members;
}

}  // namespace mpiwhy
