#include "cli/navigation.h"

#include "base/containers.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/debuggee.h"
#include "diagnose/diagnose.h"
#include "job/remote/scheduler.h"
#include "report/views/stacks.h"
#include "target/procfs.h"
#include "wording/activity.h"

namespace mpiwhy {
namespace {

// It ends the command with this message, and is no mistake of usage.
class CannotMove : public Error {
 public:
  using Error::Error;
};

CollectOptions for_quick_reading(CollectOptions options) {
  options.samples = 1;
  options.inspect.values_only = true;
  return options;
}

// The user's own code, where there are source lines; otherwise the caller of MPI or of libc.
const Frame* own_frame_of(const Snapshot& process, const Thread& thread) {
  const Frame* place =
      &thread == process.crashed_thread() ? process.responsible_frame() : process.place_of(thread);
  if (place == nullptr) return thread.frames.empty() ? nullptr : &thread.frames.front();
  const FrameValues* users =
      process.values ? find_first(process.values->frames,
                                  [&](const FrameValues& each) { return each.tid == thread.tid; })
                     : nullptr;
  const Frame* with_lines = find_first(thread.frames, [&](const Frame& each) {
    return users != nullptr && each.depth >= place->depth && each.file == users->file &&
           each.line == users->line;
  });
  if (with_lines != nullptr) return with_lines;
  const Frame* caller = process.library_call(thread, *place).caller;
  return caller != nullptr ? caller : place;
}

// Debuggers number frames in their own ways. So this is "TID PC EARLIER INLINED": the real frame
// at that pc, after so many others at it, and then so many inlined calls inwards.
std::string frame_message(const Snapshot& process, const Thread& thread, const Frame& wanted) {
  const Frame* real = &wanted;
  std::size_t inlined = 0;
  for (; real != &thread.frames.back() && (real->is_python || real->inlined); ++real)
    inlined += real->is_python || wanted.is_python ? 0 : 1;
  const auto earlier = std::count_if(thread.frames.begin(), real, [&](const Frame& each) {
    return !each.inlined && !each.is_python && each.pc == real->pc && each.module == real->module;
  });
  return fmt::format("{} {} {} {}", thread.tid, process.address_of(*real).value(), earlier,
                     inlined);
}

class Navigation {
 public:
  Navigation(Channel& channel, const Request& request) : request_(request), debuggee_(channel) {
    Job own = debuggee_.read(for_quick_reading(request.collect), Extent::kProcess);
    if (own.processes.empty())
      throw CannotMove("{} {}", own.unread.at(0).source, own.unread.at(0).reason);
    current_ = std::move(own.processes.front());
  }

  const Snapshot& current() const { return current_; }

  std::string to_rank(int rank, std::optional<int> tid = {}) {
    if (!current_.rank) throw CannotMove("this process is no rank of an MPI job");
    if (rank == current_.rank) return select_own_frame(tid);
    if (current_.size && (rank < 0 || rank >= *current_.size))
      throw CannotMove("the job has no rank {}: its ranks are 0 to {}", rank, *current_.size - 1);
    if (rank < 0 || rank >= kLargestJob) throw CannotMove("the job has no rank {}", rank);
    CollectOptions options = for_quick_reading(request_.collect);
    options.ranks = RankSet::of({rank});
    const auto is_it = [&](const Snapshot& each) {
      return each.rank == rank && (!debuggee_.core || each.job == current_.job);
    };
    Job job = debuggee_.read(options, Extent::kNode);
    if (const Snapshot* process = find_first(job.processes, is_it)) return move_to(*process, tid);
    if (debuggee_.core)
      throw CannotMove("no core of rank {} lies beside {}", rank, *debuggee_.core);
    job = debuggee_.read(options, Extent::kJob, request_.remote);
    if (const Snapshot* process = find_first(job.processes, is_it))
      return how_to_open_elsewhere(*process);
    throw CannotMove("rank {} {}", rank,
                     job.absent.empty() ? "was not found" : job.absent.front().detail);
  }

  std::string to_blamed_frame() {
    const Diagnosis job = diagnose(debuggee_.read(
        request_.collect, request_.only ? Extent::kProcess : Extent::kJob, request_.remote));
    const Finding* lead = job.lead();
    if (lead == nullptr && job.deaths.empty()) return "Nothing is blamed.\n" + select_own_frame({});
    if (lead != nullptr && (lead->processes.empty() || !lead->blames_processes))
      throw CannotMove("the blame is on {}, of which there is no process or core",
                       ranks_in_words(job.ranks_to_blame(*lead)));
    const std::vector<std::size_t>& blamed =
        lead != nullptr ? lead->processes : job.deaths.front().processes;
    const auto tid = lead != nullptr ? lead->shown_thread : std::nullopt;
    const auto is_current = [&](std::size_t index) {
      return job.processes[index].pid == current_.pid && job.processes[index].rank == current_.rank;
    };
    const Snapshot& first = job.processes.at(blamed.front());
    if (is_current(blamed.front())) return select_own_frame(tid);
    // The ranks of one death have died in the same way.
    if (lead == nullptr && any_of(blamed, is_current)) return select_own_frame({});
    return first.rank ? to_rank(*first.rank, tid) : move_to(first, tid);
  }

