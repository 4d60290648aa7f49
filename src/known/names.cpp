#include "known/names.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"

namespace mpiwhy {
namespace {

using enum Component;

// Names are separated by spaces. Each stands for the first words of a file's or a function's name.
struct Names {
  Component component;
  std::string_view libraries;
  std::string_view functions;
};

constexpr auto kNames = std::to_array<Names>({
    {kMpi,
     "libmpi libmpich libmpifort libmpicxx libopen-pal libopen-rte libpmi libpmix libmca mca "
     "libmpichfort libmpichcxx libmpichf libpsmx "
     "libucp libucs libuct libucc libfabric libpsm libinfinipath libibverbs librdmacm libhcoll",
     "ompi opal mca MPIR MPID MPIDI"},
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
    {kCxxTerminate, "", "std::terminate"},
});

bool has_letter_at(std::string_view name, std::size_t at) {
  return at < name.size() && std::isalpha(static_cast<unsigned char>(name[at])) != 0;
}

bool starts_with_any(std::string_view name, std::string_view starts) {
  while (!starts.empty()) {
    const std::string_view words = starts.substr(0, starts.find(' '));
    if (name.starts_with(words) && !has_letter_at(name, words.size())) return true;
    starts.remove_prefix(std::min(words.size() + 1, starts.size()));
  }
  return false;
}

bool is_listed(Component component, std::string_view Names::*column, std::string_view name) {
  return std::any_of(kNames.begin(), kNames.end(), [&](const Names& row) {
    return row.component == component && starts_with_any(name, row.*column);
  });
}

}  // namespace

bool is_library_of(Component component, std::string_view path) {
  return is_listed(component, &Names::libraries, base_name(path));
}

bool is_function_of(Component component, std::string_view function) {
  return is_listed(component, &Names::functions, function);
}

bool has_words(std::string_view name, std::string_view words) {
  for (auto at = name.find(words); at != std::string_view::npos; at = name.find(words, at + 1)) {
    if (!has_letter_at(name, at - 1) && !has_letter_at(name, at + words.size())) return true;
  }
  return false;
}

}  // namespace mpiwhy
