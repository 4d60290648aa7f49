#include "job/remote/fan_out.h"

#include <future>
#include <list>

#include "base/containers.h"
#include "base/processors.h"
#include "base/text.h"
#include "job/remote/answer_file.h"
#include "job/remote/subprocess.h"
#include "store/snapshot_file.h"

namespace mpiwhy {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::size_t kMaxLaunchesAtOnce = 64;
constexpr std::size_t kMaxQuote = 160;
constexpr std::size_t kMaxSnapshotBytes = 256U << 20U;
constexpr auto kTimeToEnd = 1s;  // for a launcher, after its last answer
constexpr int kPollMilliseconds = 10;

bool is_scheduler_notice(std::string_view line) {
  return find_launcher([&](const Launcher& row) {
           const std::string_view prefix = row.scheduler.message_prefix;
           return !prefix.empty() && line.starts_with(prefix);
         }) != nullptr;
}

// One run of a route's command, and the answers of the collectors that it starts.
class RemoteLaunch {
 public:
  RemoteLaunch(const Route& route, const NodeRequest& request)
      : route_(route),
        timeout_(request.timeout),
        answer_file_(route.answers_in_file ? std::make_unique<AnswerFile>() : nullptr),
        process_(command(request), route.environment, route.must_not_be_killed()) {}

  Subprocess& process() { return process_; }
  std::size_t finished_nodes() const { return finished_nodes_; }

  // Returns false when there is nothing more to wait for.
  bool advance() {
    has_ended_ =
        !process_.read([&](std::string_view line, bool is_error) { take(line, is_error); });
    if (answer_file_)
      answer_file_->read(has_ended_, [&](std::string_view line) { take(line, false); });
    const bool has_all = !route_.hosts.empty() && finished_nodes_ >= route_.hosts.size();
    return !has_ended_ && Clock::now() < last_line_at_ + (has_all ? kTimeToEnd : timeout_) &&
           Clock::now() < started_at_ + kMaxReadingTime + timeout_;
  }

  void add_result(NodeResults& results, std::vector<SharingPool>& pools) {
    decode_answers(pools);
    const auto failures = [&] { return results.failures.size() + results.launch_failures.size(); };
    const std::size_t failures_before = failures();
    std::size_t started = 0;
    for (auto& [id, node] : nodes_) {
      if (node.is_duplicate) continue;
      ++started;
      if (!node.answer) {
        results.failures.push_back({name_of(node), node.answer.reason()});
        continue;
      }
      if (node.has_missed_nodes || node.processes_sent != node.answer->processes.size())
        results.has_partial_answer = true;
      results.has_strays = results.has_strays || node.has_strays;
      results.parts.push_back(std::move(*node.answer));
    }
    const auto short_name = [](std::string_view host) { return host.substr(0, host.find('.')); };
    std::map<std::string_view, Words> heard;
    for (const auto& [id, node] : nodes_) heard[short_name(node.host)].push_back(node.host);
    Words missing = route_.hosts;
    std::erase_if(missing, [&](const std::string& host) {
      const auto is_this = [&](const std::string& each) { return is_same_host(each, host); };
      const auto alike = heard.find(short_name(host));
      return started >= route_.hosts.size() || (route_.hosts.size() == 1 && !nodes_.empty()) ||
             (alike != heard.end() && find_first(alike->second, is_this) != nullptr);
    });
    const std::string reason = (has_ended_ ? "was not reached" : silence()) + quoted_output();
    if (!missing.empty()) {
      const char* kind = missing.size() == 1 ? "node " : "each of nodes ";
      results.launch_failures.push_back({kind + list_in_words(missing, missing.size()), reason});
    } else if (route_.hosts.empty() && (nodes_.empty() || process_.has_failed() || !has_ended_)) {
      const char* which = nodes_.empty() ? "each" : "some";
      results.launch_failures.push_back(
          {fmt::format("{} node behind '{}'", which, join(route_.prefix, " ")), reason});
    }
    results.unreached.insert(results.unreached.end(), missing.begin(), missing.end());
    results.launcher_gave_up = results.launcher_gave_up || has_ended_ || nodes_.empty();
    if (failures() == failures_before && !first_other_line_.empty()) {
      results.remarks.push_back(
          {route_.hosts.size() == 1 ? "node " + route_.hosts.front()
                                    : std::string(base_name(route_.prefix.front())),
           fmt::format("printed a banner or other text, which was ignored: \"{}\"",
                       first_other_line_)});
    }
  }

 private:
  struct Node {
    std::string host;
    std::string bytes;
    bool has_finished = false;
    bool is_duplicate = false;
    bool has_missed_nodes = false;
    bool has_strays = false;
    std::optional<std::uint64_t> processes_sent;
    Known<Job> answer = Unknown();
  };

  Words command(NodeRequest request) const {
    request.answer_file = answer_file_ ? answer_file_->path() : "";
    return route_.command(
        {installed_path("bin/mpiwhy"), std::string(kCollectorOption), request.encode()});
  }

  std::string name_of(const Node& node) const {
    return "node " + (route_.hosts.size() == 1 ? route_.hosts.front() : node.host);
  }

