#include "logs/processes.h"

#include <algorithm>
#include <csignal>
#include <functional>
#include <map>

#include "base/containers.h"
#include "base/rank_set.h"
#include "base/text.h"
#include "logs/regex.h"

namespace mpiwhy::logs {
namespace {

using Role = Author::Role;

constexpr std::size_t kMaxProcesses = 6000;
constexpr std::uint64_t kMaxLinesBetweenHandlers = 2000;
constexpr std::uint64_t kMaxLinesBeforeNotice = 100;
constexpr int kShellSignalBase = 128;

std::string_view short_host(std::string_view host) { return host.substr(0, host.find('.')); }

bool may_be_same_host(std::string_view a, std::string_view b) {
  return a.empty() || b.empty() || short_host(a) == short_host(b);
}

int signal_of(const Report& report) {
  return report.author->role == Role::kAborter && !report.text.empty() ? SIGABRT : report.signal;
}

// A launcher that is written in Python ends with a traceback of its own when a worker fails.
bool is_launchers_traceback(const Report& report) {
  static const Regex launcher(
      R"(torch/(?:distributed/(?:launch|run|elastic/multiprocessing)|multiprocessing/spawn)|accelerate/commands/|(?:deepspeed/launcher|horovod/run(?:ner)?)/)");
  static const Regex of_worker(
      R"(ChildFailedError|CalledProcessError|Horovod detected|mpirun failed|Process\w+Exception)");
  if (!report.author->ends_with_exception) return false;
  if (report.text.find("ChildFailedError") != std::string::npos) return true;
  const auto frames = frames_of(report);
  return !frames.empty() && launcher.is_in(frames.back().file) &&
         (report.text.empty() || of_worker.is_in(report.text));
}

// Python prints an exception in a destructor, and goes on.
bool is_of_destructor(const Report& report) {
  const auto frames = frames_of(report);
  if (!report.author->ends_with_exception || frames.empty()) return false;
  const std::string& outermost = frames.front().function;
  return outermost.ends_with("__del__") || outermost.ends_with("__dealloc__");
}

bool tell_the_same(const Report& a, const Report& b) {
  const auto same_frame = [](const PrintedFrame& x, const PrintedFrame& y) {
    return x.function == y.function && x.offset == y.offset && x.line == y.line;
  };
  const auto same_stack = [&](const PrintedStack& x, const PrintedStack& y) {
    return std::equal(x.frames.begin(), x.frames.end(), y.frames.begin(), y.frames.end(),
                      same_frame);
  };
  return a.author == b.author && a.text == b.text && a.address == b.address &&
         std::equal(a.stacks.begin(), a.stacks.end(), b.stacks.begin(), b.stacks.end(), same_stack);
}

// MPICH prints a failed assertion, then a stack, and then "Internal error" with the rank.
bool are_of_one_assertion(const Report& assertion, const Report& later) {
  return assertion.ending == Ending::kMpiError && assertion.text.starts_with("Assertion failed") &&
         later.first_line > assertion.last_line &&
         later.first_line < assertion.last_line + kMaxLinesBeforeNotice &&
         (later.text.empty() ? !later.has_heading && later.first_line == assertion.last_line + 1
                             : later.text.ends_with("nternal error"));
}

bool has_own_report(const LoggedProcess& process) {
  return any_of(process.reports, [](const Report* each) { return !each->author->is_launcher(); });
}

void absorb(LoggedProcess& process, LoggedProcess&& other) {
  process.reports.insert(process.reports.end(), other.reports.begin(), other.reports.end());
  other.reports.clear();
  std::stable_sort(process.reports.begin(), process.reports.end(), std::less<>());
  if (!process.rank) process.rank = other.rank;
  if (process.pid == 0) process.pid = other.pid;
  if (process.host.empty()) process.host = other.host;
}

// Whether a process that reported this can have ended as the launcher says.
bool may_end_as(const LoggedProcess& process, int signal, const Report& notice) {
  if (notice.ending == Ending::kOomKill) return false;
  if (notice.signal != 0) {
    const auto may_abort = [](const Report* each) {
      return each->author->after_signal == Author::AfterSignal::kExitsOrAborts;
    };
    if (notice.signal == SIGABRT && any_of(process.reports, may_abort)) return true;
    // A handler may end with abort(), and a report that is cut off names no signal.
    const Report& last = *process.reports.back();
    if (last.author->guesses_signal && last.tid == notice.pid) return true;
    return signal == notice.signal || last.signal == notice.signal ||
           (signal == 0 && last.text.empty() && last.call.empty() && !last.author->is_launcher() &&
            !last.author->ends_with_exception && !is_sent_signal(notice.signal));
  }
  const auto exits = [](const Report* each) {
    return each->author->after_signal != Author::AfterSignal::kDies;
  };
  return signal == 0 || notice.exit_code == kShellSignalBase + signal ||
         (!is_sent_signal(signal) && any_of(process.reports, exits));
}

// A notice is a launcher's report of how a process ended.
class Matching {
 public:
  LoggedProcesses match(const std::vector<Report>& reports) {
    std::vector<const Report*> anonymous;
    std::vector<const Report*> notices;
    for (const Report& report : reports) {
      if (!shows_failure(report)) continue;
      if (report.author->is_launcher()) {
        notices.push_back(&report);
      } else if (report.rank || report.pid != 0) {
        add_named(report, report.rank);
      } else {
        anonymous.push_back(&report);
      }
    }
    // Where srun has started torchrun, its tasks are those launchers and not the ranks.
    if (any_of(notices,
               [](const Report* each) { return each->author->heading_names_first_failure; })) {
      std::erase_if(notices,
                    [](const Report* each) { return !each->ranks.empty() && each->exit_code; });
    }
    add_anonymous(anonymous);
    // If there is no room for all, the processes that were only killed are left out.
    std::stable_partition(notices.begin(), notices.end(),
                          [](const Report* each) { return !is_sent_signal(each->signal); });
    for (const Report* notice : notices) add_notice(*notice);
    eliminate(true);
    eliminate(false);
    for (const Report* notice : notices) add_nameless_notice(*notice);
    std::erase_if(result_.processes, [](const auto& each) { return each.reports.empty(); });
    return std::move(result_);
  }

