// Classifies libraries and functions by their names, for when nothing else is known of them.
// A name matches by whole words: hashmap_insert does not hold "shm".
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "known/library_names.h"

namespace mpiwhy {

// What a library or a function is a part of.
enum class Component : std::uint8_t {
  kMpi,  // with its runtime and its transports
  kUcx,
  kSharedMemoryTransport,
  kKernelCopyTransport,  // has the kernel copy from another rank's memory
  kCuda,
  kNccl,
  kPythonInterpreter,
  kThreadStorageRelease,  // where glibc frees the TLS blocks of a thread that has ended
  kCxxTerminate,
  kLibc,  // with libpthread, which was a file of its own before glibc 2.34
  kCxxLibrary,
  kOpenMp,
  kRuntime,  // any other support of C, C++, Fortran, OpenMP, Python or an allocator
  kMath,
  kAbort,
  kFailedAssertion,
  kFortranError,      // where a Fortran runtime reports a failed check, and ends the process
  kSignalTrampoline,  // or what lies just before it, whose name debuggers give it
  kSignalHandler,     // a handler that prints a backtrace, or a library that has one
  kStandInName,       // what tools call unnamed code of a stripped library, since it lies near
};

// A name may be part of several components, or of none.
bool is_library_of(Component component, std::string_view path);
bool is_function_of(Component component, std::string_view function);

// Whether a source file is glibc's or a header of the C++ library.
bool is_runtime_source(std::string_view path);

// "glibc", "jemalloc", ...
std::optional<std::string_view> allocator_in_library(std::string_view path);
// "Open MPI" or "MPICH".
std::optional<std::string_view> mpi_family_of_library(std::string_view path);
// The public symbol that an allocator's function implements: "free", for _int_free or je_free.
std::optional<std::string_view> allocator_symbol_of(std::string_view function);

// Whether `words` stands in `name` with neither a letter before it nor after it.
bool has_words(std::string_view name, std::string_view words);

}  // namespace mpiwhy
