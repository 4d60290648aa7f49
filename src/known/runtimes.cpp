#include "known/runtimes.h"

#include <array>

#include "base/containers.h"
#include "base/text.h"
#include "known/names.h"

namespace mpiwhy {
namespace {

constexpr auto kOpenMpRuntimes = std::to_array<KnownRuntime>({
    {"LLVM or Intel OpenMP", "omp_get_num_threads", "__kmpc_fork_call"},
    {"GNU OpenMP", "omp_get_num_threads", "GOMP_parallel_start"},
});

constexpr auto kCxxRuntimes = std::to_array<KnownRuntime>({
    {"libstdc++", "__cxa_throw", "__cxa_begin_catch", "libstdc++"},
    {"libc++", "__cxa_throw", "__cxa_begin_catch", "libc++"},
});

// These four hold prefixes of names.
constexpr std::array kOpenMpRegions = {"GOMP_parallel", "__kmpc_fork_call"};
constexpr std::array kOpenMpBarriers = {
    "GOMP_barrier",   "GOMP_loop_end",         "GOMP_sections_end", "GOMP_single_copy_start",
    "__kmpc_barrier", "__kmpc_cancel_barrier", "__kmpc_reduce",     "__kmpc_end_reduce"};
constexpr std::array kOtherOpenMpWaits = {"GOMP_critical",  "GOMP_ordered",   "GOMP_atomic",
                                          "GOMP_task",      "omp_set_",       "__kmpc_critical",
                                          "__kmpc_ordered", "__kmpc_omp_task"};
constexpr std::array kCLibraries = {"libc.so", "libc-", "libpthread.so", "libpthread-"};

// OpenBLAS adds a "p" to its name when it is built with threads.
constexpr std::array kWithHelperThreads = {"libopenblas",   "libopenblasp", "libscipy_openblas",
                                           "libblis",       "libjemalloc",  "libcuda",
                                           "libhsa-runtime"};

bool has_prefix(std::string_view name, std::span<const char* const> prefixes) {
  return find_first(prefixes, [&](const char* each) { return name.starts_with(each); }) != nullptr;
}

}  // namespace

std::span<const KnownRuntime> open_mp_runtimes() { return kOpenMpRuntimes; }

std::span<const KnownRuntime> cxx_runtimes() { return kCxxRuntimes; }

bool is_open_mp_region(std::string_view function) { return has_prefix(function, kOpenMpRegions); }

bool is_open_mp_barrier(std::string_view function) { return has_prefix(function, kOpenMpBarriers); }

bool is_other_open_mp_wait(std::string_view function) {
  return has_prefix(function, kOtherOpenMpWaits);
}

bool is_c_library(std::string_view path) { return has_prefix(base_name(path), kCLibraries); }

bool has_helper_threads(std::string_view path) {
  const auto is_named = [&](const char* library) { return has_words(base_name(path), library); };
  return find_first(kWithHelperThreads, is_named) != nullptr ||
         is_library_of(Component::kNccl, path);
}

}  // namespace mpiwhy
