#include "inspect/limits/inspect_surroundings.h"

#include <sys/stat.h>

#include <csignal>

#include "base/containers.h"
#include "inspect/limits/limits.h"
#include "inspect/limits/scratch.h"

namespace mpiwhy {
namespace {

using Use = ScratchFolder::Use;

std::string root_of(int pid) { return fmt::format("/proc/{}/root", pid); }

// __errno_location adds a word of libc's GOT to the thread pointer.
std::optional<int> error_number_of(Code& code, int tid) {
  Process& process = code.process();
  const ThreadState* thread =
      find_first(process.state().threads, [&](const ThreadState& each) { return each.tid == tid; });
  const LoadedModule* libc = find_first(process.modules(), [](const LoadedModule& each) {
    return each.soname().starts_with("libc.so");
  });
  const auto function = libc != nullptr ? libc->exported("__errno_location") : std::nullopt;
  if (thread == nullptr || !thread->thread_pointer || !function) return std::nullopt;
  for (const Instruction* instruction : code.listing(*function)) {
    const auto slot = code.address_used_by(*instruction);
    if (!slot || !libc->contains(*slot)) continue;
    const auto offset = process.memory().word(*slot);
    return offset ? process.memory().read<int>(*thread->thread_pointer + *offset) : std::nullopt;
  }
  return std::nullopt;
}

void add_faulting_file(Process& process, Address address, Snapshot& snapshot) {
  const Mapping* mapping = process.memory().mapping_at(address);
  if (mapping == nullptr || mapping->path.empty() || process.module_at(address) != nullptr) return;
  const std::string root = snapshot.from_core ? "" : root_of(snapshot.pid);
  FaultingFile file{mapping->path, mapping->file_offset + (address - mapping->range.start)};
  // Only a privileged reader may follow the link, which also leads to a file that was deleted.
  const std::string link = fmt::format("/proc/{}/map_files/{:x}-{:x}", snapshot.pid,
                                       mapping->range.start.value(), mapping->range.end.value());
  if (struct stat status{}; (!snapshot.from_core && stat(link.c_str(), &status) == 0) ||
                            (!mapping->deleted && stat((root + file.path).c_str(), &status) == 0))
    file.size = status.st_size;
  if (auto folder =
          survey_folder(Use::kFaultingFile, root, file.path.substr(0, file.path.rfind('/'))))
    snapshot.surroundings.scratch.push_back(std::move(*folder));
  snapshot.surroundings.faulting_file = std::move(file);
}

}  // namespace

Surroundings SharedSurroundings::of(int pid, const Environment& environment) {
  std::optional<std::string> temporary;
  for (const char* name : {"OMPI_MCA_orte_tmpdir_base", "TMPDIR", "TEMP", "TMP"}) {
    if (!temporary) temporary = variable(environment, name);
  }
  const std::string folder = temporary.value_or("/tmp");
  const auto cgroup = Cgroup::of(pid);
  struct stat mounts {};
  stat(fmt::format("/proc/{}/ns/mnt", pid).c_str(), &mounts);

  const std::lock_guard guard(mutex_);
  const auto [known, is_new] = known_.try_emplace(
      fmt::format("{} {} {}", mounts.st_ino, cgroup ? cgroup->name() : "", folder));
  Surroundings& shared = known->second;
  if (!is_new) return shared;
  if (const auto limit = cgroup ? cgroup->limit(Cgroup::When::kNow) : std::nullopt) {
    shared.limits.push_back(*limit);
    shared.cgroup = cgroup->name();
  }
  if (const auto limit = node_limit()) shared.limits.push_back(*limit);
  const std::string root =
      folder.starts_with('/') ? root_of(pid) : fmt::format("/proc/{}/cwd/", pid);
  for (auto found : {survey_folder(Use::kTemporary, root, folder),
                     survey_folder(Use::kSharedMemory, root_of(pid), "/dev/shm")}) {
    if (found) shared.scratch.push_back(std::move(*found));
  }
  return shared;
}

void inspect_surroundings(Code& code, const Environment& environment, SharedSurroundings& shared,
                          Snapshot& snapshot) {
  Surroundings& surroundings = snapshot.surroundings;
  // A core may come from any machine, and from any time.
  if (!snapshot.from_core) surroundings = shared.of(snapshot.pid, environment);
  const std::vector<Limit> own = own_limits(code.process().state());
  surroundings.limits.insert(surroundings.limits.begin(), own.begin(), own.end());
  const auto& crash = snapshot.crash;
  if (!crash) return;
  surroundings.error_number = error_number_of(code, crash->tid);
  if (crash->signal == SIGBUS && crash->address)
    add_faulting_file(code.process(), *crash->address, snapshot);
}

}  // namespace mpiwhy
