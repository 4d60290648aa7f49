#include "job/local/resource_watch.h"

#include <unistd.h>

#include <array>
#include <climits>
#include <cmath>
#include <set>

#include "base/containers.h"
#include "base/file.h"
#include "base/rank_set.h"
#include "base/text.h"
#include "known/launchers.h"
#include "known/thread_settings.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

constexpr int kBusyPercent = 10;
constexpr int kLongQueuePercent = 25;
constexpr std::size_t kMaxCompetitors = 4;
constexpr int kMaxWrappers = 16;

std::string line_in(const std::string& path) {
  return std::string(trim(read_whole_file(path).value_or("")));
}

// The first word after the key, which starts a line.
std::string word_after(std::string_view text, std::string_view key) {
  for (const std::string_view line : split(text, "\n")) {
    const auto words = line.starts_with(key) ? split(line.substr(key.size()), " \t")
                                             : std::vector<std::string_view>();
    if (!words.empty()) return std::string(words.front());
  }
  return "";
}

ProcessorList binding_of(int pid, int tid) {
  return word_after(procfs::read_task(pid, tid, "status").value_or(""), "Cpus_allowed_list:");
}

ProcessorList launcher_binding_of(int parent) {
  for (int depth = 0; parent > 1 && depth < kMaxWrappers; ++depth) {
    const procfs::Status status = procfs::status_of(parent);
    if (is_launcher(status.name)) return binding_of(parent, parent);
    parent = status.parent;
  }
  return "";
}

// Of version 2, and of version 1. A container sees its own cgroup as the root of the mount.
ProcessorList cpuset_named(const std::string& name) {
  for (const std::string& folder : {name, std::string()}) {
    ProcessorList list =
        line_in(fmt::format("/sys/fs/cgroup{}/cpuset.cpus.effective", folder)) +
        line_in(fmt::format("/sys/fs/cgroup/cpuset{}/cpuset.effective_cpus", folder));
    if (!list.empty()) return list;
  }
  return "";
}

// A line of the file is "NUMBER:CONTROLLERS:PATH"; that of version 2 names no controllers.
std::vector<std::string> processor_cgroups_of(int pid) {
  const std::string text = procfs::read(pid, "cgroup").value_or("");
  std::vector<std::string> folders;
  for (std::string_view line : split(text, "\n")) {
    line.remove_prefix(line.find(':') + 1);
    const std::string_view controllers = line.substr(0, line.find(':'));
    if (!controllers.empty() && !contains(split(controllers, ","), "cpu")) continue;
    std::string folder = controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    folders.push_back(folder);
    for (const std::string_view name : split(line.substr(line.find(':') + 1), "/"))
      folders.push_back(folder += fmt::format("/{}", name));
  }
  return folders;
}

std::optional<int> quota_percent_in(const std::string& folder) {
  std::string text = line_in(folder + "/cpu.max");
  if (text.empty())
    text = line_in(folder + "/cpu.cfs_quota_us") + " " + line_in(folder + "/cpu.cfs_period_us");
  const auto words = split(text, " ");
  const auto quota = words.size() == 2 ? parse_number(words[0]) : std::nullopt;
  const auto period = quota ? parse_number(words[1]) : std::nullopt;
  if (period.value_or(0) == 0) return std::nullopt;
  return static_cast<int>(100 * *quota / *period);
}

// The processes, other than these, that have a thread ready to run, by the processor that it is on.
std::multimap<int, std::string> runnable_others(const std::vector<Snapshot*>& processes) {
  constexpr std::size_t kProcessorField = 36;  // of stat, counted from the state
  std::set<int> ours = {getpid()};
  for (const Snapshot* each : processes) ours.insert(each->pid);
  std::multimap<int, std::string> others;
  for (const int pid : numbered_entries("/proc")) {
    for (const int tid : ours.contains(pid) ? std::vector<int>() : procfs::list_threads(pid)) {
      const std::string stat = procfs::read_task(pid, tid, "stat").value_or("");
      const auto fields = split(std::string_view(stat).substr(stat.rfind(')') + 1), " ");
      if (fields.size() > kProcessorField && fields.front() == "R") {
        others.emplace(parse_int(fields[kProcessorField]).value_or(-1),
                       fmt::format("pid {} ({})", pid, procfs::status_of(pid).name));
      }
    }
  }
  return others;
}

void add_competitors(const std::vector<Snapshot*>& processes) {
  std::optional<std::multimap<int, std::string>> others;
  for (Snapshot* process : processes) {
    auto& use = process->resources->use;
    if (!use || use->queued() < kLongQueuePercent) continue;
    if (!others) others = runnable_others(processes);
    const std::vector<int> own = processors_in(process->resources->binding);
    for (const auto& [processor, name] : *others) {
      if (contains(own, processor) && use->competitors.size() < kMaxCompetitors)
        add_once(use->competitors, name);
    }
  }
}

}  // namespace

void read_resources(const std::vector<Snapshot*>& processes) {
  constexpr std::uint64_t kKibibyte = 1024;
  const ProcessorList online = line_in("/sys/devices/system/cpu/online");
  std::map<int, ProcessorList> launchers;  // by the parent's pid
  std::map<std::string, ProcessorList> cpusets;
  for (Snapshot* process : processes) {
    const int pid = process->pid;
    const int tid = process->threads.empty() ? pid : process->threads.front().tid;
    const std::string status = procfs::read_task(pid, tid, "status").value_or("");
    const auto resident = parse_number(word_after(status, "VmRSS:"));
    if (!resident) continue;
    const std::string cpuset(trim(procfs::read(pid, "cpuset").value_or("")));
    if (!cpusets.contains(cpuset)) cpusets[cpuset] = cpuset_named(cpuset);
    const int parent = process->parent.value_or(0);
    if (!launchers.contains(parent)) launchers[parent] = launcher_binding_of(parent);
    Resources& resources = process->resources.emplace(
        {word_after(status, "Cpus_allowed_list:"), online, cpusets[cpuset], launchers[parent]});
    resources.resident_bytes = *resident * kKibibyte;
    resources.swapped_bytes = parse_number(word_after(status, "VmSwap:")).value_or(0) * kKibibyte;
    const std::string strings = procfs::read_task(pid, tid, "environ").value_or("");
    for (const std::string_view each : split(strings, std::string_view("\0", 1))) {
      if (is_thread_setting(each)) resources.settings.emplace_back(each);
    }
  }
}

