// The part of the Collector that reads files: cores, folders of cores, logs and saved snapshots.
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "job/local/collector.h"
#include "job/local/core_search.h"
#include "store/snapshot_file.h"
#include "target/core_file.h"

namespace mpiwhy {
namespace {

namespace fs = std::filesystem;

std::string whole_snapshot(Unpacker& bytes) {
  constexpr std::size_t kMaxSnapshotBytes = 1U << 30U;
  std::string text;
  for (std::string_view block = bytes.next(); !block.empty(); block = bytes.next()) {
    text += block;
    if (text.size() > kMaxSnapshotBytes)
      throw Error("is a snapshot of over 1 GiB, which is more than is read");
  }
  return text;
}

}  // namespace

void Collector::add_path(const std::string& path) {
  std::error_code ignored;
  if (path != "-" && fs::is_directory(path, ignored)) return add_folder(path);
  const std::string source = path == "-" ? "standard input" : path;
  try {
    if (path == "-" && isatty(STDIN_FILENO) != 0) throw Error("is a terminal, not a file");
    // A shell's <(command) is a pipe that has a writer. Any other pipe might block us for ever.
    const bool is_stream = path == "-" || path == "/dev/stdin" || path.starts_with("/dev/fd/");
    const Descriptor file = path == "-" ? Descriptor(dup(STDIN_FILENO))
                            : is_stream ? Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC))
                                        : std::move(open_regular_file(path).descriptor);
    if (!file) throw Error("cannot be opened: {}", error_text(errno));
    std::array<char, SELFMAG> start{};
    const std::size_t size = read_at(file.get(), 0, start);
    const bool is_plain_core = as_text(start) == ELFMAG;
    if (!is_stream && (size == 0 || is_plain_core)) return add_core(path);
    if (is_plain_core)
      return add(source,
                 [&] { return open_core(fmt::format("/proc/self/fd/{}", file.get()), source); });
    Unpacker bytes(file.get());
    if (bytes.peek().starts_with(kSnapshotMagic))
      return add_saved(decode_job(whole_snapshot(bytes), source));
    const bool is_core = bytes.peek().starts_with(ELFMAG) || (size == 0 && bytes.peek().empty());
    if (!is_core) return logs_.read(bytes, source);
    if (!is_stream) return add_core(path);
    add(source, [&] { return open_core(bytes, source); });
  } catch (const Error& error) {
    note_unread({source, error.what()});
  }
}

void Collector::add_saved(Job saved) {
  if (options_.inspect.address)
    note_unread({"--address", "needs the process or its core: a snapshot holds no memory"});
  for (Snapshot& process : saved.processes) process.from_file = true;
  add_part(std::move(saved));
}

void Collector::add_core(const std::string& path) {
  std::error_code error;
  const std::string canonical = fs::canonical(path, error);
  if (error || seen_paths_.insert(canonical).second) waiting_cores_.push_back(path);
}

void Collector::read_waiting_cores() {
  const std::vector<std::string> paths = std::exchange(waiting_cores_, {});
  auto snapshots = sampler_.read_cores(paths, options_.inspect);
  job_.processes.reserve(job_.processes.size() + paths.size());
  for (std::size_t index = 0; index < paths.size(); ++index)
    keep(paths[index], std::move(snapshots[index]));
}

// Ranks often get a folder each, so that their cores do not overwrite each other.
void Collector::add_folder(const std::string& path) {
  constexpr int kMaxDepth = 2;
  try {
    const std::vector<std::string> cores = cores_in(path, kMaxDepth);
    if (cores.empty()) {
      throw Error(
          "holds no core file: check ulimit -c and /proc/sys/kernel/core_pattern where the job "
          "ran. Logs and snapshots are named one by one");
    }
    for (const std::string& core : cores) add_core(core);
  } catch (const Error& error) {
    note_unread({path, error.what()});
  }
}

void Collector::add_siblings_of_core(const std::string& path) {
  drop_debugger_options();
  for (const std::string& core : sibling_cores(path)) add_core(core);
}

}  // namespace mpiwhy
