// buffer-overrun, use-after-free, double-free and invalid-free, where the block itself is known.
#include "base/containers.h"
#include "base/text.h"
#include "diagnose/allocator/call_evidence.h"
#include "diagnose/allocator/rerun.h"
#include "diagnose/crash/fault_evidence.h"
#include "diagnose/rules.h"
#include "wording/heap.h"
#include "wording/places.h"

namespace mpiwhy {
namespace {

constexpr const char* kCopyAdvice =
    "give that class a copy constructor and an assignment that copy the block, or delete both";

class MisuseWriter {
 public:
  using Kind = MemoryMisuse::Kind;
  using Link = MemoryMisuse::Link;

  explicit MisuseWriter(const Snapshot& process)
      : process_(process), misuse_(*process.misuse), storage_(misuse_.storage) {}

  Finding write() {
    switch (misuse_.kind) {
      case Kind::kOverrun:
      case Kind::kUnderrun: write_overrun(); break;
      case Kind::kNegativeLength: return negative_length();
      case Kind::kTouchedFreed: write_touched_freed(); break;
      case Kind::kThroughFreed: write_through_freed(); break;
      case Kind::kSecondFree:
      case Kind::kInteriorFree: write_bad_free(); break;
      case Kind::kBufferTooSmall: write_small_buffer(); break;
      default: write_freed_buffer();
    }
    append(finding_.evidence, history_evidence(process_, storage_));
    append(finding_.evidence, misuse_.notes);
    if (misuse_.link == Link::kInferred || (misuse_.link == Link::kFault && !is_at_access()))
      add_crash();
    // That the process died of it is not proved by the damage alone.
    finding_.certainty = misuse_.link == Link::kInferred
                             ? std::min(misuse_.certainty, Certainty::kLikely)
                             : misuse_.certainty;
    const bool has_all_lines = storage_.allocated && (is_at_access() || misuse_.buffer ||
                                                      misuse_.kind >= Kind::kSecondFree);
    if (!has_all_lines && storage_.kind == Storage::Kind::kBlock)
      finding_.rerun = rerun_to_catch(
          process_, is_at_access() || misuse_.buffer ? "where it was allocated and freed" : "");
    if (escapes_guard(process_)) finding_.fix.emplace_back(kCatchWriteWithAsan);
    return std::move(finding_);
  }

 private:
  bool is_at_access() const { return misuse_.is_caught_in_act && process_.crash; }

  std::string_view verb() const {
    return !misuse_.access ? "touched" : misuse_.access == Access::kRead ? "read" : "wrote";
  }
  std::string_view noun() const {
    return !misuse_.access ? "an access" : misuse_.access == Access::kRead ? "a read" : "a write";
  }

  // "fill() in a (a.c:6)", or "something".
  std::string actor() const {
    if (!is_at_access()) return "something";
    std::string own = place_of_failure(process_);
    const Frame& fault = process_.crash->frame;
    if (own.empty()) return describe(fault);
    if (const Operation* call = process_.crashed_call())
      return fmt::format("{}, called by {},", call->name, own);
    return own;
  }

  // " at a.c:11", for a fix.
  std::string at_line(const Frame* frame) const {
    if (frame == nullptr || (!frame->function && !frame->line)) return "";
    return frame->file && frame->line
               ? fmt::format(" at {}:{}", base_name(*frame->file), *frame->line)
               : " in " + short_name(*frame);
  }
  std::string at_site(const std::optional<HeapSite>& site) const {
    const auto jumper = site ? tail_caller_of(process_, *site) : std::nullopt;
    return (jumper ? " in the call of " + *jumper : "") +
           at_line(site ? own_frame_of(process_, *site) : nullptr);
  }
  std::string at_access() const {
    const Frame* own = is_at_access() ? process_.responsible_frame() : nullptr;
    if (own == nullptr) return "";
    const Frame* user = process_.library_call(*process_.crashed_thread(), *own).caller;
    return at_line(user != nullptr ? user : own);
  }

  std::int64_t offset_of(Address address) const {
    return static_cast<std::int64_t>(address - storage_.range.start);
  }

  void add(std::string line) { finding_.evidence.push_back(std::move(line)); }

  void add_contents() {
    if (!misuse_.contents.empty()) add("what was written looks like " + misuse_.contents);
    if (misuse_.noticed && !is_at_access())
      add("that was noticed in " + site_phrase(process_, *misuse_.noticed));
  }

  void add_crash() {
    if (!process_.crash) return;
    const Crash& crash = *process_.crash;
    if (crash.allocator_call)
      add("the crash came later: " + caller_evidence(process_, *crash.allocator_call));
    if (!crash.allocator_call && crash.address) add("then " + access_evidence(process_));
    if (crash.abort_message) add(fmt::format("a check failed: \"{}\"", *crash.abort_message));
  }

