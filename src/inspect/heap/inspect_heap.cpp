#include "inspect/heap/inspect_heap.h"

#include <cerrno>
#include <csignal>

#include "base/containers.h"
#include "inspect/heap/data_look.h"
#include "inspect/heap/heap_use.h"
#include "inspect/heap/misuse_records.h"
#include "inspect/heap/misuse_traces.h"
#include "inspect/heap/misused_buffers.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMaxHandAlignment = 128;

bool has_run_out(const Snapshot& process) {
  const auto& error = process.mpi_error;
  const bool has_many =
      error && error->communicators.value_or(0) + error->requests.value_or(0) >= 1000;
  const auto is_near = [&](const Limit& each) {
    return each.is_near() && (each.kind != Limit::Kind::kNode || process.has_died());
  };
  return has_many || any_of(process.surroundings.limits, is_near) ||
         (process.has_died() && process.surroundings.error_number == ENOMEM) ||
         (process.exception && process.exception->type == "std::bad_alloc");
}

}  // namespace

HeapInspection::HeapInspection(Code& code, Ownership& ownership, const FamilyIndex& family,
                               const Symbolizer& symbolizer,
                               const std::vector<UnwoundStack>& stacks, Snapshot& snapshot)
    : family_(family), snapshot_(snapshot), finder_(code, ownership, symbolizer, stacks, nullptr) {
  auto found = FollowedHeap::find(code, symbolizer);
  if (found && !*found) snapshot.unread.push_back({"the records of --heap", found->reason()});
  if (!found || !*found) return;
  finder_.followed = &followed_.emplace(std::move(**found));
  const heap::HeapRecords& records = followed_->records();
  const bool is_guarded = records.mode == static_cast<heap::Word>(heap::Mode::kGuard);
  snapshot.heap.emplace({is_guarded ? HeapUse::Mode::kGuard : HeapUse::Mode::kRedZones,
                         records.guarded_blocks, records.unguarded_blocks, records.watched_size});
  snapshot.heap->lacks_watchpoints = !code.architecture().watches_after_write;
  if (const LoadedModule* module =
          code.process().module_at(Address(records.unfollowed_allocator))) {
    snapshot.unread.push_back(
        {module->path, "has an allocator linked into it, whose blocks --heap cannot follow"});
  }
}

bool HeapInspection::has_stopped_process() const {
  return followed_ && followed_->records().misuse.kind != heap::Misuse::kNone && snapshot_.crash &&
         snapshot_.crash->raised_by_itself;
}

void HeapInspection::correct_watched_frame(const Fault& fault) {
  if (!has_stopped_process() || followed_->records().misuse.kind != heap::Misuse::kWatched) return;
  const auto& frames = finder_.stacks[fault.thread].frames;
  const auto writer = std::find_if(frames.begin() + static_cast<std::ptrdiff_t>(fault.depth) + 1,
                                   frames.end(), std::mem_fn(&UnwoundFrame::interrupted));
  if (writer == frames.end()) return;
  const std::size_t depth = writer - frames.begin();
  const std::vector<Frame> right =
      finder_.symbolizer.frames_at(writer->pc(), writer->pc() - 1, depth);
  std::vector<Frame>& shown = snapshot_.threads[fault.thread].frames.edit();
  const auto is_writer = [&](const Frame& each) { return each.depth == depth && !each.is_python; };
  const auto first = std::find_if(shown.begin(), shown.end(), is_writer);
  shown.insert(shown.erase(first, std::find_if_not(first, shown.end(), is_writer)), right.begin(),
               right.end());
  snapshot_.crash->frame = right.front();
}

Pointer HeapInspection::locate(Address address) {
  auto followed = followed_ ? followed_->locate(address) : std::nullopt;
  Pointer pointer = followed ? std::move(*followed) : finder_.ownership.locate(address);
  if (pointer.state == Pointer::State::kInterior && pointer.block &&
      address - pointer.block->start <= kMaxHandAlignment && address.is_aligned(kChunkHeader)) {
    const Address start = pointer.block->start;
    pointer.is_aligned_by_hand = finder_.memory.pointer(address - kWordSize) == start;
  }
  return pointer;
}

std::optional<Address> HeapInspection::foreign_pointer(int tid) const {
  if (!followed_) return std::nullopt;
  const heap::Misuse& note = followed_->records().foreign_free;
  const auto is_its_thread = [&](const ThreadState& each) {
    return each.tid == tid && each.inner_tid.value_or(tid) == note.tid;
  };
  if (note.kind == heap::Misuse::kNone || !any_of(finder_.process.state().threads, is_its_thread))
    return std::nullopt;
  return Address(note.block.start);
}

