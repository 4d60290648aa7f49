#include "report/views/wait_picture.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <unordered_map>

#include "base/containers.h"
#include "base/rank_set.h"
#include "base/strong_components.h"
#include "base/text.h"
#include "wording/activity.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxBoxes = 24;
constexpr std::size_t kDeepest = 3;       // The rest of a longer chain shares its boxes.
constexpr std::size_t kLongestCycle = 6;  // So does the middle of a longer cycle.
constexpr std::size_t kLongestTitle = 22;

// A waiter points to its waits, and a wait to those that can end it. This keeps the edges few when
// many wait for many.
struct Node {
  enum class Kind : std::uint8_t { kWait, kRank, kProcess, kThread, kAnybody };

  Kind kind = Kind::kWait;
  std::optional<int> rank;
  std::string name;  // unless it is a rank
  Activity activity;
  std::string place;
  bool is_blamed = false;
  bool is_loose = false;
  bool is_deadlocked = false;
  std::vector<std::size_t> next;

  bool is_wait() const { return kind == Kind::kWait; }
  std::string label() const {
    return fmt::format("{}|{}|{}|{}|{}", static_cast<int>(kind), is_blamed, activity.words, place,
                       kind == Kind::kAnybody ? name : "");
  }
};

std::string place_words(const Snapshot& process, const Thread* thread) {
  const Frame* frame = process.crash       ? process.responsible_frame()
                       : thread != nullptr ? process.place_of(*thread)
                                           : nullptr;
  if (frame == nullptr) return "";
  const Thread* own_thread = process.crash ? process.crashed_thread() : thread;
  if (const auto [user, callee] = process.library_call(*own_thread, *frame);
      user != nullptr && user->file)
    return fmt::format("{} {}:{}", short_name(*callee), base_name(*user->file),
                       user->line.value_or(0));
  // A running thread's line number would keep alike ranks apart by chance.
  const bool is_still = process.crash || thread->mpi || thread->wait;
  if (!is_still && !frame->function) return std::string(base_name(frame->module.value_or("")));
  if (!is_still || !frame->file || !frame->line) return short_name(*frame);
  return fmt::format("{} {}:{}", short_name(*frame), base_name(*frame->file), *frame->line);
}

// The first nodes are the entries, with the same indexes. Each also stands for its leading thread.
class Graph {
 public:
  Graph(const Diagnosis& job, const std::vector<RankEntry>& entries) : job_(job) {
    for (const RankEntry& entry : entries) {
      const Snapshot* process = entry.process;
      nodes_.push_back({entry.rank ? Node::Kind::kRank : Node::Kind::kProcess, entry.rank,
                        entry.rank ? "" : process_name(*process), entry.activity,
                        process != nullptr ? place_words(*process, process->leading_thread()) : "",
                        entry.is_blamed});
    }
    add_rank_waits(entries.size());
    for (const ThreadWait& wait : job.waits.threads) add_thread_wait(wait);
    for (const auto& cycle : job.waits.deadlocks) {
      for (const std::size_t index : cycle) nodes_[index].is_deadlocked = true;
    }
    for (const auto& [thread, node] : threads_)
      nodes_[node].is_deadlocked = nodes_[thread.first].is_deadlocked;
  }

  std::vector<Node> take() { return std::move(nodes_); }

 private:
  std::size_t add(Node node) {
    nodes_.push_back(std::move(node));
    return nodes_.size() - 1;
  }

  void add_rank_waits(std::size_t entry_count) {
    const auto jobs = job_.by_job();
    std::vector<std::size_t> job_of(job_.processes.size());
    std::vector<std::unordered_map<int, std::size_t>> ranks(jobs.size());
    for (std::size_t each = 0; each < jobs.size(); ++each) {
      for (const std::size_t index : jobs[each]) {
        job_of[index] = each;
        if (nodes_[index].rank) ranks[each].emplace(*nodes_[index].rank, index);
      }
    }
    std::unordered_map<int, std::size_t> absent;
    for (std::size_t index = job_.processes.size(); index < entry_count; ++index)
      absent.emplace(*nodes_[index].rank, index);
    const auto node_of = [&](std::size_t in_job, int rank) {
      if (const auto read = ranks[in_job].find(rank); read != ranks[in_job].end())
        return read->second;
      const auto [known, is_new] = absent.try_emplace(rank, nodes_.size());
      if (is_new) add({Node::Kind::kRank, rank, "", {RankState::kUnknown, "not read"}});
      return known->second;
    };
    for (const RankWait& wait : job_.waits.ranks) {
      Node node;
      node.is_loose = wait.is_guessed || !wait.needs_all;
      for (const int rank : wait.awaited)
        node.next.push_back(node_of(job_of[wait.processes.front()], rank));
      if (wait.awaited.empty())
        node.next.push_back(add(
            {Node::Kind::kAnybody, {}, wait.is_guessed ? "a rank that is unknown" : "any rank"}));
      const std::size_t added = add(std::move(node));
      for (const std::size_t index : wait.processes) nodes_[index].next.push_back(added);
    }
  }