ResourceWatch::ResourceWatch(std::vector<Snapshot*> processes) : processes_(std::move(processes)) {
  std::erase_if(processes_, [](const Snapshot* each) { return !each->resources; });
  for (const Snapshot* each : processes_) cgroups_[each->pid] = processor_cgroups_of(each->pid);
  first_ = read();
}

ResourceWatch::Reading ResourceWatch::read() const {
  Reading reading{std::chrono::steady_clock::now()};
  std::set<std::string> folders;
  for (const Snapshot* process : processes_) {
    for (const Thread& thread : process->threads) {
      const std::string text =
          procfs::read_task(process->pid, thread.tid, "schedstat").value_or("");
      const auto fields = split(text, " ");
      // Zeros mean that this kernel keeps no statistics.
      if (fields.size() < 2 || fields[0] == "0") continue;
      reading.threads[thread.tid] = {parse_number(fields[0]).value_or(0),
                                     parse_number(fields[1]).value_or(0)};
    }
    folders.insert(cgroups_.at(process->pid).begin(), cgroups_.at(process->pid).end());
  }
  for (const std::string& folder : folders) {
    if (const auto percent = quota_percent_in(folder)) {
      const std::string count = word_after(line_in(folder + "/cpu.stat"), "nr_throttled ");
      reading.quotas[folder] = {*percent, parse_number(count).value_or(0)};
    }
  }
  // "cpu3 user nice system idle iowait irq softirq steal"
  const std::string statistics = processes_.empty() ? "" : line_in("/proc/stat");
  for (const std::string_view line : split(statistics, "\n")) {
    constexpr std::size_t kFields = 9;
    const auto fields =
        line.starts_with("cpu") ? split(line, " ") : std::vector<std::string_view>();
    const auto processor = fields.size() >= kFields ? parse_int(fields[0].substr(3)) : std::nullopt;
    for (std::size_t field = 1; processor && field < kFields; ++field) {
      const std::uint64_t ticks = parse_number(fields[field]).value_or(0);
      reading.processors[*processor].total += ticks;
      if (field == 4 || field == 5) reading.processors[*processor].idle += ticks;
    }
  }
  return reading;
}

std::optional<ProcessorUse> ResourceWatch::use_of(const Snapshot& process,
                                                  const Reading& last) const {
  const double nanoseconds = std::chrono::duration<double, std::nano>(last.at - first_.at).count();
  const auto percent = [&](std::uint64_t from, std::uint64_t to) {
    return std::clamp(100 * static_cast<double>(to - std::min(from, to)) / nanoseconds, 0.0, 100.0);
  };
  std::optional<ProcessorUse> use;
  double ran_in_all = 0;
  for (std::size_t index = 0; index < process.threads.size(); ++index) {
    const int tid = process.threads[index].tid;
    const auto then = first_.threads.find(tid);
    const auto now = last.threads.find(tid);
    if (then == first_.threads.end() || now == last.threads.end()) continue;
    if (!use) use.emplace();
    const double ran = percent(then->second.ran, now->second.ran);
    // The kernel adds a time in the queue when that ends, so it may have begun before we looked.
    const double queued = std::min(percent(then->second.queued, now->second.queued), 100 - ran);
    ran_in_all += ran;
    if (ran + queued >= kBusyPercent) {
      use->busy.push_back({index, binding_of(process.pid, tid), static_cast<int>(std::lround(ran)),
                           static_cast<int>(queued)});
    }
  }
  if (!use) return std::nullopt;
  use->ran = static_cast<int>(std::lround(ran_in_all));
  for (const std::string& folder : cgroups_.at(process.pid)) {
    const auto then = first_.quotas.find(folder);
    const auto now = last.quotas.find(folder);
    if (then != first_.quotas.end() && now != last.quotas.end() &&
        now->second.throttled > then->second.throttled)
      use->quota = std::min(use->quota.value_or(INT_MAX), now->second.percent);
  }
  return use;
}

void ResourceWatch::finish() {
  const Reading last = read();
  std::vector<int> idle;
  for (const auto& [processor, now] : last.processors) {
    const ProcessorTimes& then = first_.processors[processor];
    if (now.idle > then.idle && 2 * (now.idle - then.idle) > now.total - then.total)
      idle.push_back(processor);
  }
  const ProcessorList idle_list = RankSet::of(idle).text();
  for (Snapshot* process : processes_) {
    auto use = process->was_lost() ? std::nullopt : use_of(*process, last);
    if (!use) continue;
    use->idle = idle_list;
    std::set<ProcessorList> bindings = {process->resources->binding};
    for (const BusyThread& each : use->busy) bindings.insert(each.binding);
    std::vector<int> together;
    for (const ProcessorList& each : bindings) append(together, processors_in(each));
    process->resources->binding = RankSet::of(together).text();
    process->resources->use = std::move(use);
  }
  add_competitors(processes_);
}

}  // namespace mpiwhy
