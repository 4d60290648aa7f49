#include "job/remote/fan_out.h"

#include <list>

#include "base/containers.h"
#include "base/text.h"
#include "job/remote/launch.h"
#include "store/snapshot_file.h"

namespace mpiwhy {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::size_t kMaxLaunchesAtOnce = 64;
constexpr std::size_t kLongestQuote = 160;
constexpr std::size_t kLargestAnswer = 256U << 20U;
constexpr auto kLongestReading = 10min;
constexpr auto kTimeToEnd = 1s;  // for a launcher, after its last answer
constexpr int kPollMilliseconds = 10;

// One route, from its start to what came of it.
class Errand {
 public:
  Errand(const Route& route, const NodeRequest& request)
      : route_(route),
        timeout_(request.timeout),
        launch_(route.command(
            {installed_path("bin/mpiwhy"), std::string(kCollectorOption), request.encode()})) {}

  Launch& launch() { return launch_; }
  std::size_t answers() const { return answers_; }

  // Returns false when there is nothing more to wait for.
  bool advance() {
    has_ended_ = !launch_.read([&](std::string_view line, bool is_error) { take(line, is_error); });
    const bool has_all = !route_.hosts.empty() && answers_ >= route_.hosts.size();
    return !has_ended_ && Clock::now() < heard_at_ + (has_all ? kTimeToEnd : timeout_) &&
           Clock::now() < started_at_ + kLongestReading + timeout_;
  }

  void settle(Gathered& gathered) const {
    const std::size_t failures_before = gathered.failures.size();
    const auto fail = [&](const std::string& who, const std::string& reason) {
      gathered.failures.push_back({who, reason});
    };
    std::size_t started = 0;
    for (const auto& [id, node] : nodes_) {
      if (node.is_surplus) continue;
      ++started;
      const std::string name =
          "node " + (route_.hosts.size() == 1 ? route_.hosts.front() : node.host);
      try {
        if (node.bytes.size() > kLargestAnswer)
          throw Error("sent over {}, which is more than is read: ask for fewer --ranks",
                      size_in_words(kLargestAnswer));
        if (!node.has_finished)
          throw Error("began to answer, and then {}",
                      has_ended_ ? "broke off" + last_words() : silence());
        gathered.parts.push_back(decode_job(unpack(node.bytes), name));
      } catch (const Error& error) {
        fail(name, error.what());
      }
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
    const std::string reason =
        has_ended_ ? "was not reached" + last_words() : silence() + last_words();
    if (!missing.empty()) {
      fail(missing.size() == 1 ? "node " + missing.front()
                               : "each of nodes " + list_in_words(missing, missing.size()),
           reason);
    } else if (route_.hosts.empty() && (nodes_.empty() || launch_.has_failed() || !has_ended_)) {
      fail(fmt::format("{} node behind '{}'", nodes_.empty() ? "each" : "some",
                       join(route_.prefix, " ")),
           reason);
    }
    gathered.unreached.insert(gathered.unreached.end(), missing.begin(), missing.end());
    gathered.launcher_gave_up = gathered.launcher_gave_up || has_ended_ || nodes_.empty();
    if (gathered.failures.size() == failures_before && !first_stray_.empty()) {
      gathered.remarks.push_back(
          {route_.hosts.size() == 1 ? "node " + route_.hosts.front()
                                    : std::string(base_name(route_.prefix.front())),
           fmt::format("printed a banner or other text, which was passed over: \"{}\"",
                       first_stray_)});
    }
  }

 private:
  struct Node {
    std::string host;
    std::string bytes;
    bool has_finished = false;
    bool is_surplus = false;
  };

  void take(std::string_view text, bool is_error) {
    const auto line = WireLine::find_in(text);
    if (!line) {
      if (std::none_of(text.begin(), text.end(),
                       [](unsigned char each) { return std::isalpha(each) != 0; }))
        return;
      const std::string_view quote = trim(text).substr(0, kLongestQuote);
      if (first_stray_.empty() && !quote.starts_with("srun: ")) first_stray_ = quote;
      if (is_error && (first_error_.empty() || route_.hosts.size() == 1)) first_error_ = quote;
      return;
    }
    heard_at_ = Clock::now();
    Node& node = nodes_[line->collector];
    node.host = line->host;
    if (line->kind == WireLine::kData && node.bytes.size() <= kLargestAnswer)
      node.bytes += line->bytes;
    node.is_surplus = node.is_surplus || line->kind == WireLine::kSurplus;
    if (line->kind == WireLine::kEnd && !std::exchange(node.has_finished, true)) ++answers_;
  }

  std::string silence() const {
    if (Clock::now() < heard_at_ + timeout_ && Clock::now() >= started_at_ + kLongestReading)
      return fmt::format("had not finished after {} minutes", kLongestReading.count());
    return fmt::format("was silent for {} s (--node-timeout allows more)", timeout_.count());
  }

  std::string last_words() const {
    const std::string& words = first_error_.empty() ? first_stray_ : first_error_;
    return words.empty()
               ? ""
               : fmt::format("; {} printed \"{}\"", base_name(route_.prefix.front()), words);
  }

  const Route& route_;
  std::chrono::seconds timeout_;
  Launch launch_;
  std::map<std::string, Node> nodes_;
  std::size_t answers_ = 0;
  std::string first_stray_;
  std::string first_error_;
  bool has_ended_ = false;
  Clock::time_point started_at_ = Clock::now();
  Clock::time_point heard_at_ = started_at_;
};

}  // namespace

Gathered gather(const std::vector<Route>& routes, const NodeRequest& request,
                const Progress& progress) {
  Gathered gathered;
  std::size_t hosts = 0;
  for (const Route& route : routes) hosts += route.hosts.size();
  std::list<Errand> running;
  std::list<Errand> dismissed;
  for (auto next = routes.begin(); next != routes.end() || !running.empty();) {
    for (; next != routes.end() && running.size() < kMaxLaunchesAtOnce; ++next) {
      try {
        running.emplace_back(*next, request);
      } catch (const Error& error) {
        gathered.failures.push_back({fmt::format("each node behind '{}'", join(next->prefix, " ")),
                                     fmt::format("was not reached: {}", error.what())});
      }
    }
    std::vector<pollfd> waits;
    std::size_t answers = gathered.parts.size();
    for (Errand& errand : running) {
      errand.launch().add_waits(waits);
      answers += errand.answers();
    }
    if (progress) progress("nodes", answers, hosts);
    poll(waits.data(), waits.size(), kPollMilliseconds);
    for (auto errand = running.begin(); errand != running.end();) {
      const auto current = errand++;
      if (current->advance()) continue;
      current->settle(gathered);
      current->launch().dismiss();
      dismissed.splice(dismissed.end(), running, current);
      if (dismissed.size() > kMaxLaunchesAtOnce) dismissed.pop_front();
    }
  }
  return gathered;
}

}  // namespace mpiwhy
