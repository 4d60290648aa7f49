// nodes-differ: what sets one node of a job apart from the others.
#include <algorithm>
#include <map>
#include <set>

#include "base/containers.h"
#include "base/text.h"
#include "diagnose/rules.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxLibrariesTold = 3;
constexpr std::size_t kBuildIdShown = 12;

// For each node, its ranks' values of one thing, such as LD_PRELOAD. They may differ in a node.
using ByNode = std::map<std::string_view, std::set<std::string>>;
using Members = std::map<std::string_view, std::vector<std::size_t>>;

// Blames the nodes that differ from most.
std::optional<Finding> difference_in(const ByNode& values, const Members& members,
                                     std::string summary, std::string fix) {
  std::map<std::set<std::string>, std::vector<std::string>> groups;
  for (const auto& [node, own] : values) groups[own].emplace_back(node);
  const auto shares_with_all = [&](const std::string& value) {
    return all_of(groups, [&](const auto& each) { return each.first.contains(value); });
  };
  if (groups.size() < 2 || any_of(groups.begin()->first, shares_with_all)) return std::nullopt;
  const auto weight = [&](const auto& group) {
    std::size_t ranks = 0;
    for (const std::string& node : group.second) ranks += members.at(node).size();
    return std::pair(ranks, SIZE_MAX - members.at(group.second.front()).front());
  };
  const auto usual = std::max_element(groups.begin(), groups.end(),
                                      [&](auto& a, auto& b) { return weight(a) < weight(b); });
  Finding finding{Certainty::kProved, Severity::kHazard, std::move(summary), {}, {std::move(fix)}};
  for (const auto& [own, nodes] : groups) {
    if (finding.evidence.size() <= kMaxLibrariesTold || &own == &usual->first)
      finding.evidence.push_back(
          fmt::format("on {}: {}", list_in_words(nodes), list_in_words({own.begin(), own.end()})));
    if (&own == &usual->first) continue;
    for (const std::string& node : nodes) append(finding.processes, members.at(node));
  }
  std::sort(finding.processes.begin(), finding.processes.end());
  return finding;
}

// "libmpi" of libmpi.so.40.30.4, so that two versions of it are compared.
std::string_view library_name(std::string_view path) {
  const std::string_view name = base_name(path);
  return name.substr(0, name.find(".so"));
}

std::optional<Finding> compare_builds(const Job& job, const Members& members) {
  // Most libraries are the same everywhere, so only the others get a closer look.
  std::map<std::string_view, const std::string*> first_builds;
  std::map<std::string_view, ByNode> unlike;
  const auto each_module = [&](auto visit) {
    for (const auto& [node, indexes] : members) {
      // A node's ranks nearly always have the same modules, unless they run different programs.
      std::set<std::pair<std::size_t, std::string_view>> seen;
      for (const std::size_t index : indexes) {
        const auto& modules = job.processes[index].modules;
        if (modules.empty() || !seen.emplace(modules.size(), modules.front().path).second) continue;
        for (const Module& module : modules) {
          if (module.build_id && !module.path.starts_with('[')) visit(node, module);
        }
      }
    }
  };
  each_module([&](std::string_view /*node*/, const Module& module) {
    const std::string_view name = library_name(module.path);
    if (*first_builds.try_emplace(name, &*module.build_id).first->second != *module.build_id)
      unlike[name];
  });
  if (unlike.empty()) return std::nullopt;
  std::map<std::string, std::string> labels;  // by build id
  each_module([&](std::string_view node, const Module& module) {
    const auto values = unlike.find(library_name(module.path));
    if (values == unlike.end()) return;
    values->second[node].insert(
        labels
            .try_emplace(*module.build_id, fmt::format("{} (build id {})", module.path,
                                                       module.build_id->substr(0, kBuildIdShown)))
            .first->second);
  });

  std::vector<Finding> findings;
  std::vector<std::string> names;
  for (const auto& [name, values] : unlike) {
    auto finding =
        difference_in(values, members, "the nodes run different builds of ",
                      "Install the same build on every node, or load it from the shared file "
                      "system. To test it, leave those nodes out.");
    if (!finding) continue;
    findings.push_back(std::move(*finding));
    names.emplace_back(name);
  }
  if (findings.empty()) return std::nullopt;
  // A node with another system image differs in dozens of libraries, so they share one finding.
  Finding first = std::move(findings.front());
  first.summary += list_in_words(names, kMaxLibrariesTold + 1);
  for (std::size_t i = 1; i < findings.size(); ++i) {
    if (i < kMaxLibrariesTold) append(first.evidence, findings[i].evidence);
    std::vector<std::size_t> both;
    std::set_union(first.processes.begin(), first.processes.end(), findings[i].processes.begin(),
                   findings[i].processes.end(), std::back_inserter(both));
    first.processes = std::move(both);
  }
  return first;
}

std::optional<Finding> compare_preloads(const Job& job, const Members& members) {
  ByNode values;
  for (const auto& [node, indexes] : members) {
    for (const std::size_t index : indexes) {
      const Snapshot& process = job.processes[index];
      if (!process.modules.empty())
        values[node].insert(process.preload ? "LD_PRELOAD=" + *process.preload : "no LD_PRELOAD");
    }
  }
  return difference_in(values, members, "LD_PRELOAD differs between the nodes",
                       "Set it on the launch line, as with mpirun -x, or nowhere. A "
                       "login script or a module file may set it on some nodes only.");
}

}  // namespace

std::vector<Finding> nodes_differ(const Job& job) {
  std::vector<Finding> findings;
  for (const std::vector<std::size_t>& indexes : job.by_job()) {
    Members members;
    for (const std::size_t index : indexes) {
      const Snapshot& process = job.processes[index];
      if (process.host && process.was_read()) members[*process.host].push_back(index);
    }
    for (const auto compare : {compare_builds, compare_preloads}) {
      if (auto finding = members.size() > 1 ? compare(job, members) : std::nullopt)
        findings.push_back(std::move(*finding));
    }
  }
  return findings;
}

}  // namespace mpiwhy