 private:
  std::string ask(std::string_view verb, const std::string& payload) const {
    debuggee_.channel.send(verb, payload);
    const auto answer = debuggee_.channel.receive();
    if (!answer || answer->verb != "done")
      throw CannotMove("{}", answer ? trim(answer->payload) : "the debugger stopped answering");
    return answer->payload;
  }

  std::string move_to(const Snapshot& process, std::optional<int> tid) const {
    if (process.run_state == RunState::kTraced)
      throw CannotMove("{} is held by another debugger, pid {}", process_name(process),
                       procfs::status_of(process.pid).tracer);
    const std::string program =
        program_of(process) != program_of(current_) ? program_of(process) : "";
    const std::string left =
        process.from_core
            ? ask("load", process.source + '\0' + program)
            : ask("attach", fmt::format("{} {}", process.pid,
                                        process.run_state == RunState::kStopped ? 1 : 0) +
                                '\0' + program);
    std::string text = select_own_frame(tid);
    if (!current_.rank) return text;
    if (!current_.from_core)
      text += fmt::format("Rank {} {}. ", *current_.rank,
                          left == "held"      ? "stays stopped, as you had stopped it"
                          : left == "stopped" ? "is let go, and is stopped as it was before"
                                              : "is let go");
    return text + fmt::format("To go back: mpiwhy rank {}\n", *current_.rank);
  }

  static std::string program_of(const Snapshot& process) {
    const Module* program =
        find_first(process.modules, [](const Module& each) { return each.is_program; });
    return program != nullptr ? program->path : "";
  }

  // The rank has run on until the debugger stopped it, so it is read again.
  std::string select_own_frame(std::optional<int> tid) const {
    const Job job = Debuggee(debuggee_.channel).read(request_.collect, Extent::kProcess);
    if (job.processes.empty())
      throw CannotMove("{} {}", job.unread.at(0).source, job.unread.at(0).reason);
    const Snapshot& process = job.processes.front();
    const Thread* thread =
        find_first(process.threads, [&](const Thread& each) { return each.tid == tid; });
    if (thread == nullptr && process.has_died()) thread = process.ending_thread();
    if (thread == nullptr) thread = process.leading_thread();
    const Frame* frame = thread != nullptr ? own_frame_of(process, *thread) : nullptr;
    const std::string start = capitalized(process_name(process)) + " is the target";
    if (frame == nullptr) return start + ", but its stack cannot be read.\n";
    ask("select", frame_message(process, *thread, *frame));
    std::string text =
        printable(fmt::format("{}: {}, in {}.", start, thread_title(*thread), describe(*frame))) +
        "\n";
    const auto is_there = [&](const FrameValues& each) {
      return each.file == frame->file && each.line == frame->line && !each.source.empty();
    };
    if (const FrameValues* quoted =
            process.values ? find_first(process.values->frames, is_there) : nullptr)
      text += printable(fmt::format("  {}: {}", quoted->line, quoted->source)) + "\n";
    return text;
  }

  std::string how_to_open_elsewhere(const Snapshot& process) const {
    const std::string host = process.host.value_or("NODE");
    const std::string command =
        fmt::format("{} {} -p {} {} 'mpiwhy rank {}'", shell_word(installed_path("bin/mpiwhy")),
                    debuggee_.debugger_name, process.pid,
                    debuggee_.debugger_name == "gdb" ? "-ex" : "-o", *process.rank);
    const auto by_scheduler = terminal_on_node(process.launcher.value_or(""),
                                               process.job.substr(0, process.job.find('.')), host);
    return printable(
               fmt::format("Rank {} is on {}, which this debugger cannot reach. To open it there:",
                           *process.rank, host)) +
           "\n  " +
           printable(by_scheduler ? *by_scheduler + " " + command
                                  : fmt::format("ssh -t {} \"{}\"", shell_word(host), command)) +
           "\n";
  }

  const Request& request_;
  Debuggee debuggee_;
  Snapshot current_;
};

template <typename Move>
Reply reply_of_move(Move move) {
  try {
    return {kNoCause, move(), ""};
  } catch (const CannotMove& error) {
    return {kFailed, "", printable(fmt::format("mpiwhy: {}", error.what())) + "\n"};
  }
}

}  // namespace

Reply go_to_rank(Channel& debugger, const Request& request) {
  const auto rank =
      request.operands.size() == 1 ? parse_int(request.operands.front()) : std::nullopt;
  if (!rank) throw Error("write the rank's number after it: mpiwhy rank 2");
  return reply_of_move([&] { return Navigation(debugger, request).to_rank(*rank); });
}

Reply go_to_blamed_frame(Channel& debugger, const Request& request) {
  if (!request.operands.empty())
    throw Error("'frame' takes no number: it selects the frame that is blamed");
  return reply_of_move([&] { return Navigation(debugger, request).to_blamed_frame(); });
}

Reply list_ranks(Channel& debugger) {
  constexpr int kMaxRanksCompleted = 1 << 16;
  try {
    const int size = Navigation(debugger, {}).current().size.value_or(0);
    std::string numbers;
    for (int rank = 0; rank < std::min(size, kMaxRanksCompleted); ++rank)
      numbers += fmt::format("{} ", rank);
    return {kNoCause, numbers, ""};
  } catch (const Error&) {
    return {};  // There is nothing to complete.
  }
}

}  // namespace mpiwhy
