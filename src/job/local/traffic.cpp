#include "job/local/traffic.h"

#include <fcntl.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/containers.h"
#include "base/deadline.h"
#include "base/file.h"
#include "base/processors.h"
#include "base/text.h"
#include "job/local/process_table.h"
#include "job/local/tcp_connections.h"
#include "target/procfs.h"
#include "target/tracing_proxy.h"

namespace mpiwhy {
namespace {

constexpr std::chrono::seconds kTrafficDeadline(5);
constexpr std::size_t kMaxPagesHashed = 1U << 14U;
constexpr std::uint64_t kMaxMappingListed = 16ULL << 30U;
constexpr std::uint64_t kPageIsPresent = 1ULL << 63U;  // in /proc/PID/pagemap
constexpr std::uint16_t kFirstUnreservedPort = 1024;

// Ordinary memory, under a device's name.
constexpr auto kMemoryDevices =
    std::to_array<std::string_view>({"/dev/shm/", "/dev/zero", "/dev/hugepages/"});
// No message passes through these devices, or none without a trace in shared memory.
constexpr auto kQuietDevices = std::to_array<std::string_view>(
    {"/dev/null", "/dev/pts/", "/dev/ptmx", "/dev/tty", "/dev/console", "/dev/random",
     "/dev/urandom", "/dev/nvidia", "/dev/dri/", "/dev/kfd", "/dev/gdrdrv", "/dev/knem"});
constexpr auto kQuietProtocols = std::to_array<std::string_view>({"UNIX", "NETLINK"});

template <typename Prefixes>
bool starts_with_any(std::string_view text, const Prefixes& prefixes) {
  return find_first(prefixes, [&](auto each) { return text.starts_with(each); }) != nullptr;
}

bool is_device(std::string_view path) {
  return path.starts_with("/sys/") ||
         (path.starts_with("/dev/") && !starts_with_any(path, kMemoryDevices));
}

// The smallest first: a transport's segments are small beside a program's own shared arrays.
std::vector<Range> shared_mappings(int tid) {
  const std::string maps = procfs::read(tid, "maps").value_or("");
  std::vector<Range> ranges;
  for (const std::string_view line : split(maps, "\n")) {
    if (!is_shared_with_ranks(line)) continue;
    for (const Mapping& mapping : procfs::parse_mappings(line)) {
      if (mapping.path.starts_with('/') && !is_device(mapping.path))
        ranges.push_back(mapping.range);
    }
  }
  std::stable_sort(ranges.begin(), ranges.end(),
                   [](Range a, Range b) { return a.size() < b.size(); });
  return ranges;
}

// Hashes only the pages that the process has touched. Reading any other page would make the kernel
// allocate it, and could fill a small /dev/shm.
void hash_shared_memory(int tid, Traffic& traffic) {
  const Descriptor page_map(
      open(fmt::format("/proc/{}/pagemap", tid).c_str(), O_RDONLY | O_CLOEXEC));
  const Descriptor memory = open_process_memory(tid);
  if (!page_map || !memory) {
    traffic.incomplete_because = "its shared memory cannot be read";
    return;
  }
  std::string page(host_page_size(), '\0');
  for (const Range range : shared_mappings(tid)) {
    const bool is_listed = range.size() <= kMaxMappingListed;
    std::string entries(is_listed ? range.size() / host_page_size() * kWordSize : 0, '\0');
    read_at(page_map.get(), range.start.value() / host_page_size() * kWordSize, entries);
    for (std::size_t at = 0; at < entries.size() && traffic.shared_pages.size() < kMaxPagesHashed;
         at += kWordSize) {
      const std::uint64_t address = range.start.value() + at / kWordSize * host_page_size();
      if ((*load<std::uint64_t>(entries, at) & kPageIsPresent) != 0 &&
          read_at(memory.get(), address, page) == page.size())
        traffic.shared_pages.emplace_back(address, std::hash<std::string>()(page));
    }
    if (!is_listed || traffic.shared_pages.size() == kMaxPagesHashed)
      traffic.incomplete_because = "it has more shared memory than is compared";
  }
  std::sort(traffic.shared_pages.begin(), traffic.shared_pages.end());
}

std::string protocol_of(int tid, int descriptor) {
  std::array<char, 32> name{};
  getxattr(fmt::format("/proc/{}/fd/{}", tid, descriptor).c_str(), "system.sockprotoname",
           name.data(), name.size() - 1);
  return name.data();
}

// Lists the TCP sockets, with no bytes so far.
void survey_descriptors(int tid, Traffic& traffic) {
  constexpr std::string_view kSocket = "socket:[";
  for (const int descriptor : numbered_entries(fmt::format("/proc/{}/fd", tid))) {
    const std::string file = procfs::open_file(tid, descriptor).value_or("");
    if (is_device(file) && !file.starts_with("/sys/") && !starts_with_any(file, kQuietDevices))
      traffic.incomplete_because = fmt::format("what passes through {} cannot be seen", file);
    if (!file.starts_with(kSocket)) continue;
    const std::string protocol = protocol_of(tid, descriptor);
    if (protocol.starts_with("TCP")) {
      const std::string inode = file.substr(kSocket.size(), file.size() - kSocket.size() - 1);
      traffic.tcp_bytes[parse_number(inode).value_or(0)] = 0;
    } else if (!starts_with_any(protocol, kQuietProtocols)) {
      traffic.incomplete_because =
          fmt::format("what passes through its {} socket cannot be seen", protocol);
    }
  }
  if (!traffic.tcp_bytes.empty() && !shares_our_network(tid))
    traffic.incomplete_because = "its TCP connections are in another network namespace";
}

void count_tcp_bytes(std::vector<Traffic>& all, bool is_whole_job) {
  const auto has_sockets = [](const Traffic& each) { return !each.tcp_bytes.empty(); };
  if (!any_of(all, has_sockets)) return;
  const std::optional<TcpConnections> counted = read_tcp_connections();
  std::set<std::pair<int, int>> ends_in_job;
  for (Traffic& traffic : all) {
    if (!counted && has_sockets(traffic))
      traffic.incomplete_because = "the kernel does not count the bytes of its TCP connections";
    std::erase_if(traffic.tcp_bytes,
                  [&](const auto& each) { return !counted || !counted->contains(each.first); });
    for (const auto& [inode, bytes] : traffic.tcp_bytes)
      ends_in_job.emplace(counted->at(inode).local_port, counted->at(inode).remote_port);
  }
  const auto leads_elsewhere = [&](const auto& each) {
    const TcpConnection& connection = counted->at(each.first);
    return is_whole_job ? !ends_in_job.contains({connection.remote_port, connection.local_port})
                        : connection.remote_port < kFirstUnreservedPort;
  };
  for (Traffic& traffic : all) {
    std::erase_if(traffic.tcp_bytes, leads_elsewhere);
    for (auto& [inode, bytes] : traffic.tcp_bytes) {
      bytes = counted->at(inode).bytes;
      traffic.has_unsent_bytes |= counted->at(inode).has_unsent_bytes;
    }
  }
}

}  // namespace

void Traffic::compare_with(const Traffic& before, Observation& observation) const {
  // A page may come or go without the rank's doing, as when another mpiwhy reads it.
  auto earlier = before.shared_pages.begin();
  for (const auto& [address, hash] : shared_pages) {
    while (earlier != before.shared_pages.end() && earlier->first < address) ++earlier;
    if (earlier != before.shared_pages.end() && earlier->first == address)
      observation.shared_memory_changed |= earlier->second != hash;
  }
  for (const auto& [inode, bytes] : tcp_bytes) {
    const auto then = before.tcp_bytes.find(inode);
    observation.tcp_bytes += bytes - (then != before.tcp_bytes.end() ? then->second : 0);
  }
  observation.has_unsent_bytes = has_unsent_bytes && before.has_unsent_bytes;
}

std::vector<Traffic> read_traffic(const std::vector<int>& tids, bool is_whole_job) {
  const auto make_worker = [&](std::size_t /*slot*/) {
    return [tids](std::size_t index) {
      Traffic traffic;
      hash_shared_memory(tids[index], traffic);
      survey_descriptors(tids[index], traffic);
      return traffic;
    };
  };
  std::vector<Traffic> all;
  for (auto& each : run_with_deadline<Traffic>(tids.size(), kTrafficDeadline, make_worker,
                                               {usable_processors()})) {
    all.push_back(each ? std::move(*each)
                       : Traffic{{}, {}, false, "its shared memory could not be read in time"});
  }
  count_tcp_bytes(all, is_whole_job);
  return all;
}

}  // namespace mpiwhy
