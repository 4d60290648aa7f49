// The loaded programs and libraries of a process, and what each binds the allocator family to.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/address.h"
#include "known/allocator_defects.h"

namespace mpiwhy {

using ModuleIndex = std::size_t;  // into Snapshot::modules

struct Binding {
  // Why this provider won.
  enum class Reason : std::uint8_t {
    kLinkOrder,
    kPreload,        // named in LD_PRELOAD
    kSystemPreload,  // loaded ahead of the program's libraries by other means
    kDeepBind,
    kNamespace,  // dlmopen
    kLinkedIn,
    kPatched,    // the slot was rewritten after the loader had filled it in
    kByAddress,  // the call went through a pointer, as from dlsym or ctypes, and no slot
  };
  enum class Basis : std::uint8_t {
    kRead,     // from the module's own slot, or its own code
    kUnbound,  // its slot has not been used yet; this is what the loader will find
    kLookup,   // it does not use the function; this is what it would get
  };

  std::string symbol;
  ModuleIndex provider = 0;
  // Whose heap does the work, once forwarding is followed: libstdc++'s operator new has none of
  // its own. Unknown for a hook that cannot be followed.
  std::optional<ModuleIndex> heap;
  Reason reason = Reason::kLinkOrder;
  Basis basis = Basis::kRead;

  bool operator==(const Binding&) const = default;
};

// A library of which a process should hold only one.
struct Runtime {
  enum class Kind : std::uint8_t { kMpi, kOpenMp, kCxx };

  Kind kind = Kind::kMpi;
  std::string family;  // "Open MPI", "MPICH", "GNU OpenMP", ...

  bool operator==(const Runtime&) const = default;
};

struct MpiUse {
  ModuleIndex linked_with = 0;  // the MPI library that the module names as needed
  ModuleIndex served_by = 0;    // the one that its MPI calls reach

  bool operator==(const MpiUse&) const = default;
};

struct Module {
  std::string path;
  std::optional<std::string> build_id;
  bool readable = true;  // if not, its bindings are unknown
  bool is_program = false;
  bool is_loader = false;
  bool is_ours = false;    // the recorder, or the library that `mpiwhy run` preloads
  bool is_python = false;  // the interpreter, or a binding that only passes its calls on
  bool preloaded = false;
  bool deep_bound = false;                     // opened with RTLD_DEEPBIND
  bool in_other_namespace = false;             // opened with dlmopen
  std::optional<AllocatorIdentity> allocator;  // set if it has a heap
  std::optional<Runtime> runtime;
  std::optional<MpiUse> mpi_use;
  std::vector<Binding> bindings;  // only the functions that it uses
  // The family's symbols, if it offers a malloc in place of libc's.
  std::vector<std::string> defines;
  std::vector<std::string> needed_by;  // the files that link it, if it is such a library

  bool operator==(const Module&) const = default;
  bool is_glibc() const { return allocator && allocator->name == "glibc"; }
  bool is_mpi() const { return runtime && runtime->kind == Runtime::Kind::kMpi; }
  bool is_open_mp() const { return runtime && runtime->kind == Runtime::Kind::kOpenMp; }
  bool is_system_runtime() const;
};

}  // namespace mpiwhy
