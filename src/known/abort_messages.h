// What allocators and runtimes print before they abort, and what each message means.
#pragma once

#include <cstdint>
#include <string_view>

namespace mpiwhy {

struct AbortMessage {
  enum class Complaint : std::uint8_t {
    kDoubleFree,
    kInvalidPointer,
    kCorruption,
    kForeignPointer,  // the allocator knows that the block is not its own
    kBufferOverflow,
    kUncaughtException,
    kAssertion,  // of the program's own
  };
  // The checks of glibc whose failure says more than the complaint does.
  enum class Check : std::uint8_t { kOther, kTcache, kUnsortedList, kMergedNeighbour };

  std::string_view text;  // a part of the message
  std::string_view speaker;
  Complaint complaint;
  bool is_ambiguous = false;  // other mistakes give the same message
  Check check = Check::kOther;
};

// Null if the message is in no row.
const AbortMessage* find_abort_message(std::string_view message);

}  // namespace mpiwhy
