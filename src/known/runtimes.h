// The OpenMP, C++ and C runtimes, and the libraries that start threads for their own work.
#pragma once

#include <span>
#include <string_view>

namespace mpiwhy {

struct KnownRuntime {
  std::string_view family;  // as snapshots store it
  std::string_view entry;   // a function that every runtime of the kind defines
  std::string_view marker;  // a symbol that only this family defines
  std::string_view soname;  // set where libraries commonly hold a private copy, harmlessly
};

// In each table, the first row that fits counts.
std::span<const KnownRuntime> open_mp_runtimes();
std::span<const KnownRuntime> cxx_runtimes();

// The OpenMP runtimes' entry points. A parallel region also ends in a barrier.
bool is_open_mp_region(std::string_view function);
bool is_open_mp_barrier(std::string_view function);
bool is_other_open_mp_wait(std::string_view function);

// libc, or the libpthread that glibc had until 2.34.
bool is_c_library(std::string_view path);

// Whether the threads that this library starts never call MPI, as a BLAS's workers do not.
bool has_helper_threads(std::string_view path);

}  // namespace mpiwhy
