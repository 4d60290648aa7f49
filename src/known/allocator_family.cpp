#include "known/allocator_family.h"

#include <array>

#include "base/containers.h"

namespace mpiwhy {
namespace {

constexpr Role kAllocate = Role::kAllocate;
constexpr Role kRelease = Role::kRelease;
constexpr Role kResize = Role::kResize;
constexpr Role kMeasure = Role::kMeasure;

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

constexpr std::size_t kMaxPlainNameLength = std::string_view("malloc_usable_size").size();

}  // namespace

std::span<const FamilyFunction> allocator_family() { return kFamily; }

const FamilyFunction& unnamed_release() { return kUnnamedRelease; }

const FamilyFunction* family_function(std::string_view symbol) {
  if (symbol == kUnnamedRelease.symbol) return &kUnnamedRelease;
  // Every symbol of every library passes through here, and most are C++ names.
  const auto may_be = [&](std::string_view start) { return symbol.starts_with(start); };
  if (!may_be("_Zn") && !may_be("_Zd") && !may_be("__libc_") && symbol.size() > kMaxPlainNameLength)
    return nullptr;
  return find_first(kFamily, [&](const FamilyFunction& each) { return each.symbol == symbol; });
}

}  // namespace mpiwhy
