#include "store/migration.h"

#include "base/containers.h"
#include "known/names.h"

namespace mpiwhy {
namespace {

// Only a request gives a transfer's size, or the peers inside a collective.
bool had_numbered_receive(const Operation& call) {
  const auto is_listed_receive = [](const Transfer& each) {
    return each.kind == Transfer::Kind::kReceive && each.bytes;
  };
  const auto& transfers = call.outstanding;
  if (call.is_collective()) return call.only_receives && !call.internal_peers.empty();
  if (call.kind != CallKind::kWaitAny) return any_of(transfers, is_listed_receive);
  return !call.waits_for_more && !transfers.empty() && all_of(transfers, is_listed_receive);
}

// The first release kept no witnesses. But its samples compared two of them: the recorder's count
// of calls, and the sequence numbers of a call's receives.
void infer_witnesses(Snapshot& process) {
  if (process.samples == 1 || process.observation || !process.mpi) return;
  for (Thread& thread : process.threads) {
    if (!thread.is_in_blocking_call() || thread.progress.witness != Witness::kNone) continue;
    thread.progress.made_call = thread.moved;
    if (thread.moved) continue;
    if (had_numbered_receive(*thread.mpi)) thread.progress.witness = Witness::kSequenceNumber;
    if (process.mpi->is_recorded) thread.progress.witness = Witness::kRecorder;
  }
}

// The first release kept these facts only as words.
void infer_typed_facts(Snapshot& process) {
  if (process.crash &&
      process.crash->address_is.value_or("").starts_with("in memory that allows no access"))
    process.crash->address_allows_no_access = true;
  const LogClue* cancelled = process.log ? process.log->clue(LogClue::Kind::kCancelled) : nullptr;
  if (cancelled != nullptr && process.log->clue(LogClue::Kind::kTimeLimit) == nullptr &&
      (has_words(cancelled->line, "TIME LIMIT") || has_words(cancelled->line, "walltime")))
    process.log->clues.push_back({LogClue::Kind::kTimeLimit, cancelled->line});
}

}  // namespace

void migrate(Snapshot& process) {
  infer_witnesses(process);
  infer_typed_facts(process);
}

}  // namespace mpiwhy
