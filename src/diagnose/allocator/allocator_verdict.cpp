#include "diagnose/allocator/allocator_verdict.h"

#include <algorithm>
#include <array>
#include <csignal>

#include "base/containers.h"
#include "base/text.h"
#include "diagnose/allocator/call_evidence.h"
#include "diagnose/logged/error_evidence.h"
#include "known/names.h"
#include "wording/allocators.h"

namespace mpiwhy {
namespace {

constexpr const char* kUnlikely = "An allocator mismatch is unlikely";
constexpr const char* kPossible = "No allocator mismatch is proved, but one is possible";
constexpr const char* kUnknown = "Whether an allocator is at fault is unknown";
constexpr const char* kDamaged = "The heap is damaged, which may have led to this";

// The heaps that the modules' bindings lead to.
std::vector<ModuleIndex> serving_heaps(const Snapshot& process) {
  std::vector<ModuleIndex> heaps;
  for (const Module& module : process.modules) {
    for (const Binding& binding : module.bindings) {
      if (binding.heap) add_once(heaps, *binding.heap);
    }
  }
  return heaps;
}

std::optional<ModuleIndex> provider_with_unknown_heap(const Snapshot& process) {
  for (const Module& module : process.modules) {
    for (const Binding& binding : module.bindings) {
      if (!binding.heap && (binding.symbol == "malloc" || binding.symbol == "free"))
        return binding.provider;
    }
  }
  return std::nullopt;
}

// What the pointer itself, or all its origins, show.
std::optional<AllocatorVerdict> verdict_on_pointer(const Snapshot& process,
                                                   const AllocatorCall& call) {
  using Place = Pointer::Place;
  if (const auto& pointer = call.pointer) {
    const bool is_sure = pointer_certainty(call) == Certainty::kProved;
    const char* start = is_sure ? "No allocator mismatch" : kUnlikely;
    if (pointer->place == Place::kHeap && pointer->owner && has_reached(call, pointer->owner)) {
      return AllocatorVerdict{
          start,
          fmt::format("the pointer is from {}, which {}", allocator_label(process, *pointer->owner),
                      pointer->owner == call.heap ? "also frees it" : "was given it first")};
    }
    if (contains(std::array{Place::kStack, Place::kStaticData, Place::kStaticTls}, pointer->place))
      return AllocatorVerdict{start, "the pointer is in no heap"};
    if (is_stale_large_block(process, call))
      return AllocatorVerdict{kUnlikely, "the other allocator has no block that starts there"};
    return std::nullopt;
  }
  const auto may_be_foreign = [&](const PointerOrigin& each) {
    return each.kind == PointerOrigin::Kind::kUnknown || is_foreign(call, each);
  };
  if (call.origins.empty() || any_of(call.origins, may_be_foreign)) return std::nullopt;
  return AllocatorVerdict{kUnlikely,
                          "the code shows no way for another allocator's block to get here"};
}

AllocatorVerdict verdict_inside_allocator(const Snapshot& process,
                                          const std::vector<ModuleIndex>& heaps,
                                          const std::string& served) {
  const Crash& crash = *process.crash;
  if (heaps.size() > 1) return {kPossible, served};
  // An allocator that is nobody's malloc may still hand out blocks through its own API.
  std::vector<std::string> others;
  for (const ModuleIndex each : crash.heaps.in_use) {
    if (each != heaps.front()) others.push_back(allocator_label(process, each));
  }
  if (!others.empty()) {
    return {kPossible, fmt::format("{}, yet {} {} in use too", served, list_in_words(others),
                                   others.size() == 1 ? "is" : "are")};
  }
  const auto& call = crash.allocator_call;
  // A stripped library may contain an allocator, which only the pointer's owner would reveal.
  if (!call || !call->pointer_unknown_because.empty() ||
      (call->pointer && (call->pointer->place == Pointer::Place::kUnknown ||
                         call->pointer->certainty == Certainty::kPossible))) {
    return {"Whether allocators were mixed is unknown",
            "the pointer's owner was not found; " + served};
  }
  return {"No allocator mismatch is seen", served};
}

AllocatorVerdict verdict_outside_allocator(const Snapshot& process,
                                           const std::vector<ModuleIndex>& heaps,
                                           const std::string& served, bool has_stray_pointer) {
  const Crash& crash = *process.crash;
  const HeapCheck& check = crash.heaps;
  const std::string_view place =
      crash.allocator_call ? "it merely ran out of stack" : "the crash is outside malloc and free";
  // A call that has run out of stack may have left a header half written.
  if (check.damage && !crash.allocator_call)
    return {kDamaged, join(damage_evidence(*check.damage), "; ")};
  if (check.freed_twice) {
    return {kDamaged, fmt::format("the block at {} is listed as free twice", *check.freed_twice)};
  }
  if (process.heap && process.heap->is_followed() && !process.misuse) {
    return {"No damage to the heap is seen",
            fmt::format("{}, and the red zones of --heap are intact", place)};
  }
  std::vector<std::string> unchecked;
  for (const ModuleIndex each : check.in_use) {
    if (!contains(check.intact, each)) unchecked.push_back(allocator_label(process, each));
  }
  // Snapshots from earlier releases have no heap check.
  if (!check.was_made) unchecked = {allocator_label(process, heaps.front())};
  const std::string and_served = (heaps.size() == 1 ? "and " : "although ") + served;
  if (!unchecked.empty()) {
    return {"Whether the heap is damaged is unknown",
            fmt::format("the blocks of {} were not checked; {}, {}", list_in_words(unchecked),
                        place, and_served)};
  }
  if (has_stray_pointer) {
    return {"No damage to the heap is seen",
            fmt::format("{}, {}. An overrun or a use after free need not leave any", place,
                        and_served)};
  }
  return {"No allocator is at fault",
          fmt::format("{}, no block header is damaged, {}", place, and_served)};
}

// Only the stack is known.
AllocatorVerdict verdict_without_memory(const Snapshot& process, bool is_inside) {
  if (is_inside)
    return {"A mix of allocators is not ruled out", "a log does not show who allocated the block"};
  // An allocator that aborts says so.
  if (process.last_words() != nullptr || process.crash->signal == SIGABRT) return {};
  const auto is_named = [](const Frame& each) {
    return !each.is_python && (each.function || each.module);
  };
  if (process.faulting_frame() == nullptr || !any_of(process.crash_frames(), is_named))
    return {kUnknown, "the log does not show the faulting code"};
  // The kernel gives one frame, and no function. That may be the C library's malloc.
  const Frame& outermost = process.crash_frames().back();
  if (!outermost.function && process.crash_frames().size() == 1 &&
      is_library_of(Component::kLibc, *outermost.module))
    return {kUnknown, "the log does not show which function of the C library faulted"};
  return {"Nothing points at an allocator", "no frame is in malloc or free"};
}

// A memory fault, or an abort that nothing else explains. Of any other death, nobody asks whether
// an allocator is involved.
bool may_be_of_heap(const Snapshot& process, const std::optional<Finding>& cause) {
  const Crash& crash = *process.crash;
  const LogError* error = sure_error_of(process);
  if (error != nullptr && !error->checker.empty()) return false;
  if (crash.allocator_call || crash.heaps.is_damaged()) return true;
  if (crash.signal != SIGSEGV && crash.signal != SIGBUS && crash.signal != SIGABRT) return false;
  if (process.log && process.log->stage == LogFacts::Stage::kSymptom) return false;
  constexpr std::array kExplained = {Subject::kMpiError, Subject::kProgramError, Subject::kMachine,
                                     Subject::kLauncher, Subject::kCuda,         Subject::kScratch,
                                     Subject::kEndedRank};
  return !cause || !contains(kExplained, cause->subject);
}

}  // namespace

bool may_hide_allocator_call(const Snapshot& process) {
  const auto is_program_code = [&](const Frame& frame) {
    const Module* module = process.module_of(frame);
    return module == nullptr || module->is_program ||
           !(module->is_system_runtime() || module->allocator || !module->readable);
  };
  return process.was_read() && !process.crash->allocator_call &&
         process.crashed_thread()->cut_because && !any_of(process.crash_frames(), is_program_code);
}

AllocatorVerdict allocator_verdict(const Snapshot& process, const std::optional<Finding>& cause) {
  const auto is_about = [&](Subject subject) { return cause && cause->subject == subject; };
  if (!process.crash || is_about(Subject::kTwoAllocators) || is_about(Subject::kFailedAllocation))
    return {};
  // Those causes say all that there is of the heap.
  const bool is_explained = (process.misuse && process.misuse->link != MemoryMisuse::Link::kNone) ||
                            process.crash->closed_library ||
                            (is_about(Subject::kLibraries) && !process.clashes.empty()) ||
                            is_about(Subject::kLeak);
  if (is_explained) return {};
  const std::optional<AllocatorCall>& call = process.crash->allocator_call;
  if (!may_be_of_heap(process, cause)) return {};
  if (const auto heap = process.crash->unnamed_allocator) {
    return {"An allocator may be at fault",
            fmt::format("the crash is in the allocator's code in {}, which was not seen to be "
                        "given another's block",
                        allocator_label(process, *heap))};
  }
  const bool is_inside = is_about(Subject::kHeapMisuse) || (call && !is_about(Subject::kStack));
  if (!process.was_read()) return verdict_without_memory(process, is_inside);
  if (const auto verdict = is_inside && call ? verdict_on_pointer(process, *call) : std::nullopt)
    return *verdict;

  const std::vector<ModuleIndex> heaps = serving_heaps(process);
  const auto unreadable = std::count_if(process.modules.begin(), process.modules.end(),
                                        [](const Module& each) { return !each.readable; });
  if (unreadable != 0 || heaps.empty()) {
    return {"Nothing that could be read points at a mix of allocators, but " +
            (unreadable != 0 ? counted(unreadable, "file") + " could not be read"
                             : "the bindings are unknown")};
  }
  if (const auto provider = provider_with_unknown_heap(process)) {
    return {kUnknown, fmt::format("the heap behind the malloc or free of {} was not found",
                                  module_name(process, *provider))};
  }
  const std::string served = heaps.size() == 1
                                 ? fmt::format("every module gets malloc and free from {}",
                                               allocator_label(process, heaps.front()))
                                 : "more than one allocator serves this process";
  if (is_inside) return verdict_inside_allocator(process, heaps, served);
  if (may_hide_allocator_call(process)) return {kUnknown, "the stack ends early; " + served};
  const bool has_stray_pointer =
      is_about(Subject::kStrayPointer) ||
      (is_about(Subject::kNullPointer) && cause->certainty != Certainty::kProved);
  return verdict_outside_allocator(process, heaps, served, has_stray_pointer);
}

}  // namespace mpiwhy