  Known<Job> decode(const Node& node, SharingPool& pool) const {
    if (node.bytes.size() > kMaxSnapshotBytes) {
      return Unknown{fmt::format("sent over {}, which is more than is read: ask for fewer --ranks",
                                 size_in_words(kMaxSnapshotBytes))};
    }
    if (!node.has_finished)
      return Unknown{"began to answer, and then " +
                     (has_ended_ ? "broke off" + quoted_output() : silence())};
    try {
      return decode_job(unpack(node.bytes), name_of(node), pool);
    } catch (const Error& error) {
      return Unknown{error.what()};
    }
  }

  // Decodes in parallel, with one thread for each pool.
  void decode_answers(std::vector<SharingPool>& pools) {
    std::vector<Node*> nodes;
    nodes.reserve(nodes_.size());
    for (auto& [id, node] : nodes_) nodes.push_back(&node);
    const std::size_t count = std::min(pools.size(), nodes.size());
    std::vector<std::future<void>> threads(count);
    for (std::size_t slot = 0; slot < count; ++slot) {
      threads[slot] = std::async([&, slot] {
        for (std::size_t at = slot; at < nodes.size(); at += count) {
          nodes[at]->answer = decode(*nodes[at], pools[slot]);
          nodes[at]->bytes = std::string();
        }
      });
    }
    for (std::future<void>& each : threads) each.get();
  }

  void take(std::string_view text, bool is_error) {
    const auto line = WireLine::find_in(text);
    if (!line) {
      if (!any_of(text, [](unsigned char each) { return std::isalpha(each) != 0; })) return;
      const std::string_view quote = trim(text).substr(0, kMaxQuote);
      if (first_other_line_.empty() && !is_scheduler_notice(quote)) first_other_line_ = quote;
      if (is_error && (first_error_.empty() || route_.hosts.size() == 1)) first_error_ = quote;
      return;
    }
    last_line_at_ = Clock::now();
    Node& node = nodes_[line->collector];
    node.host = line->host;
    if (line->kind == WireLine::kData && node.bytes.size() <= kMaxSnapshotBytes)
      node.bytes += line->bytes;
    node.is_duplicate = node.is_duplicate || line->kind == WireLine::kDuplicate;
    node.has_missed_nodes = node.has_missed_nodes || line->kind == WireLine::kNodeMissed;
    node.has_strays = node.has_strays || line->kind == WireLine::kStrays;
    if (line->kind != WireLine::kEnd) return;
    node.processes_sent = parse_number(line->bytes);
    if (!std::exchange(node.has_finished, true)) ++finished_nodes_;
  }

  std::string silence() const {
    if (Clock::now() < last_line_at_ + timeout_ && Clock::now() >= started_at_ + kMaxReadingTime)
      return fmt::format("had not finished after {} minutes", kMaxReadingTime.count());
    return fmt::format("was silent for {} s (--node-timeout allows more)", timeout_.count());
  }

  std::string quoted_output() const {
    const std::string& words = first_error_.empty() ? first_other_line_ : first_error_;
    return words.empty()
               ? ""
               : fmt::format("; {} printed \"{}\"", base_name(route_.prefix.front()), words);
  }

  const Route& route_;
  std::chrono::seconds timeout_;
  std::unique_ptr<AnswerFile> answer_file_;
  Subprocess process_;
  std::map<std::string, Node> nodes_;
  std::size_t finished_nodes_ = 0;
  std::string first_other_line_;
  std::string first_error_;
  bool has_ended_ = false;
  Clock::time_point started_at_ = Clock::now();
  Clock::time_point last_line_at_ = started_at_;
};

}  // namespace

NodeResults read_nodes(const std::vector<Route>& routes, const NodeRequest& request,
                       const Progress& progress) {
  NodeResults results;
  std::size_t hosts = 0;
  for (const Route& route : routes) hosts += route.hosts.size();
  std::vector<SharingPool> pools(usable_processors());
  std::list<RemoteLaunch> running;
  std::list<RemoteLaunch> terminated;
  for (auto next = routes.begin(); next != routes.end() || !running.empty();) {
    for (; next != routes.end() && running.size() < kMaxLaunchesAtOnce; ++next) {
      try {
        running.emplace_back(*next, request);
      } catch (const Error& error) {
        append(results.unreached, next->hosts);
        results.launcher_gave_up = true;
        results.launch_failures.push_back(
            {fmt::format("each node behind '{}'", join(next->prefix, " ")),
             fmt::format("was not reached: {}", error.what())});
      }
    }
    std::vector<pollfd> waits;
    std::size_t finished_nodes = results.parts.size();
    for (RemoteLaunch& launch : running) {
      launch.process().add_waits(waits);
      finished_nodes += launch.finished_nodes();
    }
    if (progress) progress("nodes", finished_nodes, hosts);
    poll(waits.data(), waits.size(), kPollMilliseconds);
    for (auto launch = running.begin(); launch != running.end();) {
      const auto current = launch++;
      if (current->advance()) continue;
      current->add_result(results, pools);
      current->process().terminate();
      terminated.splice(terminated.end(), running, current);
      if (terminated.size() > kMaxLaunchesAtOnce) terminated.pop_front();
    }
  }
  return results;
}

}  // namespace mpiwhy
