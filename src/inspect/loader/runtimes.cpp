#include "inspect/loader/runtimes.h"

#include "base/containers.h"
#include "inspect/loader/built_in_mpi.h"
#include "inspect/loader/slots.h"
#include "known/runtimes.h"

namespace mpiwhy {
namespace {

using Kind = Runtime::Kind;

struct RuntimeFacts {
  std::optional<Runtime> runtime;
  std::vector<Slot> mpi_calls;
};

std::optional<Runtime> recognize_runtime(const LoadedModule& module) {
  if (const MpiFamily* family = mpi_family_of(module))
    return Runtime{Kind::kMpi, std::string(family->name)};
  for (const Kind kind : {Kind::kOpenMp, Kind::kCxx}) {
    for (const KnownRuntime& each : kind == Kind::kCxx ? cxx_runtimes() : open_mp_runtimes()) {
      if (module.exported(each.entry) && module.exported(each.marker) &&
          module.soname().starts_with(each.soname))
        return Runtime{kind, std::string(each.family)};
    }
  }
  return std::nullopt;
}

const RuntimeFacts& facts_of(const LoadedModule& module) {
  return module.image->facts<RuntimeFacts>([&] {
    const auto is_call = [](std::string_view name) {
      return name.starts_with("MPI_") || name.starts_with("PMPI_");
    };
    const DynamicTable& dynamic = module.image->dynamic();
    return RuntimeFacts{recognize_runtime(module),
                        dynamic.imports(is_call) ? dynamic.slots(is_call) : std::vector<Slot>()};
  });
}

std::optional<MpiUse> find_mpi_use(Code& code, const LinkMap& link_map, const LoadedModule& module,
                                   const std::vector<Module>& modules) {
  std::vector<ModuleIndex> linked;
  for (const std::string_view name : module.image->dynamic().needed()) {
    const auto needed = link_map.find_needed(module.index, name);
    if (needed && modules[*needed].is_mpi()) linked.push_back(*needed);
  }
  if (linked.size() != 1) return std::nullopt;
  std::optional<MpiUse> use;
  for (const Slot& slot : facts_of(module).mpi_calls) {
    const auto resolved = resolve_slot(code, link_map, module, slot);
    if (!resolved || !modules[resolved->definition.module].is_mpi()) continue;
    use = MpiUse{linked.front(), resolved->definition.module};
    if (use->served_by != use->linked_with) break;
  }
  return use;
}

}  // namespace

const MpiFamily* mpi_family_of(const LoadedModule& module) {
  if (const BuiltInMpi* built_in = find_built_in_mpi(module)) return built_in->family;
  if (!module.exported(kMpiEntry)) return nullptr;
  MpiCodeBase code_base =
      find_mpi_code_base([&](std::string_view name) { return module.exported(name).has_value(); });
  // From Open MPI 6 on, the library has only the bindings. No profiler calls this function.
  if (code_base == MpiCodeBase::kUnknown &&
      module.image->dynamic().imports(
          [](std::string_view name) { return name == "ompi_mpi_init"; }))
    code_base = MpiCodeBase::kOpenMpi;
  return find_mpi_family(code_base, module.soname().starts_with(kStandardMpiLibrary));
}

void inspect_runtimes(Code& code, const LinkMap& link_map, std::vector<Module>& modules) {
  const std::vector<LoadedModule>& loaded = code.process().modules();
  for (const LoadedModule& module : loaded) {
    if (module.image != nullptr) modules[module.index].runtime = facts_of(module).runtime;
  }
  // Such a library may only translate for another MPI, which is then no second one.
  const std::string_view adapter = find_mpi_family(MpiCodeBase::kUnknown, true)->name;
  const auto is_adapter = [&](const Module& each) {
    return each.is_mpi() && each.runtime->family == adapter;
  };
  const bool has_adapter = any_of(modules, is_adapter);
  for (Module& module : modules) {
    if (has_adapter && module.is_mpi() && !is_adapter(module)) module.runtime.reset();
  }
  for (const LoadedModule& module : loaded) {
    if (module.image == nullptr || modules[module.index].is_mpi() ||
        facts_of(module).mpi_calls.empty())
      continue;
    modules[module.index].mpi_use = find_mpi_use(code, link_map, module, modules);
  }
}

}  // namespace mpiwhy
