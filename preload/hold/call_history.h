// The latest sends, receives and collectives of a rank under `mpiwhy run`, as the engine reads
// them. The assembly in call_stubs.cpp relies on these offsets.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace mpiwhy::preload {

inline constexpr std::string_view kCallHistorySymbol = "mpiwhy_call_history_1";

// A slot of a PLT leads to a stub, which notes the call and jumps to where the slot led before.
struct CallHook {
  std::uint64_t destination;
  std::uint64_t calls;
  std::uint64_t stack_words;  // of its arguments
  std::uint32_t prototype;    // into kMpiPrototypes
  std::uint32_t is_fortran;   // then only the return address is of use
};

struct NotedCall {
  std::uint64_t hook;           // its address
  std::uint64_t stack_pointer;  // one word below the caller's
  std::uint64_t return_address;
  std::uint64_t number;  // among the calls through that hook, from 1
  std::array<std::uint64_t, 12> arguments;
};

struct CallHistory {
  static constexpr std::uint64_t kStubSize = 16;

  std::uint64_t noted;  // all calls so far; it gives the next place in `ring`
  std::uint64_t stubs;  // the address of the first hook's stub
  std::array<CallHook, 128> hooks;
  std::array<NotedCall, 128> ring;
};

}  // namespace mpiwhy::preload
