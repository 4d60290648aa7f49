#include "job/remote/node_collector.h"

#include <poll.h>
#include <unistd.h>

#include <future>

#include "base/containers.h"
#include "base/file.h"
#include "base/processors.h"
#include "job/remote/fan_out.h"
#include "job/remote/node_discovery.h"
#include "preload/hold/protocol.h"
#include "store/snapshot_file.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

constexpr std::chrono::milliseconds kHeartbeatPeriod(500);

// Any user can bind an abstract socket name. The holder may not be listening yet, so we retry.
bool is_held_by_us(const preload::SocketName& name) {
  constexpr int kTries = 100;
  for (int i = 0; i < kTries; ++i, poll(nullptr, 0, 2)) {
    const Descriptor link(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (connect(link.get(), name.get(), name.size) != 0) continue;
    ucred peer{};
    socklen_t size = sizeof peer;
    return getsockopt(link.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           peer.uid == geteuid();
  }
  return false;
}

// A launcher may start several collectors on a node. The collector that binds this socket name
// reads the node, and keeps the descriptor until it ends. The others get nothing.
std::optional<Descriptor> claim_node(const NodeRequest& request, const std::string& host) {
  const preload::SocketName name(request.id, host);
  Descriptor claim(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (bind(claim.get(), name.get(), name.size) == 0) {
    listen(claim.get(), SOMAXCONN);
  } else if (errno == EADDRINUSE && is_held_by_us(name)) {
    return std::nullopt;
  }
  return claim;
}

bool has_owner(int pid, const JobSelector& selector) {
  return !selector.uid || procfs::status_of(pid).uid == selector.uid;
}

bool is_selected(const ProcessTable& table, const ProcessEntry& entry, const JobSelector& selector,
                 const std::vector<int>& roots) {
  if (!selector.name.empty()) return entry.identity.job == selector.name;
  if (!selector.daemon.empty())
    return any_of(roots, [&](int root) { return table.descends_from(entry, root); });
  if (selector.job_id.empty()) return entry.has_mpi;
  const Environment environment =
      parse_environment(procfs::read(entry.pid, "environ").value_or(""));
  return variable(environment, selector.job_variable) == selector.job_id &&
         (selector.step_id.empty() ||
          variable(environment, selector.step_variable) == selector.step_id);
}

// The pid of one process of each selected job.
std::vector<int> one_process_per_job(const ProcessTable& table, const JobSelector& selector,
                                     const std::vector<int>& roots) {
  std::vector<const ProcessEntry*> found;
  for (const auto& [pid, entry] : table.entries()) {
    if (entry.identity.rank && entry.program != "mpiwhy" && !is_launcher(entry.program) &&
        is_selected(table, entry, selector, roots) && has_owner(pid, selector))
      found.push_back(&entry);
  }
  const auto prefer = [&](auto test) {
    if (any_of(found, test)) std::erase_if(found, std::not_fn(test));
  };
  prefer([](const ProcessEntry* each) { return each->has_mpi; });
  prefer([](const ProcessEntry* each) { return shares_our_network(each->pid); });
  std::map<std::tuple<std::string, int, int>, int> jobs;
  for (const ProcessEntry* each : found) {
    const ProcessEntry* launcher = each->identity.job.empty() ? table.launcher_of(*each) : nullptr;
    jobs.try_emplace(
        {each->identity.job, *each->identity.size, launcher != nullptr ? launcher->pid : 0},
        each->pid);
  }
  std::vector<int> pids;
  pids.reserve(jobs.size());
  for (const auto& [key, pid] : jobs) pids.push_back(pid);
  return pids;
}

struct NodeReading {
  std::vector<std::string> packed;
  std::size_t processes = 0;
  bool is_complete = true;
};

NodeReading read_node(const NodeRequest& request) {
  CollectOptions options;
  options.samples = request.samples;
  options.inspect.use_replica = request.use_replica;
  options.inspect.system_lines = request.system_lines;
  options.inspect.heap = static_cast<HeapReading>(request.heap);
  if (!request.expression.empty()) options.inspect.values.expression = request.expression;
  options.inspect.values.keeps_all = request.keeps_values;
  options.inspect.values_only = request.values_only;
  if (request.address) options.inspect.address = Address(*request.address);
  if (!request.ranks.empty()) options.ranks = RankSet::parse(request.ranks);
  if (!request.known.empty()) options.known = RankSet::parse(request.known);
  if (const auto node = own_scheduler_node()) options.scheduler_node = *node;

  const ProcessTable table = ProcessTable::read();
  std::vector<int> roots = request.selector.daemon.empty()
                               ? std::vector<int>()
                               : launcher_roots(table, request.selector.daemon);
  std::erase_if(roots, [&](int root) { return !has_owner(root, request.selector); });
  // A launcher's daemons may start further daemons, by ssh commands of their own.
  std::vector<Route> ssh_commands;
  for (const int root : roots) {
    for (Route& ssh : discover_nodes(table, root).ssh_commands)
      ssh_commands.push_back(std::move(ssh));
  }
  auto further =
      std::async(std::launch::async, [&] { return read_nodes(ssh_commands, request, {}); });
  Collector collector(options);
  for (const int pid : one_process_per_job(table, request.selector, roots)) collector.add_job(pid);
  NodeResults results = further.get();
  for (Job& part : results.parts) collector.add_part(std::move(part));
  for (Unread& each : results.failures) collector.note_unread(std::move(each));
  const Job job = collector.finish_part();
  return {pack(encode_job(job)), job.processes.size(), results.is_complete()};
}

}  // namespace

void serve_as_collector(const NodeRequest& request) {
  WireLine line{random_id(), own_scheduler_node().value_or(procfs::host_name())};
  // Open MPI gives a terminal for standard output, which tears lines; its standard error is a pipe.
  const int stream = isatty(STDOUT_FILENO) != 0 ? STDERR_FILENO : STDOUT_FILENO;
  const auto print = [&](WireLine::Kind kind, std::string bytes = {}) {
    line.kind = kind;
    line.bytes = std::move(bytes);
    const std::string text = line.encode();
    if (write(stream, text.data(), text.size()) < 0) _exit(EXIT_FAILURE);  // The reader has gone.
  };
  const auto claim = claim_node(request, line.host);
  if (!claim) return print(WireLine::kDuplicate);
  use_all_processors();
  print(WireLine::kHeartbeat);
  auto reading = std::async(std::launch::async, read_node, request);
  while (reading.wait_for(kHeartbeatPeriod) != std::future_status::ready)
    print(WireLine::kHeartbeat);
  NodeReading result = reading.get();
  for (std::string& piece : result.packed) print(WireLine::kData, std::move(piece));
  if (!result.is_complete) print(WireLine::kNodeMissed);
  print(WireLine::kEnd, std::to_string(result.processes));
}

}  // namespace mpiwhy