 private:
  void add_named(const Report& report, std::optional<int> rank) {
    auto& all = result_.processes;
    std::optional<std::size_t> found;
    const auto [first, last] = by_pid_.equal_range(report.pid);
    for (auto each = first; each != last && !found; ++each) {
      const LoggedProcess& known = all[each->second];
      if (may_be_same_host(known.host, report.host) && (!known.rank || !rank || known.rank == rank))
        found = each->second;
    }
    // The launcher knows the pid of a wrapper script, and the handler that of the program.
    if (const auto known = rank ? by_rank_.find(*rank) : by_rank_.end();
        !found && known != by_rank_.end() &&
        (report.pid == 0 || all[known->second].pid == 0 || report.author->is_launcher()))
      found = known->second;
    if (!found && all.size() >= kMaxProcesses) {
      ++result_.left_out;
      return;
    }
    const std::size_t index = found.value_or(all.size());
    if (!found) all.emplace_back();
    if (report.pid != 0 && all[index].pid == 0) by_pid_.emplace(report.pid, index);
    if (rank) by_rank_[*rank] = index;
    // Of an author's repeated reports, the first and the last are enough.
    auto& earlier = all[index].reports;
    const auto is_alike = [&](const Report* each) { return each->author == report.author; };
    if (std::count_if(earlier.begin(), earlier.end(), is_alike) > 1)
      earlier.erase(std::next(std::find_if(earlier.rbegin(), earlier.rend(), is_alike)).base());
    absorb(all[index], {{&report}, rank, report.pid, report.host});
  }

