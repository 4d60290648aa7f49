// scratch-full: no room in TMPDIR or /dev/shm, or under a mapped file.
#include <csignal>

#include "base/containers.h"
#include "base/text.h"
#include "diagnose/crash/fault_evidence.h"
#include "diagnose/rules.h"

namespace mpiwhy {
namespace {

using Use = ScratchFolder::Use;

Finding full_folder(const ScratchFolder& folder) {
  const bool is_temporary = folder.use == Use::kTemporary;
  Finding finding{Certainty::kProved,
                  Severity::kHazard,
                  fmt::format("{} has too {} left", is_temporary ? "TMPDIR" : folder.path,
                              folder.lacks_bytes() ? "little space" : "few inodes"),
                  {describe(folder)}};
  if (!folder.stale.empty()) {
    std::vector<std::string> paths;
    std::uint64_t bytes = 0;
    for (const StaleFolder& each : folder.stale) {
      paths.push_back(each.path);
      bytes += each.bytes;
    }
    finding.evidence.push_back(fmt::format(
        "launchers that no longer run have left {} there, in {}: {}", size_in_words(bytes),
        counted(paths.size(), "stale folder"), list_in_words(paths)));
    finding.fix.emplace_back("Remove the stale folders; each mpirun that is killed leaves one.");
  }
  if (is_temporary) {
    finding.evidence.emplace_back("Open MPI's launcher needs 8 MiB and some dozens of files there");
    finding.fix.emplace_back(
        "Set TMPDIR to a local folder with more room. PMIX_MCA_gds=hash makes Open MPI need less.");
  } else {
    finding.fix.push_back(fmt::format(
        "Make room in {}: killed jobs leave their segments behind. In a container, give /dev/shm "
        "more, as with docker run --shm-size.",
        folder.path));
  }
  return finding;
}

const ScratchFolder* first_full(const Snapshot& process) {
  return find_first(process.surroundings.scratch, [](const ScratchFolder& each) {
    return each.use != Use::kFaultingFile && (each.lacks_bytes() || each.lacks_inodes());
  });
}

bool is_in_init(const Thread& thread) { return thread.mpi && thread.mpi->kind == CallKind::kInit; }

std::optional<Finding> unbacked_page(const Snapshot& process, const FaultingFile& file) {
  if (file.size && file.offset >= *file.size) return std::nullopt;  // The file is too short.
  const ScratchFolder* folder =
      find_first(process.surroundings.scratch,
                 [](const ScratchFolder& each) { return each.use == Use::kFaultingFile; });
  const bool is_full = folder != nullptr && folder->lacks_bytes();
  // By the time that a core is read, the job's files have gone and made room.
  const bool may_have_been = process.from_core && file.path.starts_with("/dev/shm/");
  if (!is_full && !may_have_been) return std::nullopt;
  Finding finding = folder != nullptr ? full_folder(*folder) : Finding();
  finding.certainty = !is_full                          ? Certainty::kPossible
                      : process.from_core || !file.size ? Certainty::kLikely
                                                        : Certainty::kProved;
  finding.summary = "a mapped file could not get a page: its file system is full";
  finding.evidence.insert(
      finding.evidence.begin(),
      fmt::format("{} touched {}, which is {} into {}", describe(process.crash->frame),
                  *process.crash->address, size_in_words(file.offset), file.path));
  if (process.from_core)
    finding.evidence.emplace_back("the free space is that of now, not that of the crash");
  if (!file.size)
    finding.evidence.emplace_back("the file is gone, so it may also have been too short");
  if (finding.fix.empty()) finding.fix = {"Check the size of /dev/shm where the job ran: df -h."};
  return finding;
}

}  // namespace

std::optional<Finding> death_by_full_scratch(const Snapshot& process) {
  if (const auto& file = process.surroundings.faulting_file;
      file && process.crash && process.crash->address)
    return unbacked_page(process, *file);
  const ScratchFolder* folder = first_full(process);
  const Thread* thread = process.ending_thread();
  // A process without an ending thread and without a rank is a launcher that failed.
  const bool failed_to_start = thread != nullptr ? is_in_init(*thread) : !process.rank;
  if (folder == nullptr || !failed_to_start) return std::nullopt;
  Finding finding = full_folder(*folder);
  finding.certainty = Certainty::kLikely;
  finding.evidence.emplace_back(thread != nullptr ? "it ended inside MPI_Init"
                                                  : "no rank was seen to fail by itself");
  return finding;
}

// A log does not show what is mapped at the address, but its stack shows who touched it.
std::optional<Finding> fault_in_shared_memory(const Snapshot& process) {
  if (process.was_read() || process.crash->signal != SIGBUS || process.crash->misaligned ||
      !has_crash_frame_in(Component::kSharedMemoryTransport, process))
    return std::nullopt;
  return Finding{
      Certainty::kPossible,
      Severity::kCause,
      "shared memory could not get a page, as when /dev/shm is full",
      {access_evidence(process) + ", and got SIGBUS inside MPI's shared-memory transport"},
      {"Check that /dev/shm and TMPDIR are not full.",
       "On that node, mpiwhy check -- PROGRAM shows the free space."}};
}

std::optional<Finding> lack_of_scratch(const Snapshot& process) {
  const ScratchFolder* folder = first_full(process);
  if (folder == nullptr) return std::nullopt;
  Finding finding = full_folder(*folder);
  const Thread* starting = find_first(process.threads, is_in_init);
  if (starting != nullptr && !starting->moved && process.samples > 1 && !process.has_died()) {
    finding.severity = Severity::kCause;
    finding.certainty = Certainty::kLikely;
    finding.evidence.emplace_back("the ranks do not get out of MPI_Init");
  }
  return finding;
}

}  // namespace mpiwhy