  void write_overrun() {
    const bool is_before = misuse_.kind == Kind::kUnderrun;
    const char* side = is_before                        ? "before the start"
                       : storage_.range.start.is_null() ? "outside"
                                                        : "past the end";
    finding_.summary =
        fmt::format("{} went {} of {}", noun(), side,
                    storage_.kind == Storage::Kind::kBlock ? "a block" : "a variable");
    std::string amount;
    if (const auto& touched = misuse_.touched;
        touched && storage_.size_is_exact && !is_at_access()) {
      amount = counted(is_before ? storage_.range.start - touched->start
                                 : touched->end - storage_.range.end,
                       "byte") +
               " ";
    }
    std::string line =
        fmt::format("{} {} {}{} of {}", actor(), verb(), amount, side, storage_phrase(storage_));
    if (misuse_.touched && is_at_access())
      line += fmt::format(", at offset {}", offset_of(misuse_.touched->start));
    add(std::move(line));
    add_contents();
    finding_.fix = {fmt::format(
        "Compare its size{} with the indexes that are used{}: {}.",
        at_site(storage_.allocated).empty() ? ""
                                            : ", as allocated" + at_site(storage_.allocated) + ",",
        at_access(),
        is_before ? "a ghost cell, or an index of -1 for \"not found\", is the usual mistake"
                  : "look for a bound that is off by one, a wrong sizeof or type, or a string's "
                    "final zero")};
  }

  Finding negative_length() const {
    return {Certainty::kLikely,
            Severity::kCause,
            "memset or memcpy was given a negative length, and ran past its block",
            {"its count of bytes is negative, which as a size_t is enormous",
             fmt::format("it was called by {}", actor())},
            {fmt::format("Check the length{}: a difference whose second part is the larger, or an "
                         "int that has overflowed.",
                         at_access())}};
  }

  void add_fix_for_freed() {
    const Frame* freer = storage_.freed ? own_frame_of(process_, *storage_.freed) : nullptr;
    if (freer != nullptr && freer->function.value_or("").find("::~") != std::string::npos &&
        at_line(freer) == at_access()) {
      finding_.fix = {
          fmt::format("Two objects own the block that is freed{}: {}.", at_access(), kCopyAdvice)};
      return;
    }
    finding_.fix = {fmt::format(
        "Free the block{} only after its last use{}, or renew the pointer: realloc and a growing "
        "std::vector move their data too.",
        at_site(storage_.freed), at_access())};
  }

  void write_touched_freed() {
    finding_.summary = fmt::format("a block was {} after it was freed",
                                   misuse_.access == Access::kWrite ? "written to"
                                   : misuse_.access                 ? "read"
                                                                    : "used");
    add(fmt::format(
        "{} {}{} {}{}", actor(), verb(), misuse_.access == Access::kWrite ? " to" : "",
        storage_phrase(storage_),
        misuse_.touched ? fmt::format(", at offset {}", offset_of(misuse_.touched->start)) : ""));
    add_contents();
    add_fix_for_freed();
  }

  void write_through_freed() {
    finding_.summary = "a block was used after it was freed";
    add(fmt::format("{} {} a pointer that was read from {}",
                    misuse_.noticed ? site_phrase(process_, *misuse_.noticed) + "," : actor(),
                    misuse_.noticed ? "was given" : "used", storage_phrase(storage_)));
    add_fix_for_freed();
  }

  void write_bad_free() {
    const std::string call = site_phrase(process_, misuse_.noticed.value_or(HeapSite()));
    if (misuse_.kind == Kind::kSecondFree) {
      finding_.summary = "a block was freed twice";
      add(fmt::format("{} was freed again by {}", storage_phrase(storage_), call));
      const std::string first = at_site(storage_.freed);
      const std::string second = at_site(misuse_.noticed);
      if (first != second) {
        finding_.fix = {
            fmt::format("Free the block once: remove the free{} or the one{}.", first, second)};
      } else {
        finding_.fix = {fmt::format(
            "It comes to the free{} twice: {}.", first,
            call.find("::~") != std::string::npos
                ? kCopyAdvice
                : "set the pointer to null after a free, and to the new block after a realloc")};
      }
      return;
    }
    finding_.summary = "a pointer into the middle of a block was freed";
    add(fmt::format("offset {} of {} was freed by {}",
                    offset_of(misuse_.touched.value_or(Range()).start), storage_phrase(storage_),
                    call));
    finding_.fix = {
        fmt::format("Free the very pointer that was returned{}, with the matching function: "
                    "delete[] for new[], and a library's own for what it hands out.",
                    at_site(storage_.allocated))};
  }

  // "MPI_Gather, called by main() in a (a.c:7),".
  std::string buffer_user() const {
    const BufferUse& use = *misuse_.buffer;
    if (use.call.empty()) return "a request that is still open";
    if (!use.site.frames.empty()) return site_phrase(process_, use.site) + ",";
    const std::string place = process_.crash ? place_of_failure(process_) : "";
    return place.empty() ? use.call : fmt::format("{}, called by {},", use.call, place);
  }