  // Gives the reports without a rank or a pid to their processes. Handlers run one after the
  // other, and an aborting library's message comes just before them.
  void add_anonymous(std::vector<const Report*> reports) {
    const auto order = [](const Report* each) {
      if (each->author->role == Role::kAborter || each->author->role == Role::kKernel) return 2;
      return each->author->role == Role::kSignalHandler && each->author->prints_python ? 1 : 0;
    };
    std::stable_sort(reports.begin(), reports.end(),
                     [&](const Report* a, const Report* b) { return order(a) < order(b); });
    for (const Report* report : reports) {
      if (LoggedProcess* owner = owner_of(*report)) {
        absorb(*owner, {{report}});
      } else if (result_.processes.size() < kMaxProcesses) {
        result_.processes.push_back({{report}});
      } else {
        ++result_.left_out;
      }
    }
  }

  LoggedProcess* owner_of(const Report& report) {
    const int signal = signal_of(report);
    LoggedProcess* before = nullptr;
    for (LoggedProcess& process : result_.processes) {
      const Report& other = *process.reports.back();
      if (report.author->role == Role::kKernel) {
        if (process.pid == report.tid || other.tid == report.tid) return &process;
        continue;
      }
      // Cray's MPICH prints an error twice, the second time without the rank.
      if (report.ending == Ending::kMpiError && other.author == report.author && process.rank &&
          !report.text.empty() && other.text.ends_with(report.text))
        return &process;
      if ((are_of_one_assertion(report, other) && process.reports.size() == 1) ||
          are_of_one_assertion(*process.reports.front(), report))
        return &process;
      // The log may end after the first line of a handler.
      const bool is_cut_off = process.signal() == 0 && other.has_heading && other.text.empty() &&
                              other.author->role == Role::kSignalHandler &&
                              other.first_line == report.last_line + 1;
      if (signal == 0 || other.file != report.file || process.last_by(report.author) != nullptr ||
          (process.signal() != signal && !is_cut_off))
        continue;
      if (other.first_line >= report.first_line) {
        if (other.first_line < report.last_line + kMaxLinesBetweenHandlers) return &process;
      } else if (report.author->role != Role::kAborter &&
                 report.first_line < other.last_line + kMaxLinesBeforeNotice) {
        before = &process;
      }
    }
    return before;
  }

  void add_notice(const Report& report) {
    if (report.ranks.empty()) {
      if (report.rank || report.pid != 0) add_named(report, report.rank);
      return;
    }
    for (const std::string_view run : split(report.ranks, ",")) {
      const auto first = parse_int(run.substr(0, run.find('-')));
      const auto last = parse_int(run.substr(run.find('-') + 1));
      if (!first || !last || *last >= kLargestJob) continue;
      int rank = *first;
      for (; rank <= *last && ranks_expanded_ < 4 * kMaxProcesses; ++rank, ++ranks_expanded_)
        add_named(report, rank);
      result_.left_out += std::max(*last + 1 - rank, 0);
    }
  }

  // Pairs the ranks (or pids) that only a notice names with the reports that name none.
  void eliminate(bool with_rank) {
    auto& all = result_.processes;
    std::map<std::tuple<int, bool, std::string_view>, std::vector<LoggedProcess*>> by_end;
    std::vector<std::pair<LoggedProcess*, int>> unclaimed;
    for (LoggedProcess& process : all) {
      if (process.reports.empty()) continue;
      const Report& notice = *process.reports.front();
      const bool is_seen_by_shell =
          notice.author->prefix == Author::Prefix::kRankAndPid && !is_sent_signal(notice.signal);
      if (!has_own_report(process) && process.rank.has_value() == with_rank) {
        by_end[{notice.signal, notice.ending != Ending::kOomKill, short_host(notice.host)}]
            .push_back(&process);
      } else if (with_rank ? (has_own_report(process) || is_seen_by_shell) && !process.rank
                           : process.pid == 0) {
        unclaimed.emplace_back(&process, process.signal());
      }
    }
    std::map<int, std::size_t> hosts_with_signal;
    for (const auto& [end, named] : by_end) ++hosts_with_signal[std::get<0>(end)];
    for (const auto& [end, named] : by_end) {
      const Report& notice = *named.front()->reports.front();
      std::vector<LoggedProcess*> candidates;
      for (const auto& [process, signal] : unclaimed) {
        if (!process->reports.empty() && may_be_same_host(process->host, notice.host) &&
            may_end_as(*process, signal, notice))
          candidates.push_back(process);
      }
      keep_plausible(candidates, notice);
      if (candidates.empty()) continue;
      const bool has_rivals =
          hosts_with_signal[notice.signal] > 1 && candidates.front()->host.empty();
      // Where reports are alike and have no pid, it makes no difference who gets which.
      const bool are_alike = all_of(candidates, [&](auto* each) {
        return each->pid == 0 && !each->rank &&
               tell_the_same(*each->reports.front(), *candidates.front()->reports.front());
      });
      const bool is_clear =
          candidates.size() >= named.size() && (candidates.size() == 1 ? !has_rivals : are_alike);
      for (std::size_t i = 0; i < named.size(); ++i) {
        if (is_clear) absorb(*named[i], std::move(*candidates[i]));
        named[i]->is_listed_twice = !is_clear;
      }
    }
  }