  // A process's own node stands for its leading thread.
  std::size_t thread_node(std::size_t index, int tid) {
    const Snapshot& process = job_.processes[index];
    if (process.leading_thread()->tid == tid) return index;
    const auto [known, is_new] = threads_.try_emplace({index, tid}, nodes_.size());
    if (!is_new) return known->second;
    const Thread* thread =
        find_first(process.threads, [&](const Thread& each) { return each.tid == tid; });
    return add({Node::Kind::kThread, process.rank, fmt::format("thread {}", tid),
                thread != nullptr ? activity_of(*thread)
                                  : Activity{RankState::kEnded, "exited, holding the lock"},
                thread != nullptr ? place_words(process, thread) : ""});
  }

  void add_thread_wait(const ThreadWait& wait) {
    const Thread& thread = job_.processes[wait.process].threads[wait.thread];
    const std::size_t waiter = thread_node(wait.process, thread.tid);
    Node node;
    node.is_loose = thread.wait->owner_inferred;
    node.next = {thread_node(wait.owner_process.value_or(wait.process), *thread.wait->owner)};
    const std::size_t added = add(std::move(node));
    nodes_[waiter].next.push_back(added);
  }

  std::map<std::pair<std::size_t, int>, std::size_t> threads_;  // by process and tid
  const Diagnosis& job_;
  std::vector<Node> nodes_;
};

