#include "diagnose/allocator/leaks.h"

#include "base/containers.h"
#include "base/text.h"
#include "diagnose/allocator/rerun.h"
#include "diagnose/rules.h"
#include "known/launchers.h"  // for WordList
#include "wording/heap.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMinLeakedBlocks = 8;
constexpr std::uint64_t kMinLeakedBytes = 8U << 20U;
constexpr std::uint64_t kMinHoardedBlocks = 32;

struct MpiObjectKind {
  std::string_view name;
  std::uint64_t too_many;
  std::string_view release;
  WordList makers;  // how their names go on after MPI_, in lower case
};
constexpr auto kMpiObjectKinds = std::to_array<MpiObjectKind>({
    {"communicators", 2000, "MPI_Comm_free", "comm_dup comm_split comm_create cart_ dist_graph_"},
    {"datatypes", 20'000, "MPI_Type_free", "type_"},
    {"requests", 100'000, "MPI_Wait (MPI_Request_free if it is persistent)",
     "isend issend irecv send_init recv_init"},
    {"windows", 2000, "MPI_Win_free", "win_create win_allocate"},
    {"groups", 20'000, "MPI_Group_free", "group_ comm_group"},
    {"operations", 20'000, "MPI_Op_free", "op_create"},
    {"info objects", 20'000, "MPI_Info_free", "info_"},
});

bool is_made_at(const MpiObjectKind& kind, const HeapSite& site) {
  const std::string name = lower_case(site.function);
  return any_word(kind.makers, [&](std::string_view each) {
    return name.find(fmt::format("mpi_{}", each)) != std::string::npos;
  });
}

bool is_large_part(const HeapUse& heap, const BlockGroup& group) {
  const std::uint64_t bytes = group.bytes.value_or(0);
  const std::uint64_t whole =
      heap.growth ? heap.growth->to - heap.growth->from : heap.bytes_in_use();
  return group.blocks >= kMinLeakedBlocks && bytes >= kMinLeakedBytes &&
         bytes >= std::min(whole, heap.bytes_in_use()) / 4;
}

const BlockGroup* lost_group(const HeapUse& heap) {
  return find_first(heap.is_followed() ? heap.sites : heap.sizes, [&](const BlockGroup& each) {
    return each.is_lost() && is_large_part(heap, each);
  });
}

// It was searched for lost blocks, and has many that are kept and hardly ever freed.
const BlockGroup* hoarding_site(const HeapUse& heap) {
  return find_first(heap.sites, [&](const BlockGroup& each) {
    return heap.was_searched && is_large_part(heap, each) && each.blocks >= kMinHoardedBlocks &&
           each.releases < each.blocks / 4;
  });
}

std::optional<Finding> leaked_mpi_objects(const Snapshot& process) {
  const HeapUse& heap = *process.heap;
  const BlockGroup* lost = lost_group(heap);
  Finding finding{Certainty::kLikely, Severity::kHazard};
  std::vector<std::string> names;
  std::vector<std::string> releases;
  for (const MpiObjectKind& kind : kMpiObjectKinds) {
    const BlockGroup* group = find_first(heap.mpi_objects, [&](const BlockGroup& each) {
      // Fewer will do if their handles are lost, and they go with the lost memory.
      const bool owns_lost = lost != nullptr && each.is_lost() && each.blocks >= lost->blocks / 4 &&
                             each.blocks >= kMinHoardedBlocks;
      // Beside one kind that leaks, a smaller hoard of another counts.
      const std::uint64_t too_many = names.empty() ? kind.too_many : kind.too_many / 10;
      return each.name == kind.name && (each.blocks >= too_many || owns_lost);
    });
    // MPICH keeps its objects in pools, which only a line's share of the heap gives away.
    const BlockGroup* site =
        find_first(heap.sites, [&](const BlockGroup& each) { return is_made_at(kind, each.site); });
    const bool is_hoarded = site != nullptr && heap.was_searched && is_large_part(heap, *site) &&
                            (heap.growth || process.has_died()) &&
                            site->releases < site->blocks / 4;
    if (group == nullptr && !is_hoarded) continue;
    names.emplace_back(kind.name);
    releases.emplace_back(kind.release);
    if (group != nullptr)
      finding.evidence.push_back(
          fmt::format("the MPI library holds {} {}", group->blocks, kind.name));
    if (site != nullptr)
      finding.evidence.push_back(
          fmt::format("{} are from {}", amount_phrase(*site), site_phrase(process, site->site)));
  }
  if (names.empty()) return std::nullopt;
  finding.summary = fmt::format("MPI {} are made and never freed", list_in_words(names));
  finding.fix = {
      fmt::format("Give each one to {} when it has served, or make it once and use it again.",
                  join(releases, ", or to "))};
  finding.rerun = rerun_for_sites(process, "the line that makes them");
  return finding;
}

Finding leaked_blocks(const Snapshot& process, const BlockGroup& group) {
  const HeapUse& heap = *process.heap;
  const Frame* own = own_frame_of(process, group.site);
  const std::string from =
      own != nullptr ? "the blocks that " + describe(*own) + " allocates" : "blocks";
  Finding finding{group.is_lost() ? Certainty::kLikely : Certainty::kPossible, Severity::kHazard,
                  fmt::format("{} are {}", from,
                              group.is_lost() ? "lost and never freed" : "kept and not freed")};
  finding.evidence = {fmt::format(
      "{}, of {} in use, {}", amount_phrase(group), size_in_words(heap.bytes_in_use()),
      own != nullptr ? "are from " + site_phrase(process, group.site)
                     : fmt::format("have about {} each",
                                   size_in_words(group.bytes.value_or(0) / group.blocks)))};
  if (group.releases)
    finding.evidence.push_back(
        fmt::format("{} from there have been freed", counted(*group.releases, "block")));
  if (group.unreachable) {
    finding.evidence.push_back(group.is_lost()
                                   ? fmt::format("nothing points to {} of them", *group.unreachable)
                                   : "the program still points to them, so it may well need them");
  }
  finding.fix = {group.is_lost()
                     ? "Free those blocks when they have served, on every path out of the function."
                     : "If they are not all needed, free the old ones, or bound the list or cache "
                       "that keeps them."};
  finding.rerun = rerun_for_sites(process, "the line that allocates them");
  return finding;
}

std::string growth_evidence(const Growth& growth) {
  return fmt::format("its memory grew in each of {} samples, from {} to {} in {:.1f} s",
                     growth.samples, size_in_words(growth.from), size_in_words(growth.to),
                     growth.seconds);
}

}  // namespace

std::optional<Finding> find_leak(const Snapshot& process) {
  if (!process.heap) return std::nullopt;
  const HeapUse& heap = *process.heap;
  std::optional<Finding> finding = leaked_mpi_objects(process);
  const BlockGroup* group = lost_group(heap);
  if (group == nullptr && (heap.growth || process.has_died())) group = hoarding_site(heap);
  if (!finding && group != nullptr) finding = leaked_blocks(process, *group);
  if (finding && heap.growth)
    finding->evidence.insert(finding->evidence.begin(), growth_evidence(*heap.growth));
  return finding;
}

bool names_leaking_code(const Snapshot& process) {
  return process.heap && (leaked_mpi_objects(process) ||
                          (process.heap->is_followed() && lost_group(*process.heap) != nullptr));
}

std::optional<Finding> memory_leak(const Snapshot& process) { return find_leak(process); }

// Ranks often grow together, as while they read their input.
std::vector<Finding> lone_growth(const Job& job) {
  const auto grows = [](const Snapshot& each) { return each.heap && each.heap->growth; };
  const auto growing = std::count_if(job.processes.begin(), job.processes.end(), grows);
  std::vector<Finding> findings;
  for (std::size_t index = 0;
       2 * growing <= std::ssize(job.processes) && index < job.processes.size(); ++index) {
    const Snapshot& process = job.processes[index];
    if (!grows(process) || find_leak(process)) continue;
    findings.push_back({Certainty::kPossible,
                        Severity::kHazard,
                        "its memory grows, while that of other ranks does not",
                        {growth_evidence(*process.heap->growth),
                         "no lost blocks were found, so it may well need that memory"},
                        {"Look again later with mpiwhy heap, to see whether it goes on."},
                        {index}});
    findings.back().rerun = rerun_for_sites(process, "the lines that allocate it");
  }
  return findings;
}

}  // namespace mpiwhy
