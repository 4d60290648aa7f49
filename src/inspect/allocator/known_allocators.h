// The allocators that we know by name, and how to ask each whether a pointer is its own.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "process/process.h"
#include "snapshot/module.h"

namespace mpiwhy {

// The shape of an allocator's public ownership query.
enum class OwnershipQuery : std::uint8_t {
  kNone,
  kMallctl,     // mallctl("arenas.lookup", ...) gives 0
  kReturnsOne,  // f(pointer) gives 1, as an int
  kReturnsTrue,
  kReturnsSize,  // f(pointer, null) gives a size, or 0
};

struct KnownAllocator {
  std::string_view name;
  std::string_view marker;  // a symbol that only it defines; also the query's function
  OwnershipQuery query = OwnershipQuery::kNone;
  std::string_view size_function;  // set if its blocks are packed from the start of a page
  std::string_view version_text;   // a constant string has the version right after this
  std::string_view version_symbol;
  std::string_view front_marker;  // marks a separate library that exports malloc for it
  std::string_view own_free;      // what it exports to free a block under a name of its own
  std::array<std::string_view, 2> own_texts;  // start its messages, which a stripped copy still has
};

// `keeps_private_copy` allows a search of the full symbol table, which is slow.
const KnownAllocator* recognize_allocator(const LoadedModule& module, bool keeps_private_copy);

// The allocator that is linked into a module without its symbols, going by its messages.
const KnownAllocator* recognize_stripped_allocator(const LoadedModule& module);

// As mi_malloc, scalable_free, tc_newarray and dallocx have.
bool has_allocator_prefix(std::string_view function);

// Whether it only exports malloc for another library, as TBB's proxy does.
bool is_front(const LoadedModule& module);

// The module with the heap, if this one is its front.
std::optional<ModuleIndex> heap_behind(const Process& process, const LoadedModule& module);

AllocatorIdentity identify_allocator(Process& process, const LoadedModule& module,
                                     const KnownAllocator& known);

}  // namespace mpiwhy
