#include "job/remote/trail.h"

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
constexpr int kDeepestAncestry = 64;

Words words_of(int pid) {
  const std::string line = procfs::read(pid, "cmdline").value_or("");
  const auto words = split(line, std::string_view("\0", 1));
  return {words.begin(), words.end()};
}

bool is_login(const ProcessEntry& entry) {
  return entry.program == "ssh" || entry.program == "rsh";
}

std::string mark_in(const Words& words) {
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
  for (int depth = 0; entry != nullptr && depth < kDeepestAncestry;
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

Trail follow_trail(const ProcessTable& table, int pid) {
  Trail trail;
  const ProcessEntry* named = table.find(pid);
  if (named == nullptr) return trail;
  const ProcessEntry* top =
      named->identity.rank || is_launcher(named->program) ? top_launcher(table, named) : nullptr;
  const int root = top != nullptr ? top->pid : pid;
  bool is_head = false;
  for (const auto& [each, entry] : table.entries()) {
    if (each != root && !table.descends_from(entry, root)) continue;
    const bool is_rank = entry.identity.rank && !is_launcher(entry.program) && !is_login(entry);
    if (!is_rank && !is_launcher(entry.program) && !is_login(entry)) continue;
    const Environment environment = parse_environment(procfs::read(each, "environ").value_or(""));
    Words words = is_rank ? Words() : words_of(each);
    // It is asked last, in case the pid has passed to another process meanwhile.
    const auto owner = procfs::owner_of(each);
    if (!owner) continue;
    if (owner->uid != geteuid()) trail.is_other_users = true;
    if (!trail.marks.uid || owner->uid != geteuid()) trail.marks.uid = owner->uid;
    if (trail.marks.slurm_job.empty())
      trail.marks.slurm_job = variable(environment, "SLURM_JOB_ID").value_or("");
    if (is_rank) {
      if (entry.has_mpi || trail.marks.name.empty()) trail.marks.name = entry.identity.job;
      continue;
    }
    const std::string mark = mark_in(words);
    if (!mark.empty() && (trail.marks.daemon.empty() || is_login(entry))) trail.marks.daemon = mark;
    if (entry.program == "srun" && !trail.srun) trail.srun = each;
    if (const auto host =
            is_login(entry) && !mark.empty() ? ssh_destination(words) : std::nullopt) {
      words.resize(*host + 1);
      trail.logins.push_back({words, {words.back()}});
    } else if (mark.empty() && !is_login(entry) && entry.program != "srun") {
      is_head = true;
      if (trail.hosts.empty() && !trail.is_other_users)
        trail.hosts = hosts_named_in(words, fmt::format("/proc/{}/cwd", each));
    }
  }
  if (trail.is_other_users) {
    trail.logins.clear();
    trail.hosts.clear();
  } else if (const auto head = is_head ? std::nullopt : host_in(trail.marks.daemon)) {
    trail.hosts = {*head};
    trail.leads_to_launcher = true;
  }
  return trail;
}

std::vector<int> roots_of(const ProcessTable& table, const std::string& daemon_mark) {
  std::vector<int> roots;
  for (const auto& [pid, entry] : table.entries()) {
    if ((!is_launcher(entry.program) && !is_login(entry)) ||
        mark_in(words_of(pid)) != daemon_mark || !shares_our_network(pid))
      continue;
    if (const ProcessEntry* top = top_launcher(table, &entry)) add_once(roots, top->pid);
  }
  return roots;
}

}  // namespace mpiwhy
