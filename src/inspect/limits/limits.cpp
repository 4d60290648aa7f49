#include "inspect/limits/limits.h"

#include <sys/klog.h>

#include "base/containers.h"
#include "base/file.h"
#include "base/text.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

using Kind = Limit::Kind;

constexpr std::uint64_t kKibibyte = 1024;
constexpr std::uint64_t kDefaultMapCount = 65530;
constexpr std::uint64_t kNoCgroupLimit = 1ULL << 62U;  // Version 1 gives a huge number for none.

// The first word after the name, on the line that starts with it.
std::optional<std::uint64_t> number_after(std::string_view text, std::string_view name) {
  for (std::size_t at = text.find(name); at != std::string_view::npos;
       at = text.find(name, at + 1)) {
    if (at != 0 && text[at - 1] != '\n') continue;
    const std::string_view rest = trim(text.substr(at + name.size()));
    return parse_number(rest.substr(0, rest.find_first_of(" \t\n")));
  }
  return std::nullopt;
}

std::string text_of(const std::string& path) { return read_whole_file(path).value_or(""); }

std::optional<std::uint64_t> number_in(const std::string& path) {
  return parse_number(trim(text_of(path)));
}

}  // namespace

std::vector<Limit> own_limits(const ProcessState& state) {
  if (state.dumped_at) {
    std::uint64_t size = 0;
    for (const Mapping& mapping : state.mappings) size += mapping.range.size();
    Limit count{Kind::kMapCount, state.mappings.size(), kDefaultMapCount, false};
    constexpr std::uint64_t kNotCounted = 8;  // The kernel's own pages come on top of the limit.
    if (count.used > kDefaultMapCount + kNotCounted) count.most.reset();  // It has been raised.
    return {{Kind::kAddressSpace, size, std::nullopt, false}, count};
  }
  static const auto most_mappings = number_in("/proc/sys/vm/max_map_count");
  const int tid = state.threads.empty() ? state.pid : state.threads.front().tid;
  const std::string status = procfs::read_task(state.pid, tid, "status").value_or("");
  const std::string limits = procfs::read(state.pid, "limits").value_or("");
  const auto size = number_after(status, "VmSize:");
  const auto data = number_after(status, "VmData:");
  if (!size || !data || limits.empty()) return {};
  return {{Kind::kAddressSpace, *size * kKibibyte, number_after(limits, "Max address space")},
          {Kind::kData, *data * kKibibyte, number_after(limits, "Max data size")},
          {Kind::kMapCount, state.mappings.size(), most_mappings}};
}

std::optional<Limit> node_limit() {
  constexpr std::uint64_t kNeverOvercommit = 2;
  const std::string info = text_of("/proc/meminfo");
  const bool is_strict = number_in("/proc/sys/vm/overcommit_memory") == kNeverOvercommit;
  const auto most = number_after(info, is_strict ? "CommitLimit:" : "MemTotal:");
  const auto other = number_after(info, is_strict ? "Committed_AS:" : "MemAvailable:");
  if (!most || !other) return std::nullopt;
  return Limit{Kind::kNode, (is_strict ? *other : *most - *other) * kKibibyte, *most * kKibibyte};
}

// A line is "NUMBER:CONTROLLERS:PATH"; the unified hierarchy's names no controllers.
std::optional<Cgroup> Cgroup::of(int pid) {
  const std::string lines = procfs::read(pid, "cgroup").value_or("");
  std::optional<Cgroup> found;
  for (std::string_view line : split(lines, "\n")) {
    line.remove_prefix(line.find(':') + 1);
    const std::string_view controllers = line.substr(0, line.find(':'));
    if (controllers.empty() ? found.has_value() : !contains(split(controllers, ","), "memory"))
      continue;
    found.emplace();
    found->name_ = line.substr(std::min(controllers.size() + 1, line.size()));
    found->is_unified_ = controllers.empty();
    found->mount_ = controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
  }
  return found;
}

// In a container, the folders of the name may be missing: its own cgroup is then the mount itself.
std::optional<Limit> Cgroup::limit(When when) const {
  std::optional<Limit> tightest;
  const auto room = [](const Limit& each) { return *each.most - std::min(each.used, *each.most); };
  for (std::string name = name_;; name.resize(name.rfind('/'))) {
    const auto file = [&](std::string_view unified, std::string_view older) {
      return fmt::format("{}{}/memory.{}", mount_, name, is_unified_ ? unified : older);
    };
    const auto most = number_in(file("max", "limit_in_bytes"));
    if (most && *most < kNoCgroupLimit) {
      const std::string stat = text_of(file("stat", "stat"));
      Limit limit{Kind::kCgroup,
                  number_after(stat, is_unified_ ? "anon " : "total_rss ").value_or(0) +
                      number_after(stat, is_unified_ ? "shmem " : "total_shmem ").value_or(0),
                  most};
      if (when == When::kAtPeak)
        limit.used = number_in(file("peak", "max_usage_in_bytes")).value_or(limit.used);
      if (!tightest || room(limit) < room(*tightest)) tightest = limit;
    }
    if (name.find('/') == std::string::npos) return tightest;
  }
}

std::string Cgroup::oom_counter() const {
  for (std::string name = name_;; name.resize(name.rfind('/'))) {
    std::string path =
        fmt::format("{}{}/memory.{}", mount_, name, is_unified_ ? "events" : "oom_control");
    if (read_oom_counter(path)) return path;
    if (name.find('/') == std::string::npos) return "/proc/vmstat";
  }
}

std::optional<std::uint64_t> read_oom_counter(const std::string& path) {
  return number_after(text_of(path), "oom_kill ");
}

std::vector<int> oom_victims_in_kernel_log() {
  constexpr std::string_view kWords = "Killed process ";
  constexpr int kReadAll = 3;
  std::string log(256 * kKibibyte, '\0');
  log.resize(std::max(0, klogctl(kReadAll, log.data(), static_cast<int>(log.size()))));
  std::vector<int> pids;
  for (std::size_t at = log.find(kWords); at != std::string::npos; at = log.find(kWords, at)) {
    at += kWords.size();
    pids.push_back(parse_int(log.substr(at, log.find(' ', at) - at)).value_or(0));
  }
  return pids;
}

}  // namespace mpiwhy
