#include "known/abort_messages.h"

#include <array>

#include "base/containers.h"

namespace mpiwhy {
namespace {

using enum AbortMessage::Complaint;
using enum AbortMessage::Check;
constexpr bool kAmbiguous = true;

// The first row that fits counts. An exception or an assertion may quote any later row.
constexpr auto kMessages = std::to_array<AbortMessage>({
    {"terminate called", "libstdc++", kUncaughtException},
    {"terminating ", "libc++", kUncaughtException},
    {"malloc assertion failure", "glibc", kCorruption},
    {"sysmalloc: Assertion", "glibc", kCorruption},
    {"sYSMALLOc: Assertion", "glibc", kCorruption},
    {"Assertion `", "glibc", kAssertion},
    {"stack smashing detected", "glibc", kBufferOverflow},
    {"buffer overflow detected", "glibc", kBufferOverflow},
    {"Attempt to free invalid pointer", "tcmalloc", kForeignPointer, kAmbiguous},
    {"Attempt to realloc invalid pointer", "tcmalloc", kForeignPointer, kAmbiguous},
    {"Attempt to get the size of an invalid pointer", "tcmalloc", kForeignPointer, kAmbiguous},
    {"Failed assertion: \"", "jemalloc", kCorruption, kAmbiguous},
    {"Invalid deallocation detected", "jemalloc", kInvalidPointer, kAmbiguous},
    {"size mismatch detected", "jemalloc", kInvalidPointer, kAmbiguous},
    {"<jemalloc>", "jemalloc", kInvalidPointer, kAmbiguous},
    {"double free detected", "glibc", kDoubleFree, !kAmbiguous, kTcache},
    {"double free or corruption (fasttop)", "glibc", kDoubleFree},
    // glibc says these of a foreign pointer too.
    {"double free or corruption (out)", "glibc", kCorruption, kAmbiguous},
    {"double free or corruption", "glibc", kDoubleFree, kAmbiguous},
    {"(): invalid pointer", "glibc", kInvalidPointer, kAmbiguous},
    {"free(): invalid size", "glibc", kCorruption, kAmbiguous},
    {"(unsorted)", "glibc", kCorruption, !kAmbiguous, kUnsortedList},
    {"(): corrupted unsorted chunks", "glibc", kCorruption, !kAmbiguous, kUnsortedList},
    {"(): unsorted double linked list", "glibc", kCorruption, !kAmbiguous, kUnsortedList},
    {"prev_size while consolidating", "glibc", kCorruption, !kAmbiguous, kMergedNeighbour},
    {"prev_size in fastbins", "glibc", kCorruption, !kAmbiguous, kMergedNeighbour},
    {"malloc_consolidate(): invalid chunk size", "glibc", kCorruption, !kAmbiguous,
     kMergedNeighbour},
    {"malloc(): ", "glibc", kCorruption},
    {"free(): ", "glibc", kCorruption},
    {"realloc(): ", "glibc", kCorruption},
    {"malloc_consolidate(): ", "glibc", kCorruption},
    {"tcache_thread_shutdown(): ", "glibc", kCorruption},
    {"corrupted size vs. prev_size", "glibc", kCorruption},
    {"corrupted double-linked list", "glibc", kCorruption},
});

}  // namespace

const AbortMessage* find_abort_message(std::string_view message) {
  return find_first(kMessages, [&](const AbortMessage& row) {
    return message.find(row.text) != std::string_view::npos;
  });
}

}  // namespace mpiwhy
