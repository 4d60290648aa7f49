#include "inspect/cuda/transport_layers.h"

#include <array>

#include "base/containers.h"
#include "base/text.h"
#include "inspect/cuda/gpu_calls.h"
#include "inspect/loader/runtimes.h"

namespace mpiwhy {
namespace {

// In Open MPI's mca_base_component_t, after the framework's and the type's names and versions.
constexpr std::uint64_t kComponentName = 84;

struct Support {
  std::optional<bool> has;
  std::string reason;
  std::string remedy;
};

class LayerFinder {
 public:
  LayerFinder(Process& process, const Environment& environment)
      : process_(process), environment_(environment) {}

  TransportLayer mpi(const LoadedModule& library, const MpiFamily& family) const {
    std::string name(family.name);
    Support support{std::nullopt, "its settings are not known"};
    if (family.code_base == MpiCodeBase::kOpenMpi) support = of_open_mpi(library);
    if (family.code_base == MpiCodeBase::kMpich) support = of_mpich_family(library, name);
    return {std::move(name), library.path, support.has, support.reason, support.remedy};
  }

  std::optional<TransportLayer> ucx() const {
    const LoadedModule* library = module_named("libucp.");
    if (library == nullptr) return std::nullopt;
    const Support support = of_ucx();
    return TransportLayer{"UCX", library->path, support.has, support.reason, support.remedy};
  }

 private:
  const LoadedModule* module_named(std::string_view start) const {
    return find_first(process_.modules(), [&](const LoadedModule& each) {
      return base_name(each.path).starts_with(start);
    });
  }

  std::optional<Address> exported_anywhere(std::string_view name) const {
    const auto* module = find_first(process_.modules(),
                                    [&](const LoadedModule& each) { return each.exported(name); });
    return module != nullptr ? module->exported(name) : std::nullopt;
  }

  std::optional<bool> flag(std::string_view name) const {
    const auto address = exported_anywhere(name);
    const auto value = address ? process_.memory().read<char>(*address) : std::nullopt;
    return value ? std::optional(*value != 0) : std::nullopt;
  }

  Support of_open_mpi(const LoadedModule& library) const {
    const auto query = library.exported("MPIX_Query_cuda_support");
    const auto built_with = flag("opal_built_with_cuda_support");
    if (built_with == false ||
        (query && constant_result(process_.architecture(), process_.constant_bytes(*query)) == 0)) {
      return {false, "it was built without CUDA",
              "Load an Open MPI that was configured --with-cuda: "
              "ompi_info --parsable --all | grep cuda_support shows that."};
    }
    if (const auto component = exported_anywhere("opal_accelerator_base_selected_component")) {
      const std::string name = process_.memory().string(*component + kComponentName).value_or("");
      if (name == "cuda") return {true, "its accelerator component is cuda"};
      if (name.empty()) return {std::nullopt, "it has not chosen an accelerator component yet"};
      return {false, fmt::format("its accelerator component is {}, not cuda", name),
              "Run with --mca accelerator cuda, which also says why that one was passed over."};
    }
    const auto enabled = flag("opal_cuda_support");
    if (!built_with || !enabled) return {std::nullopt, "its settings cannot be read"};
    if (*enabled) return {true, "it was built with CUDA, and opal_cuda_support is on"};
    return {false, "it was built with CUDA, but opal_cuda_support is off",
            "Run with --mca opal_cuda_support 1."};
  }

  // A build with CUDA links its libraries, or names one for dlopen.
  static bool mentions_cuda(const LoadedModule& library) {
    const auto is_cudas = [](std::string_view name) {
      return is_cuda_driver(name) || is_cuda_runtime(name);
    };
    return find_first(library.image->dynamic().needed(), is_cudas) != nullptr ||
           library.image->find_string("libcuda.so") ||
           library.image->find_string("cudaErrorInsufficientDriver");
  }

  Support of_mpich_family(const LoadedModule& library, std::string& name) const {
    const auto products = mpich_products();
    const MpichProduct* found = find_first(products, [&](const MpichProduct& each) {
      return library.image->find_string(each.gpu_variable).has_value();
    });
    if (found != nullptr) name = found->name;
    const std::string_view gtl = found != nullptr ? found->gpu_library : "";
    if (!gtl.empty() && module_named(gtl) == nullptr) {
      return {
          false, fmt::format("its GTL library, {}, is not linked", gtl),
          fmt::format(
              "Link with the craype-accel-nvidia module loaded, or preload {}.so, and set {}=1.",
              gtl, found->gpu_variable)};
    }
    if (gtl.empty() && !mentions_cuda(library)) {
      return {false, "it was built without CUDA",
              fmt::format("Load a build of {} that has CUDA.", name)};
    }
    if (found == nullptr)
      return {std::nullopt, "it was built with CUDA, but its settings are not known"};
    const auto value = variable(environment_, found->gpu_variable);
    constexpr std::array kOff = {"0", "no", "false", "off", "NO", "FALSE", "OFF"};
    if (value ? !contains(kOff, *value) : found->is_on_by_default)
      return {true, "it was built with CUDA, and that is switched on"};
    return {false, fmt::format("{} is {}", found->gpu_variable, value.value_or("not set")),
            fmt::format("Set {}=1.", found->gpu_variable)};
  }

  // UCX_TLS lists the transports to use, or after ^ those to leave out.
  Support of_ucx() const {
    if (module_named("libuct_cuda") == nullptr) {
      return {false, "its CUDA module, libuct_cuda, is not loaded",
              "Use a UCX that was configured --with-cuda: ucx_info -d then lists cuda_copy."};
    }
    const std::string list = variable(environment_, "UCX_TLS").value_or("all");
    const auto names = split(list, "^,");
    const bool is_named = contains(names, "cuda") || contains(names, "cuda_copy");
    if (list.starts_with('^') ? !is_named : is_named || contains(names, "all"))
      return {true, "its CUDA module is loaded"};
    return {false, fmt::format("UCX_TLS={} leaves out cuda_copy", list),
            "Let UCX_TLS include cuda_copy, or unset it."};
  }

  Process& process_;
  const Environment& environment_;
};

}  // namespace

std::vector<TransportLayer> find_transport_layers(Code& code, const Snapshot& snapshot,
                                                  const Environment& environment) {
  const LayerFinder finder(code.process(), environment);
  std::vector<TransportLayer> layers;
  if (const Module* mpi = snapshot.mpi_library()) {
    const LoadedModule& library = code.process().modules()[mpi - snapshot.modules.data()];
    if (const MpiFamily* family = mpi_family_of(library))
      layers.push_back(finder.mpi(library, *family));
  }
  if (auto ucx = finder.ucx()) layers.push_back(std::move(*ucx));
  return layers;
}

}  // namespace mpiwhy