  // An exception some time before was probably caught, and a stack without a signal may be
  // anything; neither counts if there are better candidates.
  static void keep_plausible(std::vector<LoggedProcess*>& candidates, const Report& notice) {
    const auto is_doubtful = [&](const LoggedProcess* each) {
      const Report& last = *each->reports.back();
      if (notice.signal != 0) return each->signal() == 0;
      return last.author->ends_with_exception && last.file == notice.file &&
             last.last_line + kMaxLinesBeforeNotice < notice.first_line;
    };
    if (!all_of(candidates, is_doubtful)) std::erase_if(candidates, is_doubtful);
  }

  // A notice that names no process adds a process only if no other explains the notice.
  void add_nameless_notice(const Report& report) {
    if (report.rank || report.pid != 0 || !report.ranks.empty()) return;
    auto& all = result_.processes;
    LoggedProcess* same = find_first(all, [&](const LoggedProcess& each) {
      return !each.reports.empty() && may_end_as(each, each.signal(), report);
    });
    if (same != nullptr) {
      if (same->last_by(report.author) == nullptr) absorb(*same, {{&report}});
      return;
    }
    const bool adds_nothing = report.author->repeats_other_reports ||
                              (report.signal == 0 && report.ending == Ending::kUnknown);
    if ((adds_nothing && !all.empty()) || all.size() >= kMaxProcesses) return;
    all.push_back({{&report}, std::nullopt, 0, report.host});
  }

  LoggedProcesses result_;
  std::multimap<int, std::size_t> by_pid_;
  std::map<int, std::size_t> by_rank_;
  std::size_t ranks_expanded_ = 0;
};

}  // namespace

bool shows_failure(const Report& report) {
  if (report.ending == Ending::kNone || is_launchers_traceback(report) || is_of_destructor(report))
    return false;
  if (report.signal != 0 || !report.text.empty() || report.ending == Ending::kOomKill) return true;
  if (report.author->heading_is_harmless)
    return report.exit_code ||
           (report.has_heading && (!report.stacks.empty() || report.stack_was_dropped));
  if (report.source_line != 0) return false;  // A place without an error is a warning's.
  std::size_t frames = 0;
  for (const PrintedStack& stack : report.stacks) frames += stack.frames.size();
  return report.has_heading || report.address || report.exit_code || report.pid != 0 || frames > 1;
}

int LoggedProcess::signal() const {
  // A crash counts before a signal that was sent, and then the process's own word before a
  // launcher's, and that before a guess.
  int best = 0;
  std::tuple<bool, bool, bool> least_doubt;
  for (const Report* report : reports) {
    const int signal = signal_of(*report);
    if (signal == 0) continue;
    const std::tuple doubt(is_sent_signal(signal), report->author->guesses_signal,
                           report->author->is_launcher());
    if (best != 0 && doubt >= least_doubt) continue;
    best = signal;
    least_doubt = doubt;
  }
  return best;
}

const Report* LoggedProcess::last_by(const Author* author) const {
  const auto found = std::find_if(reports.rbegin(), reports.rend(),
                                  [&](const Report* each) { return each->author == author; });
  return found != reports.rend() ? *found : nullptr;
}

LoggedProcesses match_processes(const std::vector<Report>& reports) {
  return Matching().match(reports);
}

}  // namespace mpiwhy::logs
