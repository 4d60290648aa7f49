// double-free, invalid-free and heap-corruption: the program's own mistakes with one allocator.
#include <algorithm>

#include "base/containers.h"
#include "diagnose/allocator/call_evidence.h"
#include "diagnose/allocator/rerun.h"
#include "diagnose/rules.h"
#include "known/abort_messages.h"
#include "known/allocator_family.h"
#include "wording/allocators.h"

namespace mpiwhy {
namespace {

using Check = AbortMessage::Check;
using Complaint = AbortMessage::Complaint;
using Place = Pointer::Place;
using State = Pointer::State;

enum class Misuse { kDoubleFree, kInvalidFree, kCorruption };

struct Verdict {
  Misuse misuse;
  Certainty certainty;
  std::string summary;
  std::string_view note;     // one more line of evidence
  bool was_earlier = false;  // the mistake is not the call that crashed
  bool is_about_alignment = false;
};

constexpr std::uint64_t kSmallestBlock = 32;

constexpr const char* kDoubleFreeSummary = "a block was freed twice";
constexpr const char* kCorruptionSummary = "something overwrote the allocator's own records";
constexpr const char* kFreeListSummary =
    "a block was freed twice, or written to after it was freed";

const AbortMessage* known_message(const Crash& crash) {
  return crash.abort_message ? find_abort_message(*crash.abort_message) : nullptr;
}

bool has_failed(Check check, const Crash& crash) {
  const AbortMessage* known = known_message(crash);
  return known != nullptr && known->check == check;
}

// Judges by the allocator's abort message alone.
std::optional<Verdict> judge_message(const Crash& crash) {
  const AbortMessage* known = known_message(crash);
  if (known == nullptr) return std::nullopt;
  const Certainty certainty = known->is_ambiguous ? Certainty::kPossible : Certainty::kLikely;
  switch (known->complaint) {
    case Complaint::kDoubleFree:
      return Verdict{
          Misuse::kDoubleFree, certainty, kDoubleFreeSummary,
          known->is_ambiguous ? "a write past the end of a block can give the same message" : ""};
    case Complaint::kCorruption: return Verdict{Misuse::kCorruption, certainty, kCorruptionSummary};
    case Complaint::kInvalidPointer:
      return Verdict{
          Misuse::kInvalidFree, certainty,
          fmt::format("a pointer was freed that is not one of {}'s blocks", known->speaker),
          "a block from another allocator gives the same message"};
    default: return std::nullopt;
  }
}

std::optional<Verdict> judge_pointer(const Snapshot& process, const AllocatorCall& call) {
  const Pointer& pointer = *call.pointer;
  const Certainty certainty = pointer_certainty(call);
  const auto invalid = [&](std::string_view what) {
    return Verdict{Misuse::kInvalidFree, certainty,
                   fmt::format("{} was given {}", called_name(call), what)};
  };
  if (pointer.is_aligned_by_hand || call.header_of) {
    return Verdict{
        Misuse::kInvalidFree,
        Certainty::kLikely,
        call.header_of ? "a plain block was freed as if it had been aligned by hand"
                       : "a block that was aligned by hand was freed as a plain one",
        call.header_of
            ? "that value is the word before a block, where code that aligns blocks itself, as "
              "Eigen "
              "does for AVX, keeps the pointer to free"
            : "the word before it holds the block's start: so code aligns blocks itself, as Eigen "
              "does for AVX",
        false,
        true};
  }
  switch (pointer.place) {
    case Place::kStack: return invalid("an address on the stack");
    case Place::kStaticData: return invalid("static data, which is no heap block");
    case Place::kStaticTls: return invalid("a thread-local variable, which is no heap block");
    case Place::kMappedFile: return invalid("an address in a mapped file");
    case Place::kDevice:
    case Place::kManaged:
      return invalid("CUDA's memory, which only cudaFree or cuMemFree can free");
    case Place::kAnonymous:
      if (lies_as_a_large_block(process, call)) {
        return Verdict{Misuse::kCorruption, Certainty::kLikely,
                       "the header of a large block was overwritten, or the block was freed before",
                       "a large block starts 16 bytes into a page, as this does, but no valid "
                       "header is before it"};
      }
      return invalid("mapped memory that no known allocator handed out");
    case Place::kUnknown: return std::nullopt;
    case Place::kUnmapped:
      if (pointer.address.is_null()) return std::nullopt;
      if (lies_as_a_large_block(process, call) || pointer.state == State::kFreed) {
        return Verdict{
            Misuse::kDoubleFree, Certainty::kLikely,
            "a block was freed twice; the first time gave its memory back to the system"};
      }
      if (!pointer.address.is_aligned(kWordSize) || pointer.address.value() <= UINT32_MAX)
        return invalid("a pointer that points nowhere");
      return Verdict{
          Misuse::kInvalidFree, Certainty::kLikely,
          invalid("a pointer that points nowhere").summary,
          "it may also be a block that was freed before, and whose memory went back to the system"};
    case Place::kHeap: break;
  }
  if (is_stale_large_block(process, call)) {
    return Verdict{
        Misuse::kDoubleFree, Certainty::kLikely,
        "a block was freed twice; the first time gave its memory back to the system, "
        "and another allocator has that address now",
        "a large block of the freeing allocator starts 16 bytes into a page, as this does"};
  }
  if (pointer.owner && pointer.owner == call.declined_by) {
    return Verdict{Misuse::kInvalidFree, std::min(certainty, Certainty::kLikely),
                   invalid("a pointer that is not the start of a live block").summary,
                   "either the pointer was moved, or its block was freed before"};
  }
  // A free that fails on the unsorted list has already marked its own block as free.
  if (pointer.state == State::kFreed && !has_failed(Check::kUnsortedList, *process.crash))
    return Verdict{Misuse::kDoubleFree, certainty, kDoubleFreeSummary};
  if (pointer.state != State::kInterior) return std::nullopt;
  // realloc may fail only after it has moved the data, to a block that now lies around the pointer.
  const bool may_have_moved = family_function(call.symbol)->role == Role::kResize &&
                              pointer.address.is_aligned(2 * kWordSize);
  Verdict verdict = invalid(may_have_moved ? "a pointer that is not the start of a live block"
                                           : "a pointer into the middle of a block");
  if (pointer.block && pointer.address == pointer.block->start + kWordSize &&
      !call.symbol.starts_with("_Zda"))
    verdict.note =
        "those 8 bytes may be the count of an array that needs delete[], or the header of a "
        "library that has a free function of its own";
  if (pointer.address.is_aligned(2 * kWordSize)) {
    verdict.note =
        "either the pointer was moved, or its block was freed before and the memory is in use "
        "again";
  }
  return verdict;
}

// For an unknown pointer, if no path through the calling code passes the start of a live block.
std::optional<Verdict> judge_origins(const AllocatorCall& call) {
  using Kind = PointerOrigin::Kind;
  const auto all_are = [&](std::initializer_list<Kind> kinds) {
    return all_of(call.origins,
                  [&](const PointerOrigin& each) { return contains(kinds, each.kind); });
  };
  const auto is_freed = [&](const PointerOrigin& each) {
    return each.kind == Kind::kFreed && each.heap == call.heap;
  };
  if (any_of(call.origins, is_freed) && all_are({Kind::kFreed, Kind::kUnknown})) {
    return Verdict{Misuse::kDoubleFree,
                   all_are({Kind::kFreed}) ? Certainty::kLikely : Certainty::kPossible,
                   kDoubleFreeSummary};
  }
  if (call.origins.empty() || !all_are({Kind::kNoHeap, Kind::kInterior})) return std::nullopt;
  return Verdict{
      Misuse::kInvalidFree, Certainty::kLikely,
      fmt::format("{} was given {}", called_name(call),
                  all_are({Kind::kNoHeap}) ? "an address that is in no heap"
                                           : "a pointer that is not the start of a block")};
}

std::optional<Verdict> judge(const Snapshot& process) {
  const Crash& crash = *process.crash;
  const std::optional<AllocatorCall>& call = crash.allocator_call;
  if (!call) return judge_message(crash);
  // An uncaught exception is not the allocator's abort.
  if (const AbortMessage* known = known_message(crash);
      known != nullptr && known->complaint == Complaint::kUncaughtException)
    return std::nullopt;
  if (auto verdict = call->pointer ? judge_pointer(process, *call) : judge_origins(*call))
    return verdict;
  if (crash.heaps.fault_is_in_hole) return std::nullopt;
  if (crash.heaps.freed_twice) {
    return Verdict{Misuse::kDoubleFree,
                   Certainty::kLikely,
                   "a block was freed twice, earlier than this call",
                   {},
                   true};
  }
  auto verdict = judge_message(crash);
  // Damage elsewhere in the heap may have lain there harmlessly.
  const bool takes_pointer = call->pointer || !call->pointer_unknown_because.empty();
  const bool is_at_block =
      call->damage && call->pointer &&
      (call->damage->block == call->pointer->address ||
       (call->damage->block_before && call->damage->block_before->start == call->pointer->address));
  if (call->damage && !has_failed(Check::kTcache, crash)) {
    // A second free can leave a size that could be right, and only disagrees with its neighbour.
    const std::uint64_t field = call->damage->size_field;
    const bool is_overwritten =
        field < kSmallestBlock || field > UINT32_MAX || (field & kWordSize) != 0;
    const bool is_proved = is_at_block ? pointer_certainty(*call) == Certainty::kProved
                                       : !takes_pointer && is_overwritten;
    return Verdict{Misuse::kCorruption, is_proved ? Certainty::kProved : Certainty::kLikely,
                   kCorruptionSummary};
  }
  const bool is_live = call->pointer && call->pointer->state == State::kLive;
  if (verdict && is_live && verdict->certainty == Certainty::kPossible) {
    return Verdict{Misuse::kCorruption, Certainty::kLikely, kCorruptionSummary};
  }
  if (verdict && verdict->misuse == Misuse::kCorruption && !call->pointer &&
      contains(crash.heaps.intact, call->heap)) {
    if (has_failed(Check::kMergedNeighbour, crash)) {
      return Verdict{Misuse::kDoubleFree, Certainty::kLikely, kDoubleFreeSummary,
                     "every header in the heap is right, so glibc read an old one, of a block that "
                     "has been merged",
                     !takes_pointer};
    }
    // The headers are intact, so a free list is damaged, which a second free also causes.
    if (!takes_pointer) return Verdict{Misuse::kCorruption, Certainty::kPossible, kFreeListSummary};
    verdict->certainty = Certainty::kPossible;
  }
  if (verdict) return verdict;
  // An abort under operator new is std::bad_alloc, and posix_memalign writes through its argument.
  if (!takes_pointer && (crash.raised_by_itself || call->symbol == "posix_memalign"))
    return std::nullopt;
  if (takes_pointer && !call->pointer) {
    return Verdict{Misuse::kCorruption, Certainty::kPossible,
                   "the allocator failed on a pointer that is unknown: an overrun, a second free "
                   "and a foreign pointer all look like this"};
  }
  return Verdict{Misuse::kCorruption, is_live ? Certainty::kLikely : Certainty::kPossible,
                 fmt::format("{}, or {}", kCorruptionSummary, kDoubleFreeSummary)};
}

std::vector<std::string> fix_for(const Verdict& verdict, const Snapshot& process) {
  const Frame* frame = process.responsible_frame();
  const std::string where =
      frame != nullptr && !verdict.was_earlier ? " in " + short_name(*frame) : "";
  if (verdict.is_about_alignment) {
    return {
        "Build all parts that share such objects with the same -march, -mavx and -std options. "
        "With Eigen, giving them all one -DEIGEN_MAX_ALIGN_BYTES does it too."};
  }
  switch (verdict.misuse) {
    case Misuse::kDoubleFree:
      if (where.find("::~") != std::string::npos) {
        return {
            fmt::format("Two objects own the block that is freed{}. Give that class a copy "
                        "constructor and an assignment that copy the block, or delete both.",
                        where)};
      }
      return {
          fmt::format("Free the block once: remove the second free{}, or set the pointer to "
                      "null after the first.",
                      where)};
    case Misuse::kInvalidFree:
      return {fmt::format(
          "Free only the very pointer that malloc or new returned: check where the pointer{} "
          "comes from, and that nothing moves or overwrites it.",
          where)};
    case Misuse::kCorruption: break;
  }
  return {
      fmt::format("Look for a write past the end of a block, before its start, or into a block "
                  "that was freed{}. It happened before this call.",
                  verdict.certainty == Certainty::kPossible ? "; or for a second free" : "")};
}

// These checks of glibc's find the very pointer on a list of freed blocks, so they need no second
// look at it.
bool allocator_saw_second_free(const Snapshot& process) {
  const AbortMessage* known = known_message(*process.crash);
  return process.was_read() && process.crash->allocator_call && known != nullptr &&
         known->complaint == Complaint::kDoubleFree && !known->is_ambiguous;
}

std::optional<Finding> finding_if(Misuse misuse, const Snapshot& process) {
  auto verdict = judge(process);
  if (!verdict || verdict->misuse != misuse) return std::nullopt;
  const Crash& crash = *process.crash;
  if (misuse == Misuse::kDoubleFree && allocator_saw_second_free(process))
    verdict->certainty = Certainty::kProved;
  Finding finding{
      verdict->certainty, Severity::kCause, verdict->summary, {}, fix_for(*verdict, process)};
  if (misuse == Misuse::kCorruption) finding.rerun = rerun_to_catch(process);
  if (misuse == Misuse::kDoubleFree)
    finding.rerun = rerun_for_sites(process, "both calls that free it");
  const auto& passed = crash.allocator_call ? crash.allocator_call->pointer : std::nullopt;
  if (misuse == Misuse::kInvalidFree && !verdict->is_about_alignment &&
      (!passed || passed->place == Place::kHeap || passed->place == Place::kUnmapped))
    finding.rerun = rerun_for_sites(process, "where its block was allocated");
  if (const auto& call = crash.allocator_call) {
    finding.evidence = passed_pointer_evidence(process, *call);
    if (!verdict->note.empty()) finding.evidence.emplace_back(verdict->note);
    if (call->damage && verdict->misuse == Misuse::kCorruption)
      append(finding.evidence, damage_evidence(*call->damage));
    if (verdict->was_earlier && crash.heaps.freed_twice)
      finding.evidence.push_back(
          fmt::format("the block at {} is listed as free twice", *crash.heaps.freed_twice));
    if (!crash.abort_message && call->heap) {
      finding.evidence.push_back(
          fmt::format("the crash is inside {}", allocator_label(process, *call->heap)));
    }
    finding.evidence.push_back(caller_evidence(process, *call));
  }
  if (crash.abort_message) {
    const AbortMessage* known = known_message(crash);
    finding.evidence.push_back(fmt::format(
        "{} check failed: \"{}\"", known != nullptr ? fmt::format("{}'s own", known->speaker) : "a",
        *crash.abort_message));
  }
  if (!crash.allocator_call && !verdict->note.empty()) finding.evidence.emplace_back(verdict->note);
  return finding;
}

}  // namespace

std::optional<Finding> double_free(const Snapshot& process) {
  return finding_if(Misuse::kDoubleFree, process);
}

std::optional<Finding> invalid_free(const Snapshot& process) {
  return finding_if(Misuse::kInvalidFree, process);
}

std::optional<Finding> heap_corruption(const Snapshot& process) {
  return finding_if(Misuse::kCorruption, process);
}

}  // namespace mpiwhy
