#include "inspect/mpi/open_mpi_trees.h"

namespace mpiwhy {
namespace {

// From coll_base_functions.h. An ompi_coll_tree_t begins with its root.
constexpr std::string_view kTreeBroadcast = "ompi_coll_base_bcast_intra_generic";
constexpr Parameter kTreeCommunicator{4};
constexpr Parameter kTree{7};

}  // namespace

std::optional<BroadcastTree> find_broadcast_tree(Code& code, const CallSite& site) {
  if (site.name != "MPI_Bcast") return std::nullopt;
  for (std::size_t index = site.call.callee; index-- > 0;) {
    const Address place = site.call.frames[index].site();
    const LoadedModule* module = code.process().module_at(place);
    const auto entry = module != nullptr ? module->exported(kTreeBroadcast) : std::nullopt;
    const auto function = entry ? code.function_at(place) : std::nullopt;
    if (!function || function->start != entry) continue;
    const auto given =
        recover_arguments(code, {site.call.frames, index, *entry, {}}, {kTreeCommunicator, kTree});
    const auto exact = [](const Known<RecoveredArgument>& each) {
      return each && each->exact ? std::optional(each->value) : std::nullopt;
    };
    const auto tree = exact(given[1]);
    const auto root =
        tree ? code.process().memory().read<std::int32_t>(Address(*tree)) : std::nullopt;
    return root ? std::optional(BroadcastTree{*root, exact(given[0])}) : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace mpiwhy
