#include "job/run/answers.h"

#include "store/snapshot_file.h"

namespace mpiwhy {
namespace {

// Whatever --ranks says, a rank that has died is reported.
CollectOptions with_the_dead(CollectOptions options, const std::vector<Job>& parts,
                             const Job* earlier) {
  if (!options.ranks) return options;
  std::string ranks = options.ranks->text();
  const auto add = [&](const Job& part) {
    for (const Snapshot& process : part.processes) {
      if (process.rank && process.has_died()) ranks += fmt::format(",{}", *process.rank);
    }
  };
  std::for_each(parts.begin(), parts.end(), add);
  if (earlier != nullptr) add(*earlier);
  options.ranks = RankSet::parse(ranks);
  return options;
}

const Job* if_same_job(const Job* earlier, const std::vector<Job>& parts) {
  if (earlier == nullptr) return nullptr;
  JobMembers members;
  for (const Job& part : parts) members.add(part);
  return members.has_any_of(*earlier) ? earlier : nullptr;
}

}  // namespace

void JobMembers::add(const Job& job) {
  for (const Snapshot& process : job.processes) {
    processes_.emplace(process.host.value_or(""), process.pid);
    if (!process.job.empty()) names_.insert(process.job);
  }
}

bool JobMembers::has(const Snapshot& process) const {
  return names_.contains(process.job) ||
         processes_.contains({process.host.value_or(""), process.pid});
}

bool JobMembers::has_any_of(const Job& job) const {
  return any_process(job, [&](const Snapshot& each) { return has(each); });
}

Job gather_answers(const MeetingPlace& place, const Gathering& gathering) {
  std::vector<Job> parts;
  std::vector<Unread> lost;
  for (const std::string& node : gathering.nodes) {
    try {
      parts.push_back(decode_job(place.answer(gathering.round, node), "the answer of " + node));
    } catch (const Error& error) {
      lost.push_back({"the answer of " + node, error.what()});
    }
  }
  const Job* earlier = if_same_job(gathering.earlier, parts);
  Collector collector(with_the_dead(gathering.options, parts, earlier));
  for (Unread& each : lost) collector.note_unread(std::move(each));
  // Of two readings of a process, the one that saw it die comes first.
  const auto add_dead_of = [&](const Job& part) {
    Job dead;
    std::copy_if(part.processes.begin(), part.processes.end(), std::back_inserter(dead.processes),
                 [](const Snapshot& each) { return each.exit && each.has_died(); });
    collector.add_read(std::move(dead));
  };
  // Nothing has held the launcher back after an OOM kill, so what is missing then is no news.
  bool has_oom_victim = false;
  for (const Job& part : parts) {
    add_dead_of(part);
    has_oom_victim = has_oom_victim || any_process(part, [](const Snapshot& each) {
                       return each.exit && each.exit->kind == Exit::Kind::kOomKill;
                     });
  }
  for (Job& part : parts) collector.add_read(std::move(part));
  if (earlier != nullptr) add_dead_of(*earlier);
  if (gathering.round != 0 && !has_oom_victim) collector.account_for_the_rest(gathering.is_whole);
  return collector.finish();
}

}  // namespace mpiwhy
