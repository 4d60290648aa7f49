#include "wording/activity.h"

#include "base/rank_set.h"
#include "base/text.h"
#include "wording/operations.h"
#include "wording/places.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxTransfersNamed = 3;
// Each member describes its communicator, so listing a large one would take quadratic time.
constexpr std::size_t kMaxMembersListed = 256;

std::string_view noun_of(Transfer::Kind kind) {
  return kind == Transfer::Kind::kReceive ? "a receive"
         : kind == Transfer::Kind::kSend  ? "a send"
                                          : "an unexpected message";
}

// What the children that were read whole are doing.
std::string workers_phrase(const Wait& wait) {
  std::string text;
  for (const ChildProcess& each : wait.children) {
    if (!each.activity) continue;
    text += fmt::format("; its {} {} {}{}",
                        wait.kind == Wait::Kind::kDataLoader ? "DataLoader worker" : "child",
                        each.pid, each.is_stopped ? "is stopped, and " : "", *each.activity);
  }
  return text;
}

std::string awaited_phrase(const Operation& call) {
  std::vector<std::string> parts;
  parts.reserve(call.transfers.size() + 1);
  for (const Transfer& each : call.transfers) {
    parts.push_back(fmt::format("{} ({})", noun_of(each.kind), envelope_phrase(each)));
  }
  if (call.waits_for_more) parts.emplace_back("requests whose peers are unknown");
  return parts.empty() ? "" : " for " + list_in_words(parts, kMaxTransfersNamed);
}

}  // namespace

std::string envelope_phrase(const Transfer& transfer) {
  const std::string peer = !transfer.peer             ? "an unknown rank"
                           : transfer.peer == kAny    ? "any rank"
                           : transfer.peer == kNobody ? "MPI_PROC_NULL"
                                                      : fmt::format("rank {}", *transfer.peer);
  const std::string tag = !transfer.tag          ? "tag unknown"
                          : transfer.tag == kAny ? "any tag"
                                                 : fmt::format("tag {}", *transfer.tag);
  return fmt::format("{} {}, {}", transfer.kind == Transfer::Kind::kSend ? "to" : "from", peer,
                     tag);
}

std::string describe(const CommunicatorPointer& communicator) {
  if (!communicator) return "an unknown communicator";
  if (communicator->members.empty()) return communicator->label();
  if (const std::size_t size = communicator->members.size() + communicator->remote.size();
      size > kMaxMembersListed) {
    return fmt::format("{} ({} ranks, with rank {} first)", communicator->label(), size,
                       communicator->members.front());
  }
  return fmt::format(
      "{} ({}{})", communicator->label(), ranks_in_words(communicator->members),
      communicator->remote.empty() ? "" : ", facing " + ranks_in_words(communicator->remote));
}

std::string describe(const Transfer& transfer) {
  return fmt::format(
      "{} {}, on {}{}", noun_of(transfer.kind), envelope_phrase(transfer),
      transfer.communicator ? transfer.communicator->label() : describe(transfer.communicator),
      transfer.bytes ? fmt::format(" ({})", size_in_words(*transfer.bytes)) : "");
}

std::string describe(const Operation& call) {
  if (!call.is_mpi()) return describe_group_operation(call);
  if (call.kind == CallKind::kInit || call.kind == CallKind::kFinalize) return call.name;
  if (call.kind == CallKind::kWaitAll || call.kind == CallKind::kWaitAny)
    return call.name + awaited_phrase(call);
  if (call.joins_two_groups() && !call.transfers.empty()) {
    const Transfer& first = call.transfers.front();
    const std::string tag = first.tag ? fmt::format(" and tag {}", *first.tag) : "";
    return fmt::format("{} {} {}{}, on {}", call.name,
                       call.transfers.size() > 1 ? "as a leader, with the remote leader rank"
                                                 : "under its leader, rank",
                       first.peer.value_or(kAny), tag, describe(call.communicator));
  }
  std::vector<std::string> parts;
  parts.reserve(call.transfers.size());
  for (const Transfer& each : call.transfers) parts.push_back(envelope_phrase(each));
  if (call.has_root)
    parts.push_back(call.root ? fmt::format("with root {}", *call.root) : "with an unknown root");
  if (call.count)
    parts.push_back(fmt::format("{}count {}",
                                parts.empty()               ? "with "
                                : call.transfers.size() > 1 ? "receive "
                                                            : "",
                                *call.count));
  if (call.string_tag) parts.push_back(fmt::format("with the string tag \"{}\"", *call.string_tag));
  if (call.communicator || call.kind != CallKind::kOther)
    parts.push_back("on " + describe(call.communicator));
  if (call.round) parts.push_back(fmt::format("as collective {} there", *call.round));
  const std::string name = call.awaited_collective
                               ? fmt::format("{} for {}", call.name, *call.awaited_collective)
                               : call.name;
  return parts.empty() ? name : name + " " + join(parts, ", ");
}

