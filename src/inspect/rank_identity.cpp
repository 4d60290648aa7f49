#include "inspect/rank_identity.h"

#include <array>

#include "base/text.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMaxDataSearched = 4U << 20U;

struct Launcher {
  std::string_view name;
  std::string_view rank;
  std::string_view size;
  std::string_view local_size;
  std::array<std::string_view, 3> job;
  std::string_view only_with;
};

// mpirun inside a Slurm job leaves Slurm's variables in place, so the innermost launcher is first.
constexpr auto kLaunchers = std::to_array<Launcher>({
    {"Open MPI's mpirun",
     "OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_SIZE",
     {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"}},
    {"mpirun_rsh",
     "MV2_COMM_WORLD_RANK",
     "MV2_COMM_WORLD_SIZE",
     "MV2_COMM_WORLD_LOCAL_SIZE",
     {"MPIRUN_ID"}},
    {"Hydra (the mpiexec of MPICH and its relatives)",
     "PMI_RANK",
     "PMI_SIZE",
     "MPI_LOCALNRANKS",
     {"I_MPI_HYDRA_UUID"},
     "MPI_LOCALNRANKS"},
    {"srun",
     "SLURM_PROCID",
     "SLURM_STEP_NUM_TASKS",
     {},
     {"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_SRUN_COMM_PORT"}},
    {"a PMI launcher", "PMI_RANK", "PMI_SIZE", {}, {"PMI_JOBID"}},
});

// Launchers set these for each node. HOSTNAME is not one: it is copied from the login node.
constexpr std::array kHostVariables = {"PMIX_HOSTNAME", "MPIR_CVAR_CH3_INTERFACE_HOSTNAME",
                                       "SLURMD_NODENAME"};

std::optional<int> number(const Environment& environment, std::string_view name) {
  const auto value = parse_int(variable(environment, name).value_or(""));
  return value && *value >= 0 ? value : std::nullopt;
}

}  // namespace

RankIdentity identify_rank(const Environment& environment) {
  RankIdentity identity;
  for (const Launcher& launcher : kLaunchers) {
    const auto rank = number(environment, launcher.rank);
    const auto size = number(environment, launcher.size);
    if (!rank || !size ||
        (!launcher.only_with.empty() && !variable(environment, launcher.only_with)))
      continue;
    identity = {rank, size, std::nullopt, number(environment, launcher.local_size)};
    identity.launcher = launcher.name;
    if (launcher.name == "srun") identity.host = variable(environment, "SLURMD_NODENAME");
    if (launcher.local_size.empty() && number(environment, "SLURM_STEP_NUM_NODES") == 1)
      identity.local_size = size;
    for (const std::string_view name : launcher.job) {
      if (const auto part = variable(environment, name))
        identity.job += (identity.job.empty() ? "" : ".") + *part;
    }
    break;
  }
  for (const std::string_view name : kHostVariables) {
    if (!identity.host) identity.host = variable(environment, name);
  }
  return identity;
}

std::string hydra_job_name(const ProcessState& state, Memory& memory) {
  constexpr std::size_t kMaxName = 256;
  std::string name;
  for (const Mapping& data : state.mappings) {
    if (!data.writable || !base_name(data.path).starts_with("libmpi")) continue;
    const Mapping* zeroed = memory.mapping_at(data.range.end);  // its .bss
    const Address end =
        zeroed != nullptr && zeroed->path.empty() ? zeroed->range.end : data.range.end;
    memory.scan({data.range.start, std::min(end, data.range.start + kMaxDataSearched)},
                [&](Address /*where*/, std::uint64_t value) {
                  const std::string text =
                      value != 0 ? memory.string(Address(value), kMaxName).value_or("") : "";
                  if (text.starts_with("kvs_")) name = text;
                  return name.empty();
                });
    if (!name.empty()) break;
  }
  return name;
}

}  // namespace mpiwhy
