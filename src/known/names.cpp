#include "known/names.h"

#include <array>
#include <cctype>
#include <span>

#include "base/containers.h"
#include "base/text.h"
#include "known/allocator_family.h"
#include "known/launchers.h"  // for WordList

namespace mpiwhy {
namespace {

using enum Component;

// An entry of `libraries` or `functions` matches the first words of a name. If programs use that
// word too, add the next word to the entry, or list it under `whole_functions`.
struct Names {
  Component component;
  WordList libraries;
  WordList functions;
  WordList whole_functions;
};

// Open MPI and PMIx name both their plugins and the plugins' functions after these.
constexpr std::string_view kMcaFrameworks =
    "mca_accelerator mca_allocator mca_base mca_bfrops mca_bml mca_btl mca_coll mca_common "
    "mca_errmgr mca_ess mca_fbtl mca_fcoll mca_fs mca_gds mca_grpcomm mca_hook mca_io mca_mpool "
    "mca_mtl mca_oob mca_op mca_osc mca_part mca_patcher mca_pmix mca_pml mca_psec mca_pshmem "
    "mca_ptl mca_rcache mca_rml mca_sharedfp mca_shmem mca_smsc mca_topo mca_vprotocol";

constexpr auto kNames = std::to_array<Names>({
    {kMpi, kMpiLibraries, "ompi_ opal_ MPIR MPII MPIC MPID MPIDI MPIDIG MPIDU"},
    {kMpi, kMcaFrameworks, kMcaFrameworks},
    {kUcx, "libucp libuct", ""},
    {kSharedMemoryTransport, "mca_btl_vader mca_btl_sm libmca_common_sm",
     "mca_btl_vader mca_btl_sm uct_mm MPIDI_SHM MPIDI_POSIX MPIDU_shm MPID_nem MPIDI_CH3I_SMP"},
    {kKernelCopyTransport, "libuct_cma", "uct_cma"},
    {kCuda, "libcuda libcudart libuct_cuda libucm_cuda libmca_common_cuda mca_btl_smcuda",
     "uct_cuda opal_cuda mca_common_cuda mca_btl_smcuda"},
    {kNccl, "libnccl", ""},
    {kPythonInterpreter, "python libpython", "PyEval _PyEval"},
    {kThreadStorageRelease, "",
     "pthread_create __pthread_create _dl_deallocate_tls __GI__dl_deallocate_tls __free_tcb "
     "__free_stacks allocate_stack get_cached_stack __nptl_free"},
    {kCxxTerminate, "",
     "std::terminate __cxxabiv1::__terminate __gnu_cxx::__verbose_terminate_handler "
     "__cxa_call_terminate __cxa_call_unexpected __gxx_personality_v0"},
    {kLibc, "libc.so libc-2 libpthread", ""},
    {kCxxLibrary, "libstdc++", ""},
    {kOpenMp, "libgomp libomp libiomp libnvomp libcraymp", ""},
    // C and POSIX threads
    {kRuntime, "libm.so libm-2 libdl ld-linux ld-2 linux-vdso libgcc_s libsystem_",
     "__aarch64_ __futex_ __lll_ __GI_ __libc_ __pthread_kill __assert __gthread _int_ __memchr "
     "__memcmp __memcpy "
     "__memmove "
     "__mempcpy __memset __strcat __strchr __strchrnul __strcmp __strcpy __strdup __strlen "
     "__strncat __strncmp __strncpy __strnlen __strrchr __strstr",
     "raise gsignal abort pthread_kill memcpy memmove memset strlen _start start_thread clone "
     "clone3 malloc_printerr malloc_consolidate"},
    // C++, OpenMP, gfortran and Intel's compilers
    {kRuntime,
     "libc++ libgomp libomp libomptarget libiomp libgfortran libifcore libifcoremt libintlc",
     "std:: __cxa_ __cxxabiv1 __gnu_cxx:: _gfortran _gfortrani _intel_fast_ __intel_ for__ "
     "for_read_seq for_read_dir for_read_int for_write_seq for_write_dir for_write_int",
     "for_allocate for_alloc_allocatable for_deallocate for_dealloc_allocatable for_dealloc_alloc "
     "for_open for_close for_inquire for_rewind for_concat for_cpystr for_trim for_stop_core "
     "for_emit_diagnostic for_emit_diagnost"},
    {kRuntime, "libasan libubsan libtsan liblsan libclang_rt",
     "__asan __ubsan __tsan __lsan __msan __sanitizer __interceptor_"},
    // Python's bindings, UCX and allocators
    {kRuntime, "libffi _ctypes MPI.cpython", "ucp_ uct_ ucs_ je_ tcmalloc::"},
    {kRuntime, "libimf libsvml libmvec", "__libm_ __svml_"},
    {kMath, "libm.so libm-2 libimf libsvml libmvec", "__libm_ __svml_ __ieee754_ __math_"},
    {kAbort, "", "", "abort __GI_abort"},
    {kFailedAssertion, "", "std::__glibcxx_assert_fail std::__replacement_assert",
     "__assert_fail __GI___assert_fail __assert_perror_fail"},
    {kFortranError, "",
     "_gfortran_runtime_error _gfortran_os_error _gfortran_generate_error _gfortran_error_stop "
     "_gfortran_st_ _gfortran_transfer_",
     "for_emit_diagnostic for__issue_diagnostic"},
    {kSignalTrampoline, "linux-vdso",
     "<signal __restore_rt __kernel_sigtramp __kernel_rt_sigreturn _sigtramp __sigaction "
     "__GI___sigaction __libc_sigaction _L_unlock_ __funlockfile",
     "killpg funlockfile thr_sighandler"},
    // Intel Fortran prints only 17 characters of a name.
    {kSignalHandler, "libucs libgfortran libifcore libifcoremt",
     "ucs_handle_error ucs_debug_ ucs_error_ opal_backtrace_ _gfortran_backtrace _gfortrani_ "
     "PetscSignalHandler PetscSignalHandlerDefault faulthandler_",
     "print_backtrace error_sighandler show_stackframe backtrace_handler for__signal_handler "
     "for__signal_handl for__issue_diagnostic for__issue_diagno for_emit_diagnostic "
     "for_emit_diagnost"},
    {kStandInName, "", "__nss_"},
});

struct Alias {
  WordList names;  // as in `Names`
  std::string_view meaning;
  std::string_view whole_name;
};
constexpr auto kAllocatorLibraries = std::to_array<Alias>({
    {"libc.so libc-2", "glibc"},
    {"libjemalloc", "jemalloc"},
    {"libtcmalloc", "tcmalloc"},
    {"libmimalloc", "mimalloc"},
    {"libtbbmalloc", "TBB malloc"},
});
constexpr auto kMpiSonames = std::to_array<Alias>({
    {"libmpi.so.40 libmpi.so.20", "Open MPI"},
    {"libmpich. libmpi.so.12", "MPICH"},
});
constexpr auto kAllocatorInternals = std::to_array<Alias>({
    {"_int_free munmap_chunk free_default", "free", "cfree"},
    {"_int_malloc malloc_default", "malloc"},
    {"_int_realloc", "realloc"},
    {"_int_memalign", "memalign"},
});
// Names that follow "operator ".
constexpr auto kAllocatorOperators = std::to_array<Alias>({
    {"delete[]", "_ZdaPv"},
    {"delete", "_ZdlPv"},
    {"new[]", "_Znam"},
    {"new", "_Znwm"},
});

bool has_letter_at(std::string_view name, std::size_t at) {
  return at < name.size() && std::isalpha(static_cast<unsigned char>(name[at])) != 0;
}

bool starts_with_any(std::string_view name, WordList list) {
  return any_word(list, [&](std::string_view words) {
    const bool ends_in_separator = std::ispunct(static_cast<unsigned char>(words.back())) != 0;
    return name.starts_with(words) && (ends_in_separator || !has_letter_at(name, words.size()));
  });
}

std::optional<std::string_view> meaning_of(std::string_view name, std::span<const Alias> table) {
  const Alias* alias = find_first(table, [&](const Alias& each) {
    return starts_with_any(name, each.names) || (!name.empty() && name == each.whole_name);
  });
  return alias != nullptr ? std::optional(alias->meaning) : std::nullopt;
}

}  // namespace

bool is_library_of(Component component, std::string_view path) {
  return any_of(kNames, [&](const Names& row) {
    return row.component == component && starts_with_any(base_name(path), row.libraries);
  });
}

bool is_function_of(Component component, std::string_view function) {
  // Without a version or a clone's suffix, as in abort@GLIBC_2.2.5 and abort.cold.
  const std::string_view whole = function.substr(0, function.find_first_of("@."));
  return any_of(kNames, [&](const Names& row) {
    return row.component == component &&
           (starts_with_any(function, row.functions) || lists_word(row.whole_functions, whole));
  });
}

bool is_runtime_source(std::string_view path) {
  return has_words(path, "sysdeps") || has_words(path, "include/c++");
}

std::optional<std::string_view> allocator_in_library(std::string_view path) {
  return meaning_of(base_name(path), kAllocatorLibraries);
}

std::optional<std::string_view> mpi_family_of_library(std::string_view path) {
  return meaning_of(base_name(path), kMpiSonames);
}

std::optional<std::string_view> allocator_symbol_of(std::string_view function) {
  constexpr std::string_view kOperator = "operator ";
  if (function.starts_with(kOperator))
    return meaning_of(function.substr(kOperator.size()), kAllocatorOperators);
  for (const std::string_view prefix : {"__GI_", "__libc_", "je_", "tc_", "mi_"}) {
    if (function.starts_with(prefix)) function.remove_prefix(prefix.size());
  }
  if (const auto symbol = meaning_of(function, kAllocatorInternals)) return symbol;
  const FamilyFunction* member = family_function(function);
  return member != nullptr ? std::optional(member->symbol) : std::nullopt;
}

bool has_words(std::string_view name, std::string_view words) {
  for (auto at = name.find(words); at != std::string_view::npos; at = name.find(words, at + 1)) {
    if (!has_letter_at(name, at - 1) && !has_letter_at(name, at + words.size())) return true;
  }
  return false;
}

}  // namespace mpiwhy
