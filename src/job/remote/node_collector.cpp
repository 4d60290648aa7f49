#include "job/remote/node_collector.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <future>

#include "base/containers.h"
#include "base/file.h"
#include "base/processors.h"
#include "job/remote/fan_out.h"
#include "job/remote/node_discovery.h"
#include "job/remote/rank_selection.h"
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

// Grid Engine ends a whole job if one of its tasks dies of a signal, and LSF can be set to. So the
// process that the launcher started only waits, and succeeds whatever becomes of its child. Returns
// in that child.
void shield_job_from_our_death(bool may_print) {
  sigset_t awaited;
  sigset_t before;
  sigemptyset(&awaited);
  for (const int each : {SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGPIPE}) sigaddset(&awaited, each);
  signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &awaited, &before);
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    return;
  }
  const timespec limit = {std::chrono::seconds(kMaxReadingTime).count(), 0};
  int status = 0;
  while (child > 0 && waitpid(child, &status, WNOHANG) == 0) {
    const int arrived = sigtimedwait(&awaited, nullptr, &limit);
    if (arrived != SIGCHLD && (arrived > 0 || errno == EAGAIN)) _exit(EXIT_SUCCESS);
  }
  if (may_print && WIFSIGNALED(status))
    write_all(STDERR_FILENO, "mpiwhy died of " + signal_name(WTERMSIG(status)) + "\n");
  _exit(EXIT_SUCCESS);
}

struct NodeReading {
  std::vector<std::string> packed;
  std::size_t processes = 0;
  bool is_complete = true;
  bool has_strays = false;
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
  NodeRequest onward = request;
  for (const int root : roots) {
    JobNodes below = discover_nodes(table, root);
    // Intel MPI's know only the port of the daemon that started them.
    if (!below.ssh_commands.empty()) onward.selector.daemon = below.selector.daemon;
    append(ssh_commands, std::move(below.ssh_commands));
  }
  auto further =
      std::async(std::launch::async, [&] { return read_nodes(ssh_commands, onward, {}); });
  Collector collector(options);
  const RankSelection selection = select_ranks(table, request.selector, roots);
  for (const int pid : selection.pids) collector.add_job(pid);
  NodeResults results = further.get();
  for (Job& part : results.parts) collector.add_part(std::move(part));
  for (Unread& each : results.failures) collector.note_unread(std::move(each));
  for (Unread& each : results.launch_failures) collector.note_unread(std::move(each));
  const bool is_complete = results.is_complete();
  const Job job = collector.finish_part();
  return {pack(encode_job(job)), job.processes.size(), is_complete, selection.has_strays};
}

}  // namespace

void serve_as_collector(const NodeRequest& request) {
  const bool has_file = !request.answer_file.empty();
  shield_job_from_our_death(!has_file);
  const Descriptor file(
      has_file ? open(request.answer_file.c_str(), O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC)
               : -1);
  if (has_file && !file) return;  // What we print would land in the job's output.
  WireLine line{random_id(), own_scheduler_node().value_or(procfs::host_name())};
  // Open MPI gives a terminal for standard output, which tears lines; its standard error is a pipe.
  const int stream = has_file                     ? file.get()
                     : isatty(STDOUT_FILENO) != 0 ? STDERR_FILENO
                                                  : STDOUT_FILENO;
  const auto print = [&](WireLine::Kind kind, std::string bytes = {}) {
    line.kind = kind;
    line.bytes = std::move(bytes);
    const std::string text = line.encode();
    if (write(stream, text.data(), text.size()) < 0) _exit(EXIT_FAILURE);  // The reader has gone.
    if (has_file && kind != WireLine::kData) fdatasync(stream);  // for a reader on another node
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
  if (result.has_strays) print(WireLine::kStrays);
  print(WireLine::kEnd, std::to_string(result.processes));
}

}  // namespace mpiwhy
