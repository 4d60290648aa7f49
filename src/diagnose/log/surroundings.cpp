// What the clues in a log suggest: memory-limit, scratch-full, launcher-mismatch and the like.
#include <array>

#include "base/containers.h"
#include "base/text.h"
#include "diagnose/log/rules.h"
#include "known/allocator_defects.h"

namespace mpiwhy {
namespace {

using Kind = LogClue::Kind;
using enum Certainty;

// More than this, and it is no surprise that it cannot be had.
constexpr std::uint64_t kSmallRequest = 4 << 20;

struct ClueRule {
  Kind kind;
  std::string_view id;
  Certainty certainty;
  std::string_view summary;
  std::string_view evidence;
  std::array<std::string_view, 3> fix;
};

constexpr std::string_view kCheckNode =
    "On that node, mpiwhy check -- PROGRAM shows the free space, the inodes and the stale folders.";
constexpr std::string_view kMoreScratch =
    "Remove what killed jobs have left in TMPDIR, or set it to a local folder with more room. "
    "PMIX_MCA_gds=hash makes Open MPI need less.";
constexpr std::string_view kSeeLimits =
    "To see which limit it meets, and who provides malloc and realloc: mpiwhy run -- LAUNCH...";
constexpr std::string_view kRightLauncher =
    "Start it with the mpirun of the MPI that it was built with. Under srun, choose the interface "
    "that this MPI speaks: --mpi=pmix or --mpi=pmi2.";
constexpr std::string_view kSeeLibraries =
    "To see which libraries this environment loads: mpiwhy check -- PROGRAM";

constexpr auto kRules = std::to_array<ClueRule>({
    {Kind::kOomKill,
     "memory-limit",
     kLikely,
     "the job used more memory than it may, and was killed for it",
     "the process that is killed is the largest, which need not be the one that grew",
     {"Ask for more memory (--mem or --mem-per-cpu), or put fewer ranks on a node.",
      "To see what each rank used: sacct -j JOB -o JobID,MaxRSS,MaxRSSTask,ReqMem"}},
    {Kind::kPmixStoreFailed,
     "scratch-full",
     kLikely,
     "Open MPI could not create its files in TMPDIR, which probably has no inodes left",
     "PMIx says ERROR there when a file cannot be made, and OUT-OF-RESOURCE when it cannot grow",
     {kMoreScratch, kCheckNode}},
    {Kind::kPmixStoreFull,
     "scratch-full",
     kLikely,
     "Open MPI found no room for its files in TMPDIR",
     "PMIx keeps 8 MiB there, and each mpirun that is killed leaves them behind; df may show free "
     "space again afterwards",
     {kMoreScratch, kCheckNode}},
    {Kind::kScratchFull,
     "scratch-full",
     kLikely,
     "TMPDIR or /dev/shm has no room left",
     "",
     {"Remove what killed jobs have left there, or set TMPDIR to a folder with more room. In a "
      "container, give /dev/shm more, as with docker run --shm-size.",
      kCheckNode}},
    {Kind::kWrongLauncher,
     "launcher-mismatch",
     kLikely,
     "the MPI library cannot talk to the launcher",
     "",
     {kRightLauncher, kSeeLibraries}},
    {Kind::kLoneRank,
     "launcher-mismatch",
     kLikely,
     "each process believes that it is rank 0 of 1: its MPI cannot talk to the launcher",
     "so each runs the whole problem alone; separate runs of one rank would print the same",
     {kRightLauncher, "To be sure: mpiwhy run -- LAUNCH..."}},
    {Kind::kMissingMpiSymbol,
     "mpi-abi-mismatch",
     kLikely,
     "a part of the program was built for another MPI than the one that is loaded",
     "names that begin with ompi_ are Open MPI's, and those with MPIR_ are MPICH's",
     {"Rebuild that part with the mpicc of the MPI in use, or load the MPI that it was built for.",
      kSeeLibraries}},
    {Kind::kTwoOpenMps,
     "duplicate-runtime",
     kLikely,
     "two OpenMP runtimes are loaded",
     "",
     {"Build all parts with one compiler's OpenMP.", kSeeLibraries}},
    {Kind::kCudaStub,
     "cuda-stub-driver",
     kLikely,
     "the CUDA toolkit's stub was loaded in place of the driver",
     "",
     {"Take the toolkit's stubs folder out of LD_LIBRARY_PATH and of the program's run path.",
      kSeeLibraries}},
    {Kind::kReallocFailed, "memory-limit", kLikely, "an allocation failed", "", {kSeeLimits}},
    {Kind::kAllocationFailed,
     "memory-limit",
     kLikely,
     "an allocation failed",
     "the log cannot tell a limit (ulimit -v, the cgroup, the map count) from a size that is wrong",
     {"Check the size that it asks for, and the job's limits.", kSeeLimits}},
    {Kind::kDiskFull,
     "scratch-full",
     kPossible,
     "a file system is full",
     "the log does not show whether that is a scratch folder",
     {"Check df -h, df -i and the quota where the job writes.", kCheckNode}},
});

// A log does not name the allocator, so all that fits is possible.
std::optional<Finding> allocator_defect(const LogClue& clue) {
  const auto defects = allocator_defects();
  const AllocatorDefect* defect = find_first(defects, [](const AllocatorDefect& each) {
    return each.fails_with_room && each.function == "realloc";
  });
  if (defect == nullptr || !clue.number || *clue.number >= kSmallRequest) return std::nullopt;
  return Finding{
      "allocator-defect",
      kPossible,
      Severity::kCause,
      "realloc failed on a small block, which points at the allocator unless a limit is near",
      {quoted_from_log(clue.line),
       fmt::format("in {} from {} and before {}, realloc {} ({})", defect->allocator,
                   defect->first_version, defect->fixed_in, defect->effect, defect->source),
       "the log does not say who provides realloc, in which version, or how much memory was in "
       "use"},
      {fmt::format("If the job runs on such a version, move to {} {} or later.", defect->allocator,
                   defect->fixed_in),
       std::string(kSeeLimits), "To see the provider without a run: mpiwhy check -- PROGRAM"}};
}

}  // namespace

std::string quoted_from_log(std::string_view line) {
  std::vector<std::string> words;
  for (const std::string_view word : split(line, " \t")) words.emplace_back(word);
  return fmt::format("the log says \"{}\"", join(words, " "));
}

std::vector<Finding> logged_surroundings(const Snapshot& process) {
  std::vector<Finding> findings;
  for (const ClueRule& rule : kRules) {
    const LogClue* clue = process.log->clue(rule.kind);
    if (clue == nullptr) continue;
    Finding finding{std::string(rule.id),
                    rule.certainty,
                    Severity::kCause,
                    std::string(rule.summary),
                    {quoted_from_log(clue->line)}};
    if (rule.kind == Kind::kLoneRank)
      finding.evidence.front() += fmt::format(", {} times", clue->number.value_or(0));
    if (!rule.evidence.empty()) finding.evidence.emplace_back(rule.evidence);
    for (const std::string_view line : rule.fix) {
      if (!line.empty()) finding.fix.emplace_back(line);
    }
    // A program may try an allocation and go on without it, but nothing outlives the others.
    const bool may_be_survived = rule.kind == Kind::kAllocationFailed ||
                                 rule.kind == Kind::kReallocFailed || rule.kind == Kind::kDiskFull;
    const bool has_failed = process.crash || process.exit || process.log->message;
    if ((may_be_survived && !has_failed) || (rule.kind == Kind::kLoneRank && !clue->is_near))
      finding.certainty = kPossible;
    if (may_be_survived && !clue->is_near) {
      finding.certainty = kPossible;
      finding.severity = Severity::kHazard;
      finding.evidence.emplace_back("that was long before the end");
    } else if (auto defect =
                   rule.kind == Kind::kReallocFailed ? allocator_defect(*clue) : std::nullopt) {
      findings.push_back(std::move(*defect));
      finding.certainty = kPossible;
    }
    if (find_first(findings, [&](const Finding& each) { return each.id == finding.id; }) == nullptr)
      findings.push_back(std::move(finding));
  }
  return findings;
}

}  // namespace mpiwhy