  void write_small_buffer() {
    const BufferUse& use = *misuse_.buffer;
    finding_.summary =
        fmt::format("{} ran past the end of its {}, which is smaller than the count says", use.call,
                    use.parameter);
    if (misuse_.link == Link::kStopped || misuse_.link == Link::kNone)
      finding_.summary =
          fmt::format("the {} of {} is smaller than the count says", use.parameter, use.call);
    const std::string type =
        fmt::format("{} ({})", use.datatype.empty() ? "a derived datatype" : use.datatype,
                    counted(use.element_bytes, "byte"));
    add(fmt::format("{} takes {} of its {}: {}", buffer_user(), counted(use.range.size(), "byte"),
                    use.parameter,
                    use.ranks == 0
                        ? fmt::format("its counts and displacements reach {} x {}", use.count, type)
                    : use.ranks > 1 ? fmt::format("{} x {} x {} ranks", use.count, type, use.ranks)
                                    : fmt::format("{} x {}", use.count, type)));
    const auto offset = offset_of(use.range.start);
    add(offset == 0
            ? "that buffer is " + storage_phrase(storage_)
            : fmt::format("those start at offset {} of {}", offset, storage_phrase(storage_)));
    finding_.fix = {fmt::format(
        "Make the buffer{} as large as count times datatype{}; or mend the count{} or the "
        "datatype.",
        at_site(storage_.allocated), use.ranks > 1 ? ", for all ranks' parts" : "",
        use.ranks == 0 ? "s, the displacements, which count elements and not bytes," : "")};
    if (use.datatype.empty())
      finding_.fix.emplace_back(
          "Elements lie one extent apart, with any gaps: MPI_Type_create_resized sets that.");
  }

  void write_freed_buffer() {
    const BufferUse& use = *misuse_.buffer;
    const std::string call = use.call.empty() ? "a request" : use.call;
    const bool has_left = misuse_.kind == Kind::kFrameLeftInRequest;
    finding_.summary =
        misuse_.kind == Kind::kBufferFreed
            ? fmt::format("{} was given a buffer that had been freed", call)
        : has_left
            ? fmt::format(
                  "the buffer of {} is a variable of a function that returned before the request "
                  "was complete",
                  call)
            : fmt::format("the buffer of {} was freed before the request was complete", call);
    add(fmt::format("{} uses {} of {}", buffer_user(), counted(use.range.size(), "byte"),
                    storage_phrase(storage_)));
    if (misuse_.kind == Kind::kBufferFreed) return add_fix_for_freed();
    if (misuse_.noticed)
      add(fmt::format(
          "{} {}",
          has_left ? "the request was completed only by" : "before any wait, it was freed by",
          site_phrase(process_, *misuse_.noticed)));
    finding_.fix = {fmt::format(
        "Call MPI_Wait on the request before {}; or keep the buffer alive until then.",
        has_left ? "that function returns" : "the buffer is freed" + at_site(misuse_.noticed))};
    if (!has_left)
      finding_.fix.emplace_back(
          "A std::vector or a numpy array that goes out of scope is freed too, and so is "
          "the copy that Fortran makes of an array section.");
  }

  const Snapshot& process_;
  const MemoryMisuse& misuse_;
  const Storage& storage_;
  Finding finding_;
};

std::optional<Finding> misuse_finding(const Snapshot& process,
                                      std::initializer_list<MemoryMisuse::Kind> kinds,
                                      bool is_linked) {
  if (!process.misuse || !contains(kinds, process.misuse->kind) ||
      is_linked != (process.misuse->link != MemoryMisuse::Link::kNone && process.has_died()))
    return std::nullopt;
  Finding finding = MisuseWriter(process).write();
  // A call that is given too little memory, or none, is wrong whether or not this rank has noticed.
  if (!is_linked && !process.misuse->buffer) finding.severity = Severity::kHazard;
  return finding;
}

using enum MemoryMisuse::Kind;

std::optional<Finding> overrun_finding(const Snapshot& process, bool is_linked) {
  return misuse_finding(process, {kOverrun, kUnderrun, kNegativeLength, kBufferTooSmall},
                        is_linked);
}

std::optional<Finding> freed_block_finding(const Snapshot& process, bool is_linked) {
  return misuse_finding(
      process, {kTouchedFreed, kThroughFreed, kBufferFreed, kFreedInRequest, kFrameLeftInRequest},
      is_linked);
}

}  // namespace

std::optional<Finding> fatal_overrun(const Snapshot& process) {
  return overrun_finding(process, true);
}
std::optional<Finding> other_overrun(const Snapshot& process) {
  return overrun_finding(process, false);
}

std::optional<Finding> fatal_use_after_free(const Snapshot& process) {
  return freed_block_finding(process, true);
}
std::optional<Finding> other_use_after_free(const Snapshot& process) {
  return freed_block_finding(process, false);
}

std::optional<Finding> stopped_second_free(const Snapshot& process) {
  return misuse_finding(process, {kSecondFree}, true);
}
std::optional<Finding> stopped_interior_free(const Snapshot& process) {
  return misuse_finding(process, {kInteriorFree}, true);
}

}  // namespace mpiwhy
