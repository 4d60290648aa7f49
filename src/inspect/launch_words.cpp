#include "inspect/launch_words.h"

#include "base/containers.h"
#include "base/text.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

using Words = std::vector<std::string>;

bool is_mpirun(std::string_view path) {
  return base_name(path).starts_with("mpirun") || base_name(path).starts_with("mpiexec");
}

Words words_of_live_launcher(int pid) {
  constexpr int kMaxWrappers = 6;
  for (int depth = 0; depth < kMaxWrappers && pid > 1; ++depth) {
    pid = procfs::status_of(pid).parent;
    const std::string line = procfs::read(pid, "cmdline").value_or("");
    const auto words = split(line, std::string_view("\0", 1));
    if (!words.empty() && is_mpirun(words.front())) return {words.begin(), words.end()};
  }
  return {};
}

Words made_up_launcher(const Process& process, const Environment& environment,
                       const Snapshot& snapshot) {
  const std::string launcher = snapshot.launcher.value_or("");
  const std::string size = std::to_string(*snapshot.size);
  if (launcher == "flux run") return {"flux", "run", "-n", size};
  if (launcher == "jsrun") return {"jsrun", "-n", size};
  if (launcher.starts_with("PALS")) return {"mpiexec", "-n", size};
  // A shell leaves the command that it ran in this variable.
  const std::string command = variable(environment, "_").value_or("");
  Words words = {launcher == "srun"              ? "srun"
                 : is_mpirun(command)            ? command
                 : launcher.starts_with("Hydra") ? "mpiexec.hydra"
                                                 : "mpirun"};
  if (launcher.starts_with("Open MPI")) {
    if (const auto& owner = process.state().owner; owner && owner->uid == 0)
      words.emplace_back("--allow-run-as-root");
    if (variable(environment, "OMPI_MCA_rmaps_base_oversubscribe") == "1")
      words.emplace_back("--oversubscribe");
  }
  append(words, {"-n", size});
  return words;
}

}  // namespace

std::vector<std::string> launch_words(Process& process, const Environment& environment,
                                      const Snapshot& snapshot) {
  Words words =
      snapshot.rank && !snapshot.from_core ? words_of_live_launcher(snapshot.pid) : Words();
  if (!words.empty()) return words;
  Words arguments = initial_arguments(process.state(), process.memory());
  if (arguments.empty()) return {};
  if (snapshot.rank && snapshot.size) words = made_up_launcher(process, environment, snapshot);
  if (snapshot.preload) append(words, {"env", "LD_PRELOAD=" + *snapshot.preload});
  append(words, std::move(arguments));
  return words;
}

}  // namespace mpiwhy
