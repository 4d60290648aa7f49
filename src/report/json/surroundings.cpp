// The JSON form of a process's limits, scratch folders, resources and exit.
#include <array>

#include "report/json/parts.h"

namespace mpiwhy {
namespace {

// In the order of their enumerations.
constexpr std::array kLimits = {"address-space", "data", "map-count", "cgroup", "node"};
constexpr std::array kUses = {"TMPDIR", "shared-memory", "faulting-file"};
constexpr std::array kExits = {"signal", "MPI_Abort", "exit", "oom-kill", "unseen"};

Json limit_json(const Limit& limit) {
  return {{"kind", named(kLimits, limit.kind)},
          {"used", limit.used},
          {"limit", !limit.is_known ? Json()
                    : limit.most    ? Json(*limit.most)
                                    : Json("unlimited")}};
}

Json folder_json(const ScratchFolder& folder) {
  return {{"use", named(kUses, folder.use)},
          {"path", folder.path},
          {"free_bytes", folder.free_bytes},
          {"total_bytes", folder.total_bytes},
          {"free_inodes", maybe(folder.free_inodes)},
          {"stale", array_of(folder.stale, [](const StaleFolder& each) {
             return Json{{"path", each.path}, {"bytes", each.bytes}};
           })}};
}

}  // namespace

Json surroundings_json(const Snapshot& process) {
  return {{"launcher", maybe(process.launcher)},
          {"limits", array_of(process.surroundings.limits, limit_json)},
          {"scratch", array_of(process.surroundings.scratch, folder_json)}};
}

Json resources_json(const Boxed<Resources>& resources) {
  if (!resources) return nullptr;
  const auto& use = resources->use;
  return {{"binding", resources->binding},
          {"node_processors", resources->online},
          {"busy_threads", use ? Json(use->busy.size()) : Json()},
          {"cpu_percent", use ? Json(use->ran) : Json()},
          {"queued_percent", use ? Json(use->queued()) : Json()},
          {"resident_bytes", resources->resident_bytes},
          {"swapped_bytes", resources->swapped_bytes}};
}

Json exit_json(const std::optional<Exit>& exit) {
  if (!exit) return nullptr;
  return {
      {"kind", named(kExits, exit->kind)}, {"code", maybe(exit->code)}, {"tid", maybe(exit->tid)}};
}

}  // namespace mpiwhy