// Folds nodes into boxes, starting with those that wait for nobody. Two share a box if they do the
// same, and wait for the same boxes or have the same place in alike cycles.
class Folder {
 public:
  explicit Folder(std::vector<Node> nodes) : nodes_(std::move(nodes)), found_(nodes_.size()) {
    Edges edges;
    std::vector<bool> is_linked(nodes_.size());
    for (std::size_t from = 0; from < nodes_.size(); ++from) {
      for (const std::size_t to : nodes_[from].next) {
        edges.emplace_back(from, to);
        is_linked[from] = is_linked[to] = true;
      }
    }
    component_ = strong_components(nodes_.size(), edges);
    std::vector<std::vector<std::size_t>> components(nodes_.size());
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      if (is_linked[index]) components[component_[index]].push_back(index);
    }
    for (const std::vector<std::size_t>& each : components) {
      if (each.size() > 1) fold_cycle(each);
      if (each.size() == 1) fold_one(each.front());
    }
  }

  WaitPicture picture() const {
    std::vector<std::size_t> kept(groups_.size());
    std::iota(kept.begin(), kept.end(), 0);
    const auto weight = [&](std::size_t each) {
      const Group& group = groups_[each];
      return std::pair(group.is_deadlocked || nodes_[group.nodes.front()].is_blamed,
                       group.cycle ? 0 : group.nodes.size());
    };
    sort_by(kept, weight, std::greater());
    kept.resize(std::min(kept.size(), kMaxBoxes));
    std::sort(kept.begin(), kept.end());
    WaitPicture picture{{}, {}, groups_.size() - kept.size()};
    for (const std::size_t each : kept) {
      picture.boxes.push_back(box_of(groups_[each]));
      for (auto [target, arrow] : groups_[each].arrows) {
        const auto to = std::lower_bound(kept.begin(), kept.end(), target);
        if (to == kept.end() || *to != target) continue;
        arrow.from = picture.boxes.size() - 1;
        arrow.to = to - kept.begin();
        picture.arrows.push_back(arrow);
      }
    }
    return picture;
  }

 private:
  struct Group {
    std::size_t depth = 0;
    std::optional<std::size_t> cycle;
    bool is_deadlocked = false;
    std::vector<std::size_t> nodes;
    std::map<std::size_t, WaitPicture::Arrow> arrows;  // by the group that they lead to
  };

  struct Found {
    std::size_t depth = 0;
    std::size_t group = 0;  // of a waiter
    // Of a wait: the groups that it leads to, and whether that stays within its cycle.
    std::set<std::pair<std::size_t, bool>> targets;
    std::optional<std::size_t> step;  // from the start of its cycle
  };

  void join(std::size_t index, const std::string& key, Group group) {
    const auto [known, is_new] = by_key_.try_emplace(key, groups_.size());
    if (is_new) groups_.push_back(std::move(group));
    groups_[found_[index].group = known->second].nodes.push_back(index);
  }

  void find_targets(std::size_t wait) {
    for (const std::size_t each : nodes_[wait].next) {
      found_[wait].targets.emplace(found_[each].group, component_[each] == component_[wait]);
      found_[wait].depth = std::max(found_[wait].depth, found_[each].depth);
    }
  }

  void add_arrows(std::size_t waiter) {
    Group& group = groups_[found_[waiter].group];
    for (const std::size_t wait : nodes_[waiter].next) {
      for (const auto& [target, stays] : found_[wait].targets) {
        WaitPicture::Arrow& arrow = group.arrows[target];
        arrow.is_loose = arrow.is_loose || nodes_[wait].is_loose;
        if (stays && group.is_deadlocked && component_[wait] == component_[waiter])
          arrow.is_in_deadlock = true;
      }
    }
  }

  void fold_one(std::size_t index) {
    if (nodes_[index].is_wait()) return find_targets(index);
    std::size_t& depth = found_[index].depth;
    std::string awaited;
    for (const std::size_t wait : nodes_[index].next) {
      depth = std::max(depth, std::min(found_[wait].depth + 1, kDeepest));
      for (const auto& [target, stays] : found_[wait].targets)
        awaited += fmt::format("{},", target);
    }
    join(index,
         fmt::format("{}|{}|{}", depth, depth < kDeepest ? awaited : "", nodes_[index].label()),
         {depth});
    add_arrows(index);
  }

  // The waiters of a cycle by their distance from one of them: a blamed one, if there is any.
  std::vector<std::size_t> walk(const std::vector<std::size_t>& cycle) {
    const auto oddity = [&](std::size_t each) {
      return std::pair(!nodes_[each].is_wait(), nodes_[each].is_blamed);
    };
    std::vector<std::size_t> order = {
        *std::max_element(cycle.begin(), cycle.end(),
                          [&](std::size_t a, std::size_t b) { return oddity(a) < oddity(b); })};
    found_[order.front()].step = 0;
    for (std::size_t i = 0; i < order.size(); ++i) {
      const std::size_t at = order[i];
      for (const std::size_t next : nodes_[at].next) {
        if (component_[next] != component_[at] || found_[next].step) continue;
        found_[next].step = *found_[at].step + (nodes_[at].is_wait() ? 1 : 0);
        order.push_back(next);
      }
    }
    std::erase_if(order, [&](std::size_t each) { return nodes_[each].is_wait(); });
    return order;
  }

  void fold_cycle(const std::vector<std::size_t>& cycle) {
    Group group;
    for (const std::size_t index : cycle) {
      group.is_deadlocked = group.is_deadlocked || nodes_[index].is_deadlocked;
      for (const std::size_t next : nodes_[index].next) {
        if (component_[next] != component_[index])
          group.depth = std::max(group.depth, std::min(found_[next].depth + 1, kDeepest));
      }
    }
    const std::vector<std::size_t> waiters = walk(cycle);
    const std::size_t length = *found_[waiters.back()].step + 1;
    const auto key_of = [&](std::size_t index) {
      constexpr std::size_t kMiddle = kLongestCycle / 2 + 1;
      const std::size_t step = *found_[index].step;
      const std::size_t slot = step + 1 == length ? step : std::min(step, kMiddle);
      return fmt::format("{}|{}", slot, nodes_[index].label());
    };
    std::set<std::string> keys;
    for (const std::size_t index : waiters) keys.insert(key_of(index));
    std::string shape = fmt::format("{}|{}", group.depth, group.is_deadlocked);
    for (const std::string& key : keys) shape += "\n" + key;
    group.cycle = cycles_.try_emplace(shape, cycles_.size()).first->second;
    for (const std::size_t index : waiters) {
      found_[index].depth = group.depth;
      join(index, fmt::format("cycle {}|{}", *group.cycle, key_of(index)), group);
    }
    for (const std::size_t index : cycle) {
      if (nodes_[index].is_wait()) find_targets(index);
    }
    for (const std::size_t index : waiters) add_arrows(index);
  }

  WaitPicture::Box box_of(const Group& group) const {
    const Node& first = nodes_[group.nodes.front()];
    std::vector<int> ranks;
    for (const std::size_t index : group.nodes) {
      if (nodes_[index].rank) ranks.push_back(*nodes_[index].rank);
    }
    sort_uniquely(ranks);
    std::string title = first.name;
    std::string of_ranks;
    const std::size_t count = group.nodes.size();
    if (first.kind == Node::Kind::kRank) title = counted(ranks.size(), "rank");
    if (first.kind == Node::Kind::kProcess && count > 1) title = fmt::format("{} processes", count);
    if (first.kind == Node::Kind::kThread && count > 1) title = counted(count, "thread");
    if (first.kind == Node::Kind::kThread && !ranks.empty())
      of_ranks = " of " + ranks_in_words(ranks);
    const std::string who =
        first.kind == Node::Kind::kRank ? ranks_in_words(ranks) : title + of_ranks;
    // A list that is cut in the middle of a number would name another rank.
    return {capitalized(who.size() <= kLongestTitle ? who : title),
            capitalized(who),
            first.activity,
            first.place,
            first.is_blamed,
            group.depth,
            group.cycle};
  }

  std::vector<Node> nodes_;
  std::vector<Found> found_;
  std::vector<std::size_t> component_;
  std::vector<Group> groups_;
  std::unordered_map<std::string, std::size_t> by_key_;
  std::unordered_map<std::string, std::size_t> cycles_;  // by their shape
};

}  // namespace

WaitPicture picture_waits(const Diagnosis& job, const std::vector<RankEntry>& entries) {
  return Folder(Graph(job, entries).take()).picture();
}

}  // namespace mpiwhy
