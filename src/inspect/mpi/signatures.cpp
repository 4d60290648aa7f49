#include "inspect/mpi/signatures.h"

#include <array>

#include "base/containers.h"
#include "base/text.h"

namespace mpiwhy {
namespace {

using enum CallKind;

constexpr auto kSignatures = std::to_array<Signature>({
    {"Send", kPointToPoint, "Bn-DTc"},
    {"Ssend", kPointToPoint, "Bn-DTc"},
    {"Rsend", kPointToPoint, "Bn-DTc"},
    {"Bsend", kOther, "Bn-DTc"},
    {"Isend", kOther, "Bn-DTc"},
    {"Issend", kOther, "Bn-DTc"},
    {"Recv", kPointToPoint, "bn-stc"},
    {"Irecv", kOther, "bn-stc"},
    {"Sendrecv", kPointToPoint, "B--DTbn-stc"},
    {"Sendrecv_replace", kPointToPoint, "-n-DTstc"},
    {"Probe", kPointToPoint, "stc"},
    {"Mprobe", kPointToPoint, "stc"},
    {"Iprobe", kPointToPoint, "stc", true},
    {"Improbe", kPointToPoint, "stc", true},

    {"Wait", kWaitAll, "q"},
    {"Waitall", kWaitAll, "Nq"},
    {"Waitany", kWaitAny, "Nq"},
    {"Waitsome", kWaitAny, "Nq"},
    {"Test", kWaitAll, "q", true},
    {"Testall", kWaitAll, "Nq", true},
    {"Testany", kWaitAny, "Nq", true},
    {"Testsome", kWaitAny, "Nq", true},

    {"Barrier", kBarrier, "c"},
    {"Allreduce", kBarrier, "Bbn--c"},
    {"Allgather", kBarrier, "B--bn-c"},
    {"Alltoall", kBarrier, "B--bn-c"},
    {"Reduce_scatter_block", kBarrier, "Bbn--c"},
    {"Allgatherv", kCollective, "Bn-b---c"},
    {"Alltoallv", kCollective, "B---b---c"},
    {"Alltoallw", kCollective, "--------c"},
    {"Reduce_scatter", kCollective, "-----c"},
    {"Bcast", kCollective, "bn-rc"},
    {"Reduce", kCollective, "B-n--rc"},
    {"Gather", kCollective, "Bn----rc"},
    {"Gatherv", kCollective, "-n-----rc"},
    {"Scatter", kCollective, "---bn-rc"},
    {"Scatterv", kCollective, "-----n-rc"},
    {"Scan", kCollective, "--n--c"},
    {"Exscan", kCollective, "--n--c"},
    {"Neighbor_allgather", kCollective, "-n----c"},
    {"Neighbor_allgatherv", kCollective, "-n-----c"},
    {"Neighbor_alltoall", kCollective, "-n----c"},
    {"Neighbor_alltoallv", kCollective, "--------c"},
    {"Neighbor_alltoallw", kCollective, "--------c"},

    {"Comm_dup", kBarrier, "c"},
    {"Comm_dup_with_info", kBarrier, "c"},
    {"Comm_create", kBarrier, "c"},
    {"Comm_split", kBarrier, "c"},
    {"Comm_split_type", kBarrier, "c"},
    {"Cart_create", kBarrier, "c"},
    {"Cart_sub", kBarrier, "c"},
    {"Graph_create", kBarrier, "c"},
    {"Dist_graph_create", kBarrier, "c"},
    {"Dist_graph_create_adjacent", kBarrier, "c"},
    {"Comm_create_from_group", kBarrier, "gS"},
    {"Intercomm_merge", kBarrier, "c"},
    // These also, or only, wait for ranks that the communicator does not name.
    {"Comm_create_group", kOther, "c"},
    {"Intercomm_create", kOther, "clPLT"},

    {"File_open", kBarrier, "c"},
    {"File_set_view", kCollective, "f"},
    {"File_set_size", kCollective, "f"},
    {"File_sync", kCollective, "f"},
    {"File_read_all", kCollective, "f-n"},
    {"File_write_all", kCollective, "f-n"},
    {"File_read_at_all", kCollective, "f--n"},
    {"File_write_at_all", kCollective, "f--n"},
    {"File_read_ordered", kCollective, "f-n"},
    {"File_write_ordered", kCollective, "f-n"},
    {"File_close", kCollective},
    {"Win_create", kBarrier, "----c"},
    {"Win_create_dynamic", kBarrier, "-c"},
    {"Win_allocate", kBarrier, "---c"},
    {"Win_allocate_shared", kBarrier, "---c"},
    {"Win_fence", kCollective, "-w"},
    {"Win_free", kCollective},

    {"Init", kInit},
    {"Init_thread", kInit},
    {"Finalize", kFinalize},
});

constexpr std::string_view kPrefix = "MPI_";

}  // namespace

std::string_view public_name(std::string_view symbol) {
  return symbol.starts_with("PMPI_") ? symbol.substr(1) : symbol;
}

// Fortran's entry points are all in one case, and take their arguments by reference.
bool is_mpi_function(std::string_view symbol) {
  const std::string_view name = public_name(symbol);
  const auto is_lower = [](char letter) { return letter >= 'a' && letter <= 'z'; };
  if (name.starts_with("MPI_T_") && name.find('.') == std::string_view::npos) return true;
  return name.starts_with(kPrefix) && name.size() > kPrefix.size() + 1 &&
         !is_lower(name[kPrefix.size()]) && is_lower(name[kPrefix.size() + 1]) &&
         !name.ends_with("_f") && !name.ends_with("_f08") &&
         name.find('.') == std::string_view::npos;
}

Signature signature_of(std::string_view name) {
  name.remove_prefix(kPrefix.size());
  if (name.ends_with("_c")) name.remove_suffix(2);  // the form with large counts
  const auto* known =
      find_first(kSignatures, [&](const Signature& each) { return each.name == name; });
  return known != nullptr ? *known : Signature{name};
}

CallKind kind_of_non_blocking(std::string_view name) {
  const std::string blocking =
      capitalized(std::string(name.substr(std::min(kPrefix.size() + 1, name.size()))));
  return signature_of(std::string(kPrefix) + blocking).kind == kBarrier ? kBarrier : kCollective;
}

}  // namespace mpiwhy
