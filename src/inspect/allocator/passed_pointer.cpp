#include "inspect/allocator/passed_pointer.h"

#include <algorithm>
#include <set>

#include "base/containers.h"
#include "inspect/allocator/ptmalloc_chunks.h"
#include "inspect/allocator/ptmalloc_free_lists.h"
#include "known/abort_messages.h"

namespace mpiwhy {
namespace {

constexpr std::string_view kReadAgain = "it was read again from where the caller took it";
constexpr std::string_view kBadMapping = "munmap_chunk(): invalid pointer";
constexpr std::uint64_t kMaxBytesSearched = 2ULL << 30U;
constexpr std::uint64_t kMaxFrameSize = 4096;
constexpr std::size_t kSavedArguments = 4;  // after the message, which is the second or third

// A value that nothing guarantees to be the pointer.
struct Clue {
  std::uint64_t value;
  std::string_view how;
};

// False if glibc would not have ended with this message, had it been given the pointer.
bool fits_abort_message(Memory& memory, Address pointer, std::string_view message) {
  const bool is_about_mapping = message == kBadMapping;
  if (!is_about_mapping && message != "free(): invalid pointer" &&
      message != "free(): invalid size")
    return true;
  const auto field = memory.word(pointer - kWordSize);
  if (!field) return memory.mapping_at(pointer - kWordSize) != nullptr;
  if (is_about_mapping) return (*field & kIsMapped) != 0;
  // Which of these faults gets which of the two messages differs between releases.
  const std::uint64_t size = chunk_size(*field);
  return !pointer.is_aligned(kChunkHeader) || size < kMinChunkSize || size % kChunkHeader != 0 ||
         (pointer - kChunkHeader).value() > -size;
}

// A function with variable arguments saves all its argument registers side by side.
std::set<std::uint64_t> words_saved_with(Process& process, const CallOnStack& call,
                                         std::string_view message) {
  std::set<std::uint64_t> words;
  Memory& memory = process.memory();
  for (const UnwoundFrame& frame : call.frames.first(call.callee)) {
    const Range stack{frame.sp(), frame.frame_address.value_or(frame.sp())};
    if (stack.size() > kMaxFrameSize) continue;
    memory.scan(stack, [&](Address where, std::uint64_t value) {
      if (load_string(process.constant_bytes(Address(value))) != message) return true;
      for (std::size_t i = 1; i <= kSavedArguments; ++i) {
        // Zero is too common to single out a place.
        const std::uint64_t word = memory.word(where + i * kWordSize).value_or(0);
        if (word != 0) words.insert(word);
      }
      return true;
    });
  }
  return words;
}

// glibc overwrites the pointer when it finds no block header before it. But munmap_chunk leaves a
// size and a start that it worked out from the header in registers, and the function that prints
// its message saves these registers. This is the one place in memory that gives both.
std::optional<Address> find_rejected_mapping(Process& process, const CallOnStack& call,
                                             std::string_view message) {
  if (message != kBadMapping) return std::nullopt;
  const std::set<std::uint64_t> saved = words_saved_with(process, call, kBadMapping);
  if (saved.empty()) return std::nullopt;
  std::vector<Range> ranges;
  for (const Mapping& mapping : process.state().mappings) {
    if (mapping.writable) ranges.push_back(mapping.range);
  }
  std::sort(ranges.begin(), ranges.end(), [](Range a, Range b) { return a.size() < b.size(); });
  Memory& memory = process.memory();
  std::vector<Address> found;
  std::uint64_t searched = 0;
  for (const Range range : ranges) {
    memory.scan(range, [&](Address where, std::uint64_t field) {
      if ((field & kIsMapped) != 0 && saved.contains(chunk_size(field))) {
        const Address chunk = where - kWordSize;
        const auto padding = memory.word(chunk);
        const std::uint64_t start = (chunk - padding.value_or(0)).value();
        if (padding && saved.contains(start) && start != chunk_size(field))
          found.push_back(chunk + kChunkHeader);
      }
      searched += kWordSize;
      return searched < kMaxBytesSearched && found.size() < 2;
    });
  }
  return found.size() == 1 ? std::optional(found.front()) : std::nullopt;
}

// glibc has found the pointer on a list of its tcache, and still had it in a register.
std::optional<Address> find_listed_block(Process& process, const CallOnStack& call,
                                         std::string_view message) {
  const AbortMessage* known = find_abort_message(message);
  if (known == nullptr || known->check != AbortMessage::Check::kTcache) return std::nullopt;
  const std::set<std::uint64_t> saved = words_saved_with(process, call, message);
  std::set<Address> found;
  for (const FreeList& list : read_free_lists(process, Ptmalloc())) {
    for (const Address block : list.blocks) {
      if (saved.contains(block.value())) found.insert(block);
    }
  }
  return found.size() == 1 ? std::optional(*found.begin()) : std::nullopt;
}

}  // namespace

PassedPointer recover_passed_pointer(Code& code, const FoundCall& call,
                                     std::string_view abort_message,
                                     const CalleeClassifier& classify) {
  if (const auto named = pointer_in_message(abort_message))
    return {RecoveredArgument{named->value()}};
  const auto nearby = recover_first_pointer(code, call.on_stack);
  if (nearby && nearby->exact) return {nearby};

  Process& process = code.process();
  const auto fits = [&](std::uint64_t value) {
    if (value == 0) return call.running->role != Role::kRelease;
    return fits_abort_message(process.memory(), Address(value), abort_message);
  };
  std::vector<ValueSource> sources;
  for (const ValueSource& source : trace_first_argument(code, call.on_stack, classify)) {
    if (source.kind != ValueSource::Kind::kValue || fits(source.value)) {
      add_once(sources, source);
    } else if (!source.exact) {
      add_once(sources, ValueSource());  // The way may be right, and the memory have changed.
    }
  }
  std::vector<Clue> clues;
  const auto differs = [&](const ValueSource& each) {
    return each.kind != ValueSource::Kind::kValue || each.value != sources.front().value;
  };
  if (!sources.empty() && find_first(sources, differs) == nullptr) {
    const std::uint64_t value = sources.front().value;
    if (sources.size() == 1 && sources.front().exact) return {RecoveredArgument{value}};
    clues.push_back({value, kReadAgain});
  } else if (nearby && fits(nearby->value)) {
    clues.push_back({nearby->value, kReadAgain});
  }
  if (const auto spilled = spilled_first_argument(code, call.on_stack); spilled && fits(*spilled))
    clues.push_back({*spilled, "it was read from where free saves it on a thread's first call"});
  if (const auto found = find_rejected_mapping(process, call.on_stack, abort_message))
    clues.push_back({found->value(),
                     "it is the one address whose header gives the numbers that glibc rejected"});
  if (const auto found = find_listed_block(process, call.on_stack, abort_message))
    clues.push_back({found->value(), "it is the one freed block that glibc had in a register"});

  if (clues.empty()) {
    return {Unknown{nearby ? "the place that held it has changed" : nearby.reason()}, "",
            std::move(sources)};
  }
  if (find_first(clues, [&](const Clue& each) { return each.value != clues.front().value; }) !=
      nullptr)
    return {Unknown{"the places that should hold it disagree"}};
  // Two methods that share no step do not give one wrong address.
  if (clues.size() > 1) return {RecoveredArgument{clues.front().value}};
  return {RecoveredArgument{clues.front().value, false}, std::string(clues.front().how)};
}

}  // namespace mpiwhy
