#include "inspect/loader/built_in_mpi.h"

#include <set>

#include "base/containers.h"
#include "base/text.h"
#include "known/launchers.h"  // for WordList

namespace mpiwhy {
namespace {

// The starts of the names that are looked up later. With libc linked statically, its locks are too.
constexpr WordList kBuiltInNames =
    "PMPI_ pmpi_ MPIR_ ABI_ ompi_ opal_progress opal_convertor_t mca_pml_ ucp_worker_progress "
    "pthread_";
// The linker takes only what the program uses.
constexpr WordList kWaysToStartMpi = "PMPI_Init PMPI_Init_thread PMPI_Session_init";
// What only the standard ABI's bindings have, in MPICH and in Open MPI.
constexpr std::string_view kMpichStandardMarker = "ABI_init_builtins";
constexpr std::string_view kOpenMpiStandardMarker = "ompi_convert_abi_obj_handle_intern_obj_handle";
// MPICH's MPI_Recv words its errors with the key "**mpi_recv".
constexpr std::string_view kErrorKey = "**mpi_";

bool is_program_file(const LoadedModule& module) {
  return module.image->dynamic().soname().empty() &&
         (module.bias == 0 || module.head->segment(PT_INTERP) != nullptr);
}

void read_built_in_symbols(const SymbolTable& table, BuiltInMpi& mpi) {
  const auto add = [&](const Symbol& symbol) {
    if (any_word(kBuiltInNames,
                 [&](std::string_view each) { return symbol.name.starts_with(each); }))
      mpi.symbols.emplace(symbol.name, symbol.address);
  };
  for (const Symbol& each : table.functions()) add(each);
  for (const Symbol& each : table.variables()) add(each);
  const auto defines = [&](std::string_view name) { return mpi.symbols.contains(name); };
  mpi.family = find_mpi_family(find_mpi_code_base(defines),
                               defines(kMpichStandardMarker) || defines(kOpenMpiStandardMarker));
}

// A function counts only if it uses one key, and no other function uses that key.
void recognize_mpich_functions(Image& image, BuiltInMpi& mpi) {
  const ElfFile& file = image.file();
  std::map<std::uint64_t, std::set<std::string_view>> keys;
  std::map<std::string_view, std::set<std::uint64_t>> users;
  const auto visit = [&](Address instruction, Address taken) {
    if (!as_text(file.at(taken.value())).starts_with(kErrorKey)) return;
    std::string_view key = load_string(file.at(taken.value()), kErrorKey.size());
    key = key.substr(0, key.find(' '));
    const auto function = image.function_at(instruction.value());
    if (!function || key.empty()) return;
    keys[function->start].insert(key);
    users[key].insert(function->start);
  };
  for (const Elf64_Phdr& load : file.head().loads()) {
    if ((load.p_flags & PF_X) != 0)
      file.head().architecture->scan_for_addresses(Address(load.p_vaddr), file.at(load.p_vaddr),
                                                   visit);
  }
  for (const auto& [start, used] : keys) {
    if (used.size() != 1 || users[*used.begin()].size() != 1) continue;
    const std::string name = "MPI_" + capitalized(std::string(*used.begin()));
    mpi.symbols["P" + name] = start;
    mpi.recognized[start] = name;
  }
  if (any_word(kWaysToStartMpi, [&](std::string_view each) { return mpi.symbols.contains(each); }))
    mpi.family =
        find_mpi_family(MpiCodeBase::kMpich, image.find_string(kMpichStandardMarker).has_value());
}

BuiltInMpi read_built_in_mpi(const LoadedModule& module) {
  BuiltInMpi mpi;
  const auto starts_mpi = [](std::string_view name) {
    return name.starts_with("MPI_Init") || name == "MPI_Session_init";
  };
  if (!is_program_file(module) || module.image->dynamic().imports(starts_mpi)) return mpi;
  const SymbolTable table = SymbolTable::of(module.image->file());
  if (any_word(kWaysToStartMpi,
               [&](std::string_view each) { return table.find(each).has_value(); })) {
    read_built_in_symbols(table, mpi);
  } else if (module.image->find_string(kErrorKey)) {
    recognize_mpich_functions(*module.image, mpi);
  }
  return mpi;
}

}  // namespace

const BuiltInMpi* find_built_in_mpi(const LoadedModule& module) {
  if (module.image == nullptr) return nullptr;
  const auto& mpi = module.image->facts<BuiltInMpi>([&] { return read_built_in_mpi(module); });
  return mpi.family != nullptr ? &mpi : nullptr;
}

std::optional<Address> find_mpi_symbol(const LoadedModule& module, std::string_view name) {
  if (const auto address = module.exported(name)) return address;
  const BuiltInMpi* mpi = find_built_in_mpi(module);
  if (mpi == nullptr) return std::nullopt;
  const auto found = mpi->symbols.find(name);
  return found != mpi->symbols.end() ? std::optional(module.place(found->second)) : std::nullopt;
}

}  // namespace mpiwhy
