#include "inspect/environment.h"

#include <elf.h>
#include <unistd.h>

#include <array>

#include "base/text.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kLargestEnvironment = 16U << 20U;
constexpr std::uint64_t kMostVariables = 65536;
constexpr std::uint64_t kMostDataSearched = 4U << 20U;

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

// The kernel lays out random bytes, the arguments, the environment and the program's name, in that
// order. Unlike `environ`, those strings survive unsetenv, and need no symbol to be found.
std::optional<Environment> initial_environment(const ProcessState& state, Memory& memory) {
  const auto random_bytes = state.auxiliary_vector.find(AT_RANDOM);
  if (random_bytes == state.auxiliary_vector.end()) return std::nullopt;
  const Address start(random_bytes->second);
  const Range stack = memory.main_stack();
  if (!stack.contains(start)) return std::nullopt;
  std::string strings(std::min(stack.end - start, kLargestEnvironment), '\0');
  if (memory.read_some(start, strings) != strings.size()) return std::nullopt;
  return parse_environment(strings);
}

std::optional<Environment> current_environment(Memory& memory, Address environ) {
  const auto list = memory.pointer(environ);
  if (!list) return std::nullopt;
  Environment environment;
  for (std::uint64_t index = 0; !list->is_null() && index < kMostVariables; ++index) {
    const auto entry = memory.pointer(*list + index * kWordSize);
    if (entry && entry->is_null()) break;
    const auto text = entry ? memory.string(*entry) : std::nullopt;
    if (!text) return std::nullopt;
    environment.merge(parse_environment(*text));
  }
  return environment;
}

Environment parse_environment(std::string_view strings) {
  Environment environment;
  for (const std::string_view entry : split(strings, std::string_view("\0", 1))) {
    const std::size_t equals = entry.find('=');
    if (equals == std::string_view::npos || equals == 0) continue;
    environment[std::string(entry.substr(0, equals))] = entry.substr(equals + 1);
  }
  return environment;
}

Environment own_environment() {
  Environment environment;
  for (char** entry = ::environ; *entry != nullptr; ++entry)
    environment.merge(parse_environment(*entry));
  return environment;
}

std::optional<std::string> variable(const Environment& environment, std::string_view name) {
  const auto found = environment.find(name);
  if (found == environment.end() || found->second.empty()) return std::nullopt;
  return found->second;
}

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
  constexpr std::size_t kLongestName = 256;
  std::string name;
  for (const Mapping& data : state.mappings) {
    if (!data.writable || !base_name(data.path).starts_with("libmpi")) continue;
    const Mapping* zeroed = memory.mapping_at(data.range.end);  // its .bss
    const Address end =
        zeroed != nullptr && zeroed->path.empty() ? zeroed->range.end : data.range.end;
    memory.scan({data.range.start, std::min(end, data.range.start + kMostDataSearched)},
                [&](Address /*where*/, std::uint64_t value) {
                  const std::string text =
                      value != 0 ? memory.string(Address(value), kLongestName).value_or("") : "";
                  if (text.starts_with("kvs_")) name = text;
                  return name.empty();
                });
    if (!name.empty()) break;
  }
  return name;
}

}  // namespace mpiwhy
