#pragma once

#include <elf.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/ucontext.h>

#include <csignal>
#include <cstring>
#include <optional>
#include <span>

#include "arch/x86_64/registers.h"
#include "preload/arch/saved_places.h"

namespace mpiwhy::host {

using Word = std::uint64_t;

inline constexpr unsigned kAddressBits = 47;
inline constexpr Word kRedZone = 128;
inline constexpr std::size_t kArgumentRegisters = 6;
inline constexpr int kTrapSignal = SIGILL;  // of __builtin_trap
inline constexpr bool kWatchpointsComeAfterWrite = true;
inline constexpr const char* kFirstGlibcVersion = "GLIBC_2.2.5";

inline constexpr Word kCallSlotRelocation = R_X86_64_JUMP_SLOT;
inline constexpr Word kDataSlotRelocation = R_X86_64_GLOB_DAT;
inline constexpr Word kPointerRelocation = R_X86_64_64;

// DWARF's numbers.
inline constexpr Word kFramePointer = x86_64::kRbp;
inline constexpr Word kStackPointer = x86_64::kRsp;
inline constexpr Word kProgramCounter = x86_64::kRip;
inline constexpr Word kReturnAddress = x86_64::kRip;

inline Word page_size() { return 4096; }

inline Word without_signature(Word return_address) { return return_address; }

// In DWARF's order.
inline void copy_registers(const ucontext_t& context, std::span<Word> registers) {
  constexpr std::array kPlaces = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                  REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                  REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  for (std::size_t i = 0; i < kPlaces.size(); ++i)
    registers[i] = context.uc_mcontext.gregs[kPlaces[i]];
}

// The same for what getcontext has saved.
inline void copy_own_registers(const ucontext_t& context, std::span<Word> registers) {
  copy_registers(context, registers);
}

inline Word stack_pointer_in(const ucontext_t& context) {
  return context.uc_mcontext.gregs[REG_RSP];
}

// The lowest word of each.
inline constexpr std::size_t kFloatRegisters = 16;
inline void copy_float_registers(const ucontext_t& context, std::span<Word> words) {
  for (std::size_t i = 0; context.uc_mcontext.fpregs != nullptr && i < kFloatRegisters; ++i)
    std::memcpy(&words[i], &context.uc_mcontext.fpregs->_xmm[i], sizeof(Word));
}

// For a copy of a signal frame, which points into itself.
inline void move_inner_pointers(ucontext_t& context, std::ptrdiff_t distance) {
  auto& saved = context.uc_mcontext.fpregs;
  if (saved != nullptr)
    saved = reinterpret_cast<fpregset_t>(reinterpret_cast<char*>(saved) + distance);
}

template <typename A, typename B = long, typename C = long, typename D = long>
long call_kernel(long number, A first, B second = 0, C third = 0, D fourth = 0) {
  register D in_r10 asm("r10") = fourth;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(first), "S"(second), "d"(third), "r"(in_r10)
               : "rcx", "r11", "memory");
  return number;
}

// A child that shares our memory. `function` must not return.
template <typename T>
long start_child(void* stack_top, void (*function)(const T*), const T* argument) {
  long child = SYS_clone;
  asm volatile("syscall; test %%rax, %%rax; jnz 1f; mov %%rdx, %%rdi; call *%%rbx; 1:"
               : "+a"(child)
               : "D"(static_cast<long>(CLONE_VM)), "S"(stack_top), "d"(argument), "b"(function)
               : "rcx", "r11", "memory", "cc");
  return child;
}

// Where the function that holds MPIWHY_HOOK_FRAME was called from. It lives as long as that
// expression.
struct HookFrame {
  Word frame_pointer;
  Word return_address;

  Word stack_pointer() const { return reinterpret_cast<Word>(this + 1); }
};
#define MPIWHY_HOOK_FRAME static_cast<const mpiwhy::host::HookFrame*>(__builtin_frame_address(0))

// The places in a few bits. The return address is always the first word.
inline constexpr unsigned kSavedPlacesBits = 6;
inline std::optional<Word> pack(SavedPlaces places, Word /*frame_words*/) {
  if (places.return_address != 1 || places.frame_pointer >> kSavedPlacesBits != 0)
    return std::nullopt;
  return places.frame_pointer;
}
inline SavedPlaces unpack(Word bits, Word /*frame_words*/) { return {bits, 1}; }

}  // namespace mpiwhy::host
