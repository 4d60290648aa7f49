#include "inspect/loader/runtimes.h"

#include <array>

#include "base/containers.h"
#include "inspect/loader/slots.h"

namespace mpiwhy {
namespace {

using Kind = Runtime::Kind;

struct KnownRuntime {
  Kind kind;
  std::string_view family;
  std::string_view entry;   // a function that every runtime of the kind defines
  std::string_view marker;  // a symbol that only this family defines
  std::string_view soname;  // set where libraries commonly hold a private copy, harmlessly
};

// The first row that fits counts. A profiler defines MPI functions too, but has no marker.
constexpr auto kRuntimes = std::to_array<KnownRuntime>({
    {Kind::kMpi, "Open MPI", "PMPI_Init", "ompi_mpi_comm_world"},
    {Kind::kMpi, "MPICH", "PMPI_Init", "MPIR_Dup_fn"},
    {Kind::kMpi, "MPICH", "PMPI_Init", "MPIR_Err_create_code"},
    {Kind::kOpenMp, "LLVM or Intel OpenMP", "omp_get_num_threads", "__kmpc_fork_call"},
    {Kind::kOpenMp, "GNU OpenMP", "omp_get_num_threads", "GOMP_parallel_start"},
    {Kind::kCxx, "libstdc++", "__cxa_throw", "__cxa_begin_catch", "libstdc++"},
    {Kind::kCxx, "libc++", "__cxa_throw", "__cxa_begin_catch", "libc++"},
});

struct RuntimeFacts {
  const KnownRuntime* known;
  std::vector<Slot> mpi_calls;
};

const RuntimeFacts& facts_of(const LoadedModule& module) {
  return module.image->facts<RuntimeFacts>([&] {
    const auto fits = [&](const KnownRuntime& each) {
      return module.exported(each.entry) && module.exported(each.marker) &&
             module.soname().starts_with(each.soname);
    };
    const auto is_call = [](std::string_view name) {
      return name.starts_with("MPI_") || name.starts_with("PMPI_");
    };
    const DynamicTable& dynamic = module.image->dynamic();
    return RuntimeFacts{find_first(kRuntimes, fits),
                        dynamic.mentions("MPI_") ? dynamic.slots(is_call) : std::vector<Slot>()};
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

void inspect_runtimes(Code& code, const LinkMap& link_map, std::vector<Module>& modules) {
  const std::vector<LoadedModule>& loaded = code.process().modules();
  for (const LoadedModule& module : loaded) {
    const KnownRuntime* known = module.image != nullptr ? facts_of(module).known : nullptr;
    if (known != nullptr) modules[module.index].runtime = {known->kind, std::string(known->family)};
  }
  for (const LoadedModule& module : loaded) {
    if (module.image == nullptr || modules[module.index].is_mpi() ||
        facts_of(module).mpi_calls.empty())
      continue;
    modules[module.index].mpi_use = find_mpi_use(code, link_map, module, modules);
  }
}

}  // namespace mpiwhy
