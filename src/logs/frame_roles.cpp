#include "logs/frame_roles.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <csignal>

#include "base/containers.h"
#include "base/text.h"
#include "known/allocator_family.h"

namespace mpiwhy::logs {
namespace {

using Names = std::initializer_list<std::string_view>;

// clang-format off
// Debuggers give the trampoline the name of whatever lies before it.
const Names kTrampolines = {
    "<signal handler called>", "__restore_rt", "killpg", "__kernel_sigtramp", "__kernel_rt_sigreturn",
    "_sigtramp", "__sigaction", "__GI___sigaction", "__libc_sigaction", "_L_unlock_", "__funlockfile",
    "funlockfile"};
const Names kHandlers = {
    "ucs_handle_error", "ucs_debug_", "ucs_error_", "print_backtrace", "error_sighandler",
    "opal_backtrace_", "show_stackframe", "for__signal_handl", "for__issue_diagno", "for_emit_diagnost",
    "_gfortran_backtrace", "_gfortrani_", "backtrace_handler", "PetscSignalHandler", "faulthandler_"};
const Names kHandlerModules = {"libucs.", "libgfortran", "libifcore"};
const Names kLibc = {"libc.so", "libc-2", "libpthread"};
const Names kRuntimeModules = {
    "libm.so", "libm-2", "libdl", "ld-linux", "ld-2", "linux-vdso", "libstdc++", "libc++", "libgcc_s",
    "libgfortran", "libifcore", "libintlc", "libgomp", "libomp", "libiomp", "libffi", "_ctypes",
    "libmpi", "libopen-pal", "libopen-rte", "libpmix", "mca_", "libucs.", "libucp.", "libuct", "libucm.",
    "libfabric", "libpsm", "libibverbs", "MPI.cpython", "libsystem_"};
const Names kRuntimeFunctions = {
    "__GI_", "__libc_", "__pthread_kill", "__assert", "__cxa_", "__cxxabiv1", "__gnu_cxx::", "std::",
    "__mem", "__str", "__gthread", "_gfortran", "for_", "_int_", "malloc_printerr", "malloc_consolidate",
    "_intel_fast_", "__intel_", "MPIR_", "MPID", "ompi_", "opal_", "mca_", "ucp_", "uct_", "ucs_", "je_",
    "tcmalloc::", "<signal handler"};
const Names kWholeRuntimeFunctions = {"raise", "gsignal", "abort", "pthread_kill", "memcpy", "memmove",
                                      "memset", "strlen", "_start", "start_thread", "clone", "clone3"};

struct NamedAllocator {
  std::string_view file;
  std::string_view name;
};
constexpr auto kAllocators = std::to_array<NamedAllocator>({
    {"libc.so", "glibc"}, {"libc-2", "glibc"}, {"libjemalloc", "jemalloc"}, {"libtcmalloc", "tcmalloc"},
    {"libmimalloc", "mimalloc"}, {"libtbbmalloc", "TBB malloc"}});

struct Alias {
  std::string_view start;
  std::string_view symbol;
};
constexpr auto kAllocatorInsides = std::to_array<Alias>({
    {"_int_free", "free"}, {"_int_malloc", "malloc"}, {"_int_realloc", "realloc"},
    {"_int_memalign", "memalign"}, {"munmap_chunk", "free"}, {"free_default", "free"},
    {"malloc_default", "malloc"}, {"cfree", "free"}, {"operator delete[]", "_ZdaPv"},
    {"operator delete", "_ZdlPv"}, {"operator new[]", "_Znam"}, {"operator new", "_Znwm"}});
// clang-format on

bool starts_with_any(std::string_view text, Names starts) {
  return std::any_of(starts.begin(), starts.end(),
                     [&](std::string_view each) { return text.starts_with(each); });
}

bool is_unnamed(const PrintedFrame& frame) {
  return frame.function.empty() || frame.function.starts_with("??") || frame.function == "Unknown";
}

bool is_named_trampoline(const PrintedFrame& frame) {
  return starts_with_any(frame.function, kTrampolines) || frame.file.ends_with("sigaction.c") ||
         base_name(frame.module).starts_with("linux-vdso");
}

bool is_handler(const PrintedFrame& frame) {
  return starts_with_any(frame.function, kHandlers) ||
         (is_unnamed(frame) && starts_with_any(base_name(frame.module), kHandlerModules));
}

// It names no library. The trampoline is aligned, and gfortran prints each address less one.
std::size_t count_for_gfortran(const Report& report, std::span<const PrintedFrame> frames) {
  constexpr std::size_t kUsual = 3;
  const auto is_runtime = [](const PrintedFrame& each) {
    return is_unnamed(each) || is_handler(each);
  };
  const std::size_t unnamed =
      std::find_if_not(frames.begin(), frames.end(), is_runtime) - frames.begin();
  if (!report.text.empty()) return unnamed < frames.size() ? unnamed : std::min(unnamed, kUsual);
  for (std::size_t i = std::min(unnamed, kUsual); i > 0; --i) {
    if (frames[i - 1].pc.value_or(0) % 16 == 15) return i;
  }
  return std::min(unnamed, kUsual);
}

// The trampoline is an unnamed frame of libc that follows the handler's.
std::size_t count_up_to_libc(const Report& report, std::span<const PrintedFrame> frames) {
  const std::size_t named =
      std::find_if_not(frames.begin(), frames.end(), is_handler) - frames.begin();
  // What glibc prints beside its last words begins with no handler.
  if (report.author == Author::kRuntime && !report.text.empty()) return 0;
  for (std::size_t i = named; i < frames.size() && i <= named + 2; ++i) {
    const PrintedFrame& frame = frames[i];
    const bool is_aligned = frame.pc.value_or(1) % 16 == 0;
    // A handler that has no name may come before it; or there may be no handler at all.
    const bool is_expected = i == named && (named != 0 || report.author == Author::kOpenMpi);
    const bool in_libc = is_libc(frame.module) || (frame.module.empty() && frame.pc && is_expected);
    if (is_unnamed(frame) && in_libc && (is_expected || is_aligned)) return i + 1;
  }
  return named;
}

}  // namespace

std::size_t count_handler_frames(const Report& report, std::span<const PrintedFrame> frames) {
  std::size_t count = 0;
  const auto named = std::find_if(frames.begin(), frames.end(), is_named_trampoline);
  const std::size_t at = named - frames.begin();
  const bool start_is_cut = report.stacks.front().first_index.value_or(0) > 0;
  if (named != frames.end() && (at < 6 || report.author == Author::kGdb)) {
    count = at + 1;
  } else if (report.author == Author::kGfortran) {
    return start_is_cut ? 0 : count_for_gfortran(report, frames);
  } else if (report.author != Author::kGdb && report.author != Author::kKernel) {
    count = start_is_cut ? 0 : count_up_to_libc(report, frames);
  }
  // A handler that raises the signal again is interrupted in its turn. After abort(), though, the
  // frames up to the earlier signal are the only ones that go with SIGABRT.
  if (count == 0 || report.signal == SIGABRT) return count;
  const PrintedFrame& trampoline = frames[count - 1];
  for (std::size_t i = count; i < frames.size(); ++i) {
    if (trampoline.pc ? frames[i].pc == trampoline.pc : frames[i].function == trampoline.function)
      count = i + 1;
  }
  return count;
}

bool is_libc(std::string_view path) { return starts_with_any(base_name(path), kLibc); }

bool is_false_name(std::string_view function) { return function.starts_with("__nss_"); }

bool may_be_false_name(std::string_view function) { return function.starts_with("ncclGroupEnd"); }

bool is_interpreter_frame(const Frame& frame) {
  return !frame.is_python &&
         ((frame.module && starts_with_any(base_name(*frame.module), {"python", "libpython"})) ||
          (frame.function && starts_with_any(*frame.function, {"_PyEval_", "PyEval_"})));
}

bool is_runtime_frame(const Frame& frame) {
  if (frame.is_python) return false;
  if (is_interpreter_frame(frame) || mpi_call_of(frame) || allocator_function_of(frame))
    return true;
  if (frame.module) {
    const std::string_view name = base_name(*frame.module);
    if (is_libc(name) || starts_with_any(name, kRuntimeModules) ||
        module_named(*frame.module).allocator)
      return true;
  }
  if (frame.file && (frame.file->find("sysdeps/") != std::string::npos ||
                     frame.file->find("/include/c++/") != std::string::npos))
    return true;
  if (!frame.function) return !frame.module;
  return starts_with_any(*frame.function, kRuntimeFunctions) ||
         contains(kWholeRuntimeFunctions, *frame.function);
}

std::optional<std::string> mpi_call_of(const Frame& frame) {
  if (!frame.function || frame.is_python) return std::nullopt;
  std::string_view name = *frame.function;
  const bool is_profiled = name.starts_with("PMPI_") || name.starts_with("pmpi_");
  if (is_profiled) name.remove_prefix(1);
  if (name.size() < 6 || name.find_first_of("(:") != std::string_view::npos) return std::nullopt;
  if (name.starts_with("MPI_") && std::isupper(name[4]) != 0 && std::islower(name[5]) != 0)
    return std::string(name);
  // A Fortran program may well have an mpi_setup of its own.
  const bool is_library = frame.module && base_name(*frame.module).starts_with("libmpi");
  if (!name.starts_with("mpi_") || !(is_profiled || is_library)) return std::nullopt;
  name = name.substr(4, name.find_last_not_of('_') - 3);
  return "MPI_" + capitalized(std::string(name.substr(0, name.find("_f08"))));
}

std::optional<std::string_view> allocator_function_of(const Frame& frame) {
  if (!frame.function || frame.is_python) return std::nullopt;
  std::string_view name = *frame.function;
  for (const std::string_view start : {"__GI_", "__libc_", "je_", "tc_", "mi_"}) {
    if (name.starts_with(start)) name.remove_prefix(start.size());
  }
  const Alias* alias = find_first(kAllocatorInsides,
                                  [&](const Alias& each) { return name.starts_with(each.start); });
  if (alias != nullptr) return alias->symbol;
  const FamilyFunction* function = family_function(name);
  return function != nullptr ? std::optional(function->symbol) : std::nullopt;
}

Module module_named(const std::string& path) {
  Module module{.path = path, .readable = false};
  const std::string_view name = base_name(path);
  const NamedAllocator* allocator = find_first(
      kAllocators, [&](const NamedAllocator& each) { return name.starts_with(each.file); });
  if (allocator != nullptr) module.allocator = {std::string(allocator->name), std::nullopt};
  module.is_python = starts_with_any(name, {"python", "libpython"});
  if (name.starts_with("libstdc++")) module.runtime = {Runtime::Kind::kCxx, "libstdc++"};
  if (starts_with_any(name, {"libmpi.so.40", "libmpi.so.20"}))
    module.runtime = {Runtime::Kind::kMpi, "Open MPI"};
  if (starts_with_any(name, {"libmpich.", "libmpi.so.12"}))
    module.runtime = {Runtime::Kind::kMpi, "MPICH"};
  return module;
}

}  // namespace mpiwhy::logs
