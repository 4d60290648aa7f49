#include "support/crash.h"

#include <sys/resource.h>

#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "support/fronts.h"

namespace mpiwhy::test {

std::optional<Truth> truth_in(const std::string& output, const std::string& name) {
  std::optional<Truth> truth;
  for (const std::string_view line : split(output, "\r\n")) {
    const auto fields = split(line, " =");
    if (fields.size() != 4 || fields[0] != name || fields[2] != "owner") continue;
    const std::string owner(fields[3]);
    truth = {fmt::format("{:#x}", parse_literal(fields[1]).value()),
             owner == "none" ? owner : real_path(owner)};
  }
  return truth;
}

bool kernel_writes_cores() {
  const std::string pattern = read_whole_file("/proc/sys/kernel/core_pattern").value_or("");
  rlimit limit{};
  getrlimit(RLIMIT_CORE, &limit);
  return pattern.starts_with("core") && pattern.find('/') == std::string::npos &&
         limit.rlim_max == RLIM_INFINITY;
}

std::string core_in(const std::string& folder) {
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().filename().native().starts_with("core")) return entry.path();
  }
  throw Error("no core was written in {}", folder);
}

Crashed crash(const Scratch& scratch, const Words& command, const Words& environment) {
  const Outcome outcome = kernel_writes_cores()
                              ? run({command, environment, scratch.path(), true})
                              : gdb_live({command, environment}, {"gcore " + scratch / "core"});
  try {
    return {core_in(scratch.path()), outcome.both()};
  } catch (const Error& error) {
    throw Error("{}; status {}:\n{}", error.what(), outcome.status, outcome.both());
  }
}

Words open_mpi(int ranks) {
  return {"mpirun.openmpi",     "--allow-run-as-root", "--oversubscribe", "--timeout", "100", "-n",
          std::to_string(ranks)};
}

Words in_own_folder(const Scratch& scratch) {
  return {
      "sh", "-c",
      R"(folder=$0/${OMPI_COMM_WORLD_RANK:-$PMI_RANK}; mkdir "$folder" && cd "$folder" && exec "$@")",
      scratch.path()};
}

}  // namespace mpiwhy::test