void HeapInspection::describe_crash(const BadPointer& pointer) {
  Crash& crash = *snapshot_.crash;
  if (crash.heaps.damage) describe_damage(finder_, *crash.heaps.damage);
  if (auto& call = crash.allocator_call) {
    if (!call->damage && call->pointer)
      call->damage = damage_of_large_block(finder_, *call->pointer);
    if (call->damage) describe_damage(finder_, *call->damage);
    if (!call->pointer || call->pointer->place != Pointer::Place::kUnmapped) return;
    const Address* block = find_first(pointer.nearby, [&](Address each) {
      return finder_.memory.pointer(each - kWordSize) == call->pointer->address &&
             (has_chunk_header(finder_.memory, each) ||
              mapped_chunk_at(finder_.memory, each - kChunkHeader) ||
              (followed_ && followed_->starting_at(each)));
    });
    if (block != nullptr) call->header_of = *block;
    return;
  }
  if (!crash.address || crash.raised_by_itself) return;
  if (pointer.indexed) crash.indexed = finder_.at(*pointer.indexed);
  if (crash.indexed && (crash.indexed->is_freed || crash.indexed->kind == Storage::Kind::kFrame ||
                        crash.indexed->range.contains(*crash.address)))
    crash.indexed.reset();
  if (!crash.address_is || finder_.process.architecture().is_valid_address(*crash.address)) return;
  const std::uint64_t value =
      crash.base_pointer ? crash.base_pointer->value : crash.address->value();
  // A null pointer with a huge index is no pointer that data has overwritten.
  if (const DataLook look = look_of(finder_.memory, bytes_of(value));
      value != 0 && !look.text.empty())
    *crash.address_is += "; it looks like " + look.text;
}

std::optional<MemoryMisuse> HeapInspection::misuse_behind_crash(
    std::span<const UnwoundFrame> frames) {
  const Crash& crash = *snapshot_.crash;
  const BadPointer pointer = trace_bad_pointer(finder_.code, frames, crash);
  describe_crash(pointer);
  const bool is_fault = crash.address && !crash.raised_by_itself;
  // After MPI_Finalize, MPI's own objects are freed blocks.
  const bool is_outside_mpi =
      snapshot_.mpi_error && snapshot_.mpi_error->phase != MpiError::Phase::kRunning;
  if (is_outside_mpi || (crash.allocator_call && crash.allocator_call->header_of))
    return std::nullopt;
  if (pointer.has_negative_length && snapshot_.crashed_call() == nullptr) {
    return MemoryMisuse{.kind = MemoryMisuse::Kind::kNegativeLength,
                        .link = MemoryMisuse::Link::kFault,
                        .is_caught_in_act = true};
  }
  if (!followed_) {
    auto misuse = find_misused_buffer(finder_, snapshot_, true);
    return misuse ? misuse : find_misuse_in_traces(finder_, crash, pointer);
  }
  if (auto misuse = find_freed_request_buffer(finder_, snapshot_)) return misuse;
  auto found = is_fault ? explain_fault_by_records(finder_, crash, pointer) : std::nullopt;
  if (found && found->certainty == Certainty::kProved) return found;
  auto earlier = find_damaged_block(finder_);
  if (!earlier) earlier = judge_noted_buffers(finder_);
  if (!earlier) return found;
  if (is_fault || crash.allocator_call || crash.abort_message.value_or("").starts_with("*** "))
    earlier->link = MemoryMisuse::Link::kInferred;
  return earlier;
}

void HeapInspection::find_misuse(const std::optional<Fault>& fault, bool is_still) {
  if (has_stopped_process()) {
    snapshot_.misuse = read_stopping_misuse(finder_);
  } else if (fault) {
    snapshot_.misuse =
        misuse_behind_crash(std::span(finder_.stacks[fault->thread].frames).subspan(fault->depth));
  } else if (followed_) {
    snapshot_.misuse = judge_noted_buffers(finder_);
    if (!snapshot_.misuse && is_still) snapshot_.misuse = find_damaged_block(finder_);
  } else {
    snapshot_.misuse = find_misused_buffer(finder_, snapshot_, is_still);
  }
}

void HeapInspection::read_use(HeapReading reading) {
  if (has_run_out(snapshot_)) reading = HeapReading::kLeaks;
  if (reading == HeapReading::kIfNeeded) return;
  HeapUse use = snapshot_.heap ? *snapshot_.heap : HeapUse();
  read_heap_use(finder_, family_, snapshot_, reading == HeapReading::kLeaks, use);
  snapshot_.heap = std::move(use);
}

}  // namespace mpiwhy
