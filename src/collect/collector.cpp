#include "collect/collector.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>
#include <tuple>

#include "base/error.h"
#include "base/file.h"
#include "target/core_file.h"
#include "target/live_process.h"

namespace mpiwhy {
namespace {

namespace fs = std::filesystem;

// A core is read out of order, so a pipe's content has to be kept somewhere first.
std::unique_ptr<Target> open_standard_input(const std::string& source) {
  std::error_code ignored;
  if (fs::is_regular_file("/proc/self/fd/0", ignored)) return open_core("/proc/self/fd/0", source);
  if (isatty(STDIN_FILENO) != 0) throw Error("is a terminal, not a core file");
  const Descriptor copy(memfd_create("core", MFD_CLOEXEC));
  std::array<char, 65536> block;
  for (ssize_t count = 0; (count = read(STDIN_FILENO, block.data(), block.size())) > 0;) {
    if (write(copy.get(), block.data(), count) != count)
      throw Error("cannot be kept: {}", error_text(errno));
    const bool is_first = lseek(copy.get(), 0, SEEK_CUR) == count;
    if (is_first && block[0] != ELFMAG0) break;  // It is no core, and may never end.
  }
  return open_core(fmt::format("/proc/self/fd/{}", copy.get()), source);
}

}  // namespace

Collector::Collector(CollectOptions options)
    : options_(std::move(options)), images_(options_.sysroot, options_.files) {}

void Collector::add_path(const std::string& path) {
  std::error_code ignored;
  if (path == "-") {
    const std::string source = "standard input";
    add(source, [&] { return open_standard_input(source); });
  } else if (fs::is_directory(path, ignored)) {
    add_folder(path);
  } else {
    add_core(path);
  }
}

void Collector::add_core(const std::string& path) {
  std::error_code error;
  const std::string canonical = fs::canonical(path, error);
  if (error || seen_paths_.insert(canonical).second)
    add(path, [&] { return open_core(path, path); });
}

// Ranks often get a folder each, so that their cores do not overwrite each other.
void Collector::add_folder(const std::string& path) {
  constexpr int kDeepestFolder = 2;
  std::vector<std::string> cores;
  std::error_code error;
  fs::recursive_directory_iterator entry(path, fs::directory_options::skip_permission_denied,
                                         error);
  for (; !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    if (entry.depth() >= kDeepestFolder) entry.disable_recursion_pending();
    std::error_code ignored;
    if (entry->is_regular_file(ignored) && looks_like_core(entry->path()))
      cores.push_back(entry->path());
  }
  if (error) {
    note_unread({path, fmt::format("cannot be listed: {}", error.message())});
  } else if (cores.empty()) {
    note_unread({path, access(path.c_str(), R_OK) != 0
                           ? "cannot be listed: " + error_text(errno)
                           : "holds no core file: check ulimit -c and "
                             "/proc/sys/kernel/core_pattern where the job ran"});
  }
  std::sort(cores.begin(), cores.end());
  for (const std::string& core : cores) add_core(core);
}

void Collector::add_pid(int pid) {
  add(fmt::format("pid {}", pid), [&] { return sample_process(pid); });
}

void Collector::add(const std::string& source,
                    const std::function<std::unique_ptr<Target>()>& open) {
  try {
    Snapshot snapshot = inspect(*open(), images_, options_.inspect);
    if (options_.ranks && !(snapshot.rank && options_.ranks->contains(*snapshot.rank))) {
      ++filtered_out_;
      return;
    }
    for (const Unread& unread : snapshot.unread) note_unread(unread);
    job_.processes.push_back(std::move(snapshot));
  } catch (const Error& error) {
    note_unread({source, error.what()});
  } catch (const std::exception& error) {
    note_unread({source, fmt::format("could not be read, and may be damaged ({})", error.what())});
  }
}

void Collector::note_unread(Unread unread) {
  if (seen_unread_.emplace(unread.source, unread.reason).second)
    job_.unread.push_back(std::move(unread));
}

Job Collector::finish() {
  if (job_.processes.empty() && filtered_out_ != 0) {
    note_unread(
        {"--ranks " + options_.ranks->text(), "names none of the processes that were read"});
  }
  const auto key = [](const Snapshot& each) {
    return std::tuple(each.rank.value_or(INT_MAX), each.pid);
  };
  std::stable_sort(job_.processes.begin(), job_.processes.end(),
                   [&](const Snapshot& a, const Snapshot& b) { return key(a) < key(b); });
  return std::move(job_);
}

}  // namespace mpiwhy
