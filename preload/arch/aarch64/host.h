// x86_64/host.h says what each name is for.
#pragma once

#include <elf.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/ucontext.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <optional>
#include <span>

#include "arch/aarch64/registers.h"
#include "preload/arch/saved_places.h"

namespace mpiwhy::host {

using Word = std::uint64_t;

inline constexpr unsigned kAddressBits = 48;
inline constexpr Word kRedZone = 0;
inline constexpr std::size_t kArgumentRegisters = 8;
inline constexpr int kTrapSignal = SIGTRAP;
inline constexpr bool kWatchpointsComeAfterWrite = false;
inline constexpr const char* kFirstGlibcVersion = "GLIBC_2.17";

inline constexpr Word kCallSlotRelocation = R_AARCH64_JUMP_SLOT;
inline constexpr Word kDataSlotRelocation = R_AARCH64_GLOB_DAT;
inline constexpr Word kPointerRelocation = R_AARCH64_ABS64;

inline constexpr Word kFramePointer = aarch64::kX29;
inline constexpr Word kStackPointer = aarch64::kSp;
inline constexpr Word kProgramCounter = aarch64::kPc;
inline constexpr Word kReturnAddress = aarch64::kX30;

inline Word page_size() { return getauxval(AT_PAGESZ); }

// xpaclri does nothing on a processor that cannot sign.
inline Word without_signature(Word return_address) {
  asm("mov x30, %0; hint 7; mov %0, x30" : "+r"(return_address) : : "x30");
  return return_address;
}

inline void copy_registers(const ucontext_t& context, std::span<Word> registers) {
  std::copy_n(context.uc_mcontext.regs, kStackPointer, registers.begin());
  registers[kStackPointer] = context.uc_mcontext.sp;
  registers[kProgramCounter] = context.uc_mcontext.pc;
}

// Some releases of glibc save only the link register.
inline void copy_own_registers(const ucontext_t& context, std::span<Word> registers) {
  copy_registers(context, registers);
  registers[kProgramCounter] = registers[kReturnAddress];
}

inline Word stack_pointer_in(const ucontext_t& context) { return context.uc_mcontext.sp; }

// A list of records follows the registers. The first has the vector registers.
struct SignalRecord {
  std::uint32_t magic;
  std::uint32_t size;
  Word first_word;
};

inline constexpr std::size_t kFloatRegisters = 32;
inline void copy_float_registers(const ucontext_t& context, std::span<Word> words) {
  const auto* vectors = context.uc_mcontext.__reserved + sizeof(SignalRecord);
  for (std::size_t i = 0; i < kFloatRegisters; ++i)
    std::memcpy(&words[i], vectors + i * 2 * sizeof(Word), sizeof(Word));
}

// If long SVE vectors do not fit in the list, one record points to more of it.
inline void move_inner_pointers(ucontext_t& context, std::ptrdiff_t distance) {
  constexpr std::uint32_t kExtraMagic = 0x45585401;
  SignalRecord record{};
  for (auto* at = context.uc_mcontext.__reserved;; at += record.size) {
    std::memcpy(&record, at, sizeof record);
    if (record.size == 0) return;
    if (record.magic != kExtraMagic) continue;
    record.first_word += distance;
    std::memcpy(at, &record, sizeof record);
  }
}

template <typename A, typename B = long, typename C = long, typename D = long>
long call_kernel(long number, A first, B second = 0, C third = 0, D fourth = 0) {
  register long in_x8 asm("x8") = number;
  register A in_x0 asm("x0") = first;
  register B in_x1 asm("x1") = second;
  register C in_x2 asm("x2") = third;
  register D in_x3 asm("x3") = fourth;
  register long result asm("x0");
  asm volatile("svc 0"
               : "=r"(result)
               : "r"(in_x8), "r"(in_x0), "r"(in_x1), "r"(in_x2), "r"(in_x3)
               : "memory");
  return result;
}

template <typename T>
long start_child(void* stack_top, void (*function)(const T*), const T* argument) {
  register long in_x8 asm("x8") = SYS_clone;
  register long child asm("x0") = CLONE_VM;
  register void* in_x1 asm("x1") = stack_top;
  asm volatile("svc 0; cbnz x0, 1f; mov x0, %3; blr %4; 1:"
               : "+r"(child)
               : "r"(in_x8), "r"(in_x1), "r"(argument), "r"(function)
               : "memory");
  return child;
}

// The frame record may lie anywhere in the frame.
struct HookFrame {
  Word frame_pointer;
  Word return_address;
  Word frame_address;

  Word stack_pointer() const { return frame_address; }
  const HookFrame* address() const { return this; }
};
#define MPIWHY_HOOK_FRAME                                                                 \
  mpiwhy::host::HookFrame{*static_cast<const std::uint64_t*>(__builtin_frame_address(0)), \
                          reinterpret_cast<std::uint64_t>(__builtin_return_address(0)),   \
                          reinterpret_cast<std::uint64_t>(__builtin_dwarf_cfa())}         \
      .address()

// Clang saves the return address near the top of the frame, and GCC near its bottom. The frame
// pointer is just below it, if it is saved.
inline constexpr unsigned kSavedPlacesBits = 8;
inline constexpr Word kIsFromBottom = 0x80;
inline constexpr Word kHasFramePointer = 0x40;
inline std::optional<Word> pack(SavedPlaces places, Word frame_words) {
  const bool is_near_top = places.return_address < kHasFramePointer;
  const Word distance = is_near_top ? places.return_address : frame_words - places.return_address;
  if (places.return_address == 0 || distance >= kHasFramePointer ||
      (places.frame_pointer != 0 && places.frame_pointer != places.return_address + 1))
    return std::nullopt;
  return distance | (is_near_top ? 0 : kIsFromBottom) |
         (places.frame_pointer != 0 ? kHasFramePointer : 0);
}
inline SavedPlaces unpack(Word bits, Word frame_words) {
  const Word distance = bits % kHasFramePointer;
  const Word place = (bits & kIsFromBottom) != 0 ? frame_words - distance : distance;
  return {(bits & kHasFramePointer) != 0 ? place + 1 : 0, place};
}

}  // namespace mpiwhy::host
