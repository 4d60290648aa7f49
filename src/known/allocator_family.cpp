#include "known/allocator_family.h"

#include <array>

#include "base/containers.h"

namespace mpiwhy {
namespace {

using enum Role;

constexpr auto kFamily = std::to_array<FamilyFunction>({
    {"malloc", kAllocate},
    {"free", kRelease},
    {"calloc", kAllocate},
    {"realloc", kResize},
    {"reallocarray", kResize},
    {"cfree", kRelease},
    {"memalign", kAllocate},
    {"posix_memalign", kAllocate},
    {"aligned_alloc", kAllocate},
    {"valloc", kAllocate},
    {"pvalloc", kAllocate},
    {"malloc_usable_size", kMeasure},
    {"free_sized", kRelease},
    {"free_aligned_sized", kRelease},
    {"__libc_malloc", kAllocate},
    {"__libc_free", kRelease},
    {"__libc_calloc", kAllocate},
    {"__libc_realloc", kResize},
    {"__libc_reallocarray", kResize},
    {"__libc_memalign", kAllocate},
    {"__libc_valloc", kAllocate},
    {"__libc_pvalloc", kAllocate},
    {"_Znwm", kAllocate, "operator new"},
    {"_ZnwmRKSt9nothrow_t", kAllocate, "operator new"},
    {"_Znam", kAllocate, "operator new[]"},
    {"_ZnamRKSt9nothrow_t", kAllocate, "operator new[]"},
    {"_ZnwmSt11align_val_t", kAllocate, "aligned operator new"},
    {"_ZnwmSt11align_val_tRKSt9nothrow_t", kAllocate, "aligned operator new"},
    {"_ZnamSt11align_val_t", kAllocate, "aligned operator new[]"},
    {"_ZnamSt11align_val_tRKSt9nothrow_t", kAllocate, "aligned operator new[]"},
    {"_ZdlPv", kRelease, "operator delete"},
    {"_ZdlPvm", kRelease, "operator delete"},
    {"_ZdlPvRKSt9nothrow_t", kRelease, "operator delete"},
    {"_ZdaPv", kRelease, "operator delete[]"},
    {"_ZdaPvm", kRelease, "operator delete[]"},
    {"_ZdaPvRKSt9nothrow_t", kRelease, "operator delete[]"},
    {"_ZdlPvSt11align_val_t", kRelease, "aligned operator delete"},
    {"_ZdlPvmSt11align_val_t", kRelease, "aligned operator delete"},
    {"_ZdlPvSt11align_val_tRKSt9nothrow_t", kRelease, "aligned operator delete"},
    {"_ZdaPvSt11align_val_t", kRelease, "aligned operator delete[]"},
    {"_ZdaPvmSt11align_val_t", kRelease, "aligned operator delete[]"},
    {"_ZdaPvSt11align_val_tRKSt9nothrow_t", kRelease, "aligned operator delete[]"},
});

constexpr FamilyFunction kUnnamedRelease = {"(unnamed)", kRelease, "free, realloc or delete"};

// Every symbol of every library is looked up here. Nearly all are ruled out by this filter, which
// has a bit for each pair of a length and a second letter.
constexpr std::uint32_t bit_of(std::string_view symbol) { return 1U << (symbol[1] & 31); }
constexpr auto kFilter = [] {
  std::array<std::uint32_t, 48> by_length{};
  for (const FamilyFunction& each : kFamily)
    by_length.at(each.symbol.size()) |= bit_of(each.symbol);
  by_length.at(kUnnamedRelease.symbol.size()) |= bit_of(kUnnamedRelease.symbol);
  return by_length;
}();

}  // namespace

std::span<const FamilyFunction> allocator_family() { return kFamily; }

const FamilyFunction& unnamed_release() { return kUnnamedRelease; }

const FamilyFunction* family_function(std::string_view symbol) {
  if (symbol.size() < 2 || symbol.size() >= kFilter.size() ||
      (kFilter[symbol.size()] & bit_of(symbol)) == 0)
    return nullptr;
  if (symbol == kUnnamedRelease.symbol) return &kUnnamedRelease;
  return find_first(kFamily, [&](const FamilyFunction& each) { return each.symbol == symbol; });
}

}  // namespace mpiwhy
