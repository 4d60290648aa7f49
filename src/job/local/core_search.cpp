#include "job/local/core_search.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <tuple>

#include "base/containers.h"
#include "base/error.h"
#include "base/file.h"
#include "inspect/rank_identity.h"
#include "target/core_file.h"

namespace mpiwhy {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kSecondsApart = 600;

struct CoreHead {
  std::string path;
  RankIdentity identity;
  int pid = 0;
  std::optional<int> parent;
  std::int64_t dumped_at = 0;
};

std::optional<CoreHead> read_head(const std::string& path) {
  try {
    const auto core = open_core(path, path);
    const ProcessState& state = core->state();
    Memory memory(*core);
    RankIdentity identity =
        identify_rank(initial_environment(state, memory).value_or(Environment()));
    if (identity.rank && identity.job.empty()) identity.job = hydra_job_name(state, memory);
    if (identity.rank) return CoreHead{path, identity, state.pid, state.parent, *state.dumped_at};
  } catch (const Error&) {
    return std::nullopt;  // Its rank is then reported as one without a core.
  }
  return std::nullopt;
}

std::vector<CoreHead> same_job_in(const std::string& folder, int depth, const CoreHead& own) {
  std::vector<CoreHead> heads;
  try {
    for (const std::string& path : cores_in(folder, depth)) {
      auto head = read_head(path);
      if (head && head->identity.job == own.identity.job &&
          head->identity.size == own.identity.size && head->identity.rank != own.identity.rank) {
        heads.push_back(std::move(*head));
      }
    }
  } catch (const Error&) {
    return {};
  }
  if (!own.identity.job.empty()) return heads;
  // The job has no name. Without wrappers, its ranks share a parent.
  const auto shares_parent = [&](const CoreHead& each) { return each.parent == own.parent; };
  const bool by_parent = any_of(heads, shares_parent);
  std::erase_if(heads, [&](const CoreHead& each) {
    return by_parent ? !shares_parent(each)
                     : depth > 0 || std::abs(each.dumped_at - own.dumped_at) > kSecondsApart;
  });
  return heads;
}

}  // namespace

std::vector<std::string> cores_in(const std::string& folder, int depth) {
  if (access(folder.c_str(), R_OK) != 0) throw Error("cannot be listed: {}", error_text(errno));
  std::vector<std::string> cores;
  std::error_code error;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied,
                                         error);
  for (; !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    if (entry.depth() >= depth) entry.disable_recursion_pending();
    std::error_code ignored;
    if (entry->is_regular_file(ignored) && looks_like_core(entry->path()))
      cores.push_back(entry->path());
  }
  if (error && cores.empty()) throw Error("cannot be listed: {}", error.message());
  std::sort(cores.begin(), cores.end());
  return cores;
}

std::vector<std::string> sibling_cores(const std::string& core) {
  const auto own = read_head(core);
  if (!own || own->identity.size == 1) return {};
  const fs::path folder = fs::absolute(core).lexically_normal().parent_path();
  std::vector<CoreHead> heads = same_job_in(folder, 0, *own);
  if (heads.empty()) heads = same_job_in(folder.parent_path(), 1, *own);
  // Of several cores of one rank, take the nearest in time to the given core.
  const auto distance = [&](const CoreHead& each) {
    return std::tuple(std::abs(each.dumped_at - own->dumped_at), each.pid);
  };
  std::sort(heads.begin(), heads.end(),
            [&](const auto& a, const auto& b) { return distance(a) < distance(b); });
  std::map<int, std::string> by_rank;
  for (const CoreHead& head : heads) by_rank.emplace(*head.identity.rank, head.path);
  std::vector<std::string> paths;
  paths.reserve(by_rank.size());
  for (auto& [rank, path] : by_rank) paths.push_back(std::move(path));
  return paths;
}

}  // namespace mpiwhy
