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

const LoadedModule* module_named(const Process& process, std::string_view start) {
  return find_first(process.modules(), [&](const LoadedModule& each) {
    return base_name(each.path).starts_with(start);
  });
}

std::optional<Address> exported_anywhere(const Process& process, std::string_view name) {
  const auto* module =
      find_first(process.modules(), [&](const LoadedModule& each) { return each.exported(name); });
  return module != nullptr ? module->exported(name) : std::nullopt;
}

std::optional<bool> exported_flag(Process& process, std::string_view name) {
  const auto address = exported_anywhere(process, name);
  const auto value = address ? process.memory().read<char>(*address) : std::nullopt;
  return value ? std::optional(*value != 0) : std::nullopt;
}

Support of_open_mpi(Process& process, const LoadedModule& library) {
  const auto query = library.exported("MPIX_Query_cuda_support");
  const auto built_with = exported_flag(process, "opal_built_with_cuda_support");
  if (built_with == false ||
      (query && constant_result(process.architecture(), process.constant_bytes(*query)) == 0)) {
    return {false, "it was built without CUDA",
            "Load an Open MPI that was configured --with-cuda: "
            "ompi_info --parsable --all | grep cuda_support shows that."};
  }
  if (const auto component =
          exported_anywhere(process, "opal_accelerator_base_selected_component")) {
    const std::string name = process.memory().string(*component + kComponentName).value_or("");
    if (name == "cuda") return {true, "its accelerator component is cuda"};
    if (name.empty()) return {std::nullopt, "it has not chosen an accelerator component yet"};
    return {false, fmt::format("its accelerator component is {}, not cuda", name),
            "Run with --mca accelerator cuda, which also says why that one was passed over."};
  }
  const auto enabled = exported_flag(process, "opal_cuda_support");
  if (!built_with || !enabled) return {std::nullopt, "its settings cannot be read"};
  if (*enabled) return {true, "it was built with CUDA, and opal_cuda_support is on"};
  return {false, "it was built with CUDA, but opal_cuda_support is off",
          "Run with --mca opal_cuda_support 1."};
}

// A build with CUDA links its libraries, or names one for dlopen.
bool mentions_cuda(const LoadedModule& library) {
  return find_first(library.image->dynamic().needed(), is_cuda_library) != nullptr ||
         library.image->find_string("libcuda.so") ||
         library.image->find_string("cudaErrorInsufficientDriver");
}

Support of_mpich_family(const Process& process, const Environment& environment,
                        const LoadedModule& library, std::string& name) {
  const auto products = mpich_products();
  const MpichProduct* found = find_first(products, [&](const MpichProduct& each) {
    return library.image->find_string(each.gpu_variable).has_value();
  });
  if (found != nullptr) name = found->name;
  const std::string_view gtl = found != nullptr ? found->gpu_library : "";
  if (found != nullptr && !gtl.empty() && module_named(process, gtl) == nullptr) {
    return {false, fmt::format("its GTL library, {}, is not linked", gtl),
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
  const auto value = variable(environment, found->gpu_variable);
  constexpr std::array kOff = {"0", "no", "false", "off", "NO", "FALSE", "OFF"};
  if (value ? !contains(kOff, *value) : found->is_on_by_default)
    return {true, "it was built with CUDA, and that is switched on"};
  return {false, fmt::format("{} is {}", found->gpu_variable, value.value_or("not set")),
          fmt::format("Set {}=1.", found->gpu_variable)};
}

// UCX_TLS lists the transports to use, or after ^ those to leave out.
Support of_ucx(const Process& process, const Environment& environment) {
  if (module_named(process, "libuct_cuda") == nullptr) {
    return {false, "its CUDA module, libuct_cuda, is not loaded",
            "Use a UCX that was configured --with-cuda: ucx_info -d then lists cuda_copy."};
  }
  const std::string list = variable(environment, "UCX_TLS").value_or("all");
  const auto names = split(list, "^,");
  const bool is_named = contains(names, "cuda") || contains(names, "cuda_copy");
  if (list.starts_with('^') ? !is_named : is_named || contains(names, "all"))
    return {true, "its CUDA module is loaded"};
  return {false, fmt::format("UCX_TLS={} leaves out cuda_copy", list),
          "Let UCX_TLS include cuda_copy, or unset it."};
}

// From 1.19, UCX pushes an active primary context for each transfer. Earlier ones lack the call.
// Without its file, it may be either.
bool pushes_contexts(const LoadedModule& cuda_module) {
  return cuda_module.image == nullptr ||
         cuda_module.image->dynamic().imports(
             [](std::string_view name) { return name.starts_with("cuCtxPushCurrent"); });
}

bool takes_device_pointers(const CudaState& cuda, std::string_view name) {
  return any_of(cuda.layers, [&](const TransportLayer& each) {
    return each.name == name && each.takes_device_pointers == true;
  });
}

}  // namespace

std::vector<TransportLayer> find_transport_layers(Process& process, const Snapshot& snapshot,
                                                  const Environment& environment) {
  std::vector<TransportLayer> layers;
  const auto add = [&](const std::string& name, const LoadedModule& library,
                       const Support& support) {
    layers.push_back({name, library.path, support.has, support.reason, support.remedy});
  };
  if (const Module* mpi = snapshot.mpi_library()) {
    const LoadedModule& library = process.modules()[mpi - snapshot.modules.data()];
    if (const MpiFamily* family = mpi_family_of(library)) {
      std::string name(family->name);
      Support support{std::nullopt, "its settings are not known"};
      if (family->code_base == MpiCodeBase::kOpenMpi) support = of_open_mpi(process, library);
      if (family->code_base == MpiCodeBase::kMpich)
        support = of_mpich_family(process, environment, library, name);
      add(name, library, support);
    }
  }
  if (const LoadedModule* ucx = module_named(process, "libucp."))
    add("UCX", *ucx, of_ucx(process, environment));
  return layers;
}

bool gets_context_from_mpi(const Process& process, const Snapshot& snapshot, int tid) {
  const CudaState& cuda = *snapshot.cuda;
  const Thread* thread =
      find_first(snapshot.threads, [&](const Thread& each) { return each.tid == tid; });
  if (thread == nullptr || !thread->mpi) return false;
  if (takes_device_pointers(cuda, "UCX")) {
    return pushes_contexts(*module_named(process, "libuct_cuda")) &&
           any_of(cuda.contexts, [](const CudaContext& each) { return each.primary != false; });
  }
  // Open MPI makes a buffer's context current when it first looks at that buffer.
  return takes_device_pointers(cuda, "Open MPI") && thread->mpi->device_buffer;
}

}  // namespace mpiwhy
