#include "job/remote/node_discovery.h"

#include <unistd.h>

#include <array>

#include "base/containers.h"
#include "base/text.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

// What comes before the launcher's own address, on its daemons' command lines.
constexpr std::array<std::string_view, 4> kBeforeMark = {"orte_hnp_uri ", "prte_hnp_uri ",
                                                         "--control-port ", "--upstream-port "};
constexpr int kMaxAncestors = 64;

Words words_of(int pid) {
  const std::string line = procfs::read(pid, "cmdline").value_or("");
  const auto words = split(line, std::string_view("\0", 1));
  return {words.begin(), words.end()};
}

bool is_ssh_client(const ProcessEntry& entry) {
  return entry.program == "ssh" || entry.program == "rsh";
}

std::string launcher_address_in(const Words& words) {
  const std::string line = join(words, " ");
  for (const std::string_view before : kBeforeMark) {
    const std::size_t at = line.find(before);
    if (at == std::string::npos) continue;
    const auto rest = split(std::string_view(line).substr(at + before.size()), " \"'");
    if (!rest.empty()) return std::string(rest.front());
  }
  return "";
}

// "1234.0;tcp://10.0.0.1,10.1.0.1:5000" from Open MPI, or "node01:5000" from Hydra.
std::optional<std::string> host_in(std::string_view mark) {
  if (const std::size_t at = mark.find("://"); at != std::string_view::npos)
    mark.remove_prefix(at + 3);
  const std::size_t end = mark.find_first_of(",:");
  if (end == std::string_view::npos || end == 0 || mark.starts_with('-')) return std::nullopt;
  return std::string(mark.substr(0, end));
}

// The nearest launcher at or above it, and then those directly above that: Hydra has two.
const ProcessEntry* top_launcher(const ProcessTable& table, const ProcessEntry* entry) {
  const ProcessEntry* top = nullptr;
  for (int depth = 0; entry != nullptr && depth < kMaxAncestors;
       ++depth, entry = table.find(entry->parent)) {
    if (is_launcher(entry->program)) {
      top = entry;
    } else if (top != nullptr) {
      break;
    }
  }
  return top;
}

}  // namespace

JobNodes discover_nodes(const ProcessTable& table, int pid) {
  JobNodes nodes;
  const ProcessEntry* named = table.find(pid);
  if (named == nullptr) return nodes;
  const ProcessEntry* top =
      named->identity.rank || is_launcher(named->program) ? top_launcher(table, named) : nullptr;
  const int root = top != nullptr ? top->pid : pid;
  bool is_head = false;
  for (const auto& [each, entry] : table.entries()) {
    if (each != root && !table.descends_from(entry, root)) continue;
    const bool is_rank =
        entry.identity.rank && !is_launcher(entry.program) && !is_ssh_client(entry);
    if (!is_rank && !is_launcher(entry.program) && !is_ssh_client(entry)) continue;
    const Environment environment = parse_environment(procfs::read(each, "environ").value_or(""));
    Words words = is_rank ? Words() : words_of(each);
    // It is asked last, in case the pid has passed to another process meanwhile.
    const auto owner = procfs::owner_of(each);
    if (!owner) continue;
    if (owner->uid != geteuid()) nodes.is_other_users = true;
    if (!nodes.selector.uid || owner->uid != geteuid()) nodes.selector.uid = owner->uid;
    if (nodes.selector.slurm_job.empty())
      nodes.selector.slurm_job = variable(environment, "SLURM_JOB_ID").value_or("");
    if (is_rank) {
      if (entry.has_mpi || nodes.selector.name.empty()) nodes.selector.name = entry.identity.job;
      continue;
    }
    const std::string mark = launcher_address_in(words);
    if (!mark.empty() && (nodes.selector.daemon.empty() || is_ssh_client(entry)))
      nodes.selector.daemon = mark;
    if (entry.program == "srun" && !nodes.srun) nodes.srun = each;
    if (const auto host =
            is_ssh_client(entry) && !mark.empty() ? ssh_destination(words) : std::nullopt) {
      words.resize(*host + 1);
      nodes.ssh_commands.push_back({words, {words.back()}});
    } else if (mark.empty() && !is_ssh_client(entry) && entry.program != "srun") {
      is_head = true;
      if (nodes.hosts.empty() && !nodes.is_other_users)
        nodes.hosts = hosts_named_in(words, fmt::format("/proc/{}/cwd", each));
    }
  }
  if (nodes.is_other_users) {
    nodes.ssh_commands.clear();
    nodes.hosts.clear();
  } else if (const auto head = is_head ? std::nullopt : host_in(nodes.selector.daemon)) {
    nodes.hosts = {*head};
    nodes.points_to_launcher_node = true;
  }
  return nodes;
}

std::vector<int> launcher_roots(const ProcessTable& table, const std::string& launcher_address) {
  std::vector<int> roots;
  for (const auto& [pid, entry] : table.entries()) {
    if ((!is_launcher(entry.program) && !is_ssh_client(entry)) ||
        launcher_address_in(words_of(pid)) != launcher_address || !shares_our_network(pid))
      continue;
    if (const ProcessEntry* top = top_launcher(table, &entry)) add_once(roots, top->pid);
  }
  return roots;
}

}  // namespace mpiwhy