std::string activity(const Snapshot& process, const Thread& thread) {
  const Frame* place = process.place_of(thread);
  if (place == nullptr && !thread.mpi && process.exit && !thread.frames.empty())
    return "has returned from main()";
  if (place == nullptr && !thread.mpi)
    return "cannot be read: " + thread.cut_because.value_or("it has no stack");
  std::string where =
      place != nullptr ? describe_place(process, thread, *place) : "an unknown place";
  if (const Frame* python = own_python_frame(thread.frames);
      python != nullptr &&
      (place == nullptr ||
       (!place->is_python && process.library_call(thread, *place).caller != python)))
    where += ", from " + describe(*python);
  const Module* module = place != nullptr ? process.module_of(*place) : nullptr;
  if (thread.mpi && module != nullptr && module->is_python) where = "the Python interpreter";
  const auto& wait = thread.wait;
  if (wait && wait->kind == Wait::Kind::kOpenMp && thread.role != Thread::Role::kProgram)
    return "is an idle OpenMP worker";
  if (wait && wait->kind == Wait::Kind::kOpenMp && wait->caller_depth > thread.frames.back().depth)
    return "waits for " + describe(*wait);
  if (const Operation* awaited = thread.mpi ? nullptr : process.awaited_operation(thread)) {
    const bool is_on_gpu = wait && wait->kind == Wait::Kind::kCuda;
    return fmt::format("waits {} {}, in {}", is_on_gpu ? "for its GPU to finish" : "in",
                       describe(*awaited), where);
  }
  const bool on_lock = wait && wait->kind != Wait::Kind::kSystemCall;
  if (thread.mpi) {
    return fmt::format("is in {}, called by {}{}", describe(*thread.mpi), where,
                       (on_lock && (wait->owner || wait->is_for_gpu())) ||
                               thread.waits_for_file() || thread.file_wait() != nullptr
                           ? ", and there waits for " + describe(*wait)
                           : "");
  }
  if (!wait && process.crash && process.crash->tid == thread.tid)
    return fmt::format("crashed with {} in {}", signal_name(process.crash->signal), where);
  if (!wait) return (process.was_read() ? "computes in " : "is in ") + where;
  if (on_lock)
    return fmt::format("waits for {}, in {}{}", describe(*wait), where, workers_phrase(*wait));
  if (thread.sleeps() && wait->on_file)
    return fmt::format("sleeps in {}, between its tries on {}{}", where,
                       wait->file.value_or("a file"), describe(*wait->on_file));
  if (thread.sleeps()) return "sleeps in " + where;
  return fmt::format("is in {}, under {}{}", describe(*wait), where, workers_phrase(*wait));
}

std::string_view run_state_phrase(RunState state) {
  switch (state) {
    case RunState::kStopped: return "is stopped by a signal";
    case RunState::kHeld: return "is held by this debugger";
    case RunState::kTraced: return "is traced by a debugger";
    case RunState::kUninterruptible: return "is in uninterruptible sleep";
    case RunState::kFree: break;
  }
  return "";
}

std::string process_name(const Snapshot& process) {
  if (!process.rank && process.pid == 0) return "a process";
  return process.rank ? fmt::format("rank {}", *process.rank)
                      : fmt::format("process {}", process.pid);
}

}  // namespace mpiwhy
