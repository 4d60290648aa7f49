// The bits of an A64 instruction, as in Arm's Architecture Reference Manual, section C4.
#pragma once

#include <cstdint>

#include "arch/instruction.h"

namespace mpiwhy::aarch64 {

inline constexpr std::uint8_t kInstructionSize = 4;

struct Pattern {
  std::uint32_t mask;
  std::uint32_t bits;
};

struct Encoding {
  std::uint32_t word;

  bool is(Pattern pattern) const { return (word & pattern.mask) == pattern.bits; }
  std::uint32_t field(unsigned lowest, unsigned width) const {
    return word >> lowest & ((1U << width) - 1);
  }
  std::uint64_t signed_field(unsigned lowest, unsigned width) const {
    const std::uint64_t sign = 1ULL << (width - 1);
    return (field(lowest, width) ^ sign) - sign;
  }
  Register destination() const { return field(0, 5); }  // Rd or Rt
  Register source() const { return field(5, 5); }       // Rn
  Register second() const { return field(16, 5); }      // Rm or Rs
};

inline constexpr Pattern kHint{0xfffff01f, 0xd503201f};  // nop, bti, paciasp and the like
inline constexpr Pattern kAdr{0x9f000000, 0x10000000};
inline constexpr Pattern kAdrp{0x9f000000, 0x90000000};
inline constexpr Pattern kAddImmediate{0xffc00000, 0x91000000};
inline constexpr Pattern kUndefined{0xffff0000, 0};
inline constexpr Pattern kBreak{0xffe0001f, 0xd4200000};
inline constexpr Pattern kSve{0x1e000000, 0x04000000};
inline constexpr Pattern kSme{0x9e000000, 0x80000000};
inline constexpr Pattern kAtomicOperation{0x3f200c00, 0x38200000};  // ldadd, swp and the like
inline constexpr Pattern kLoadAcquirePc{0x3ffffc00, 0x38bfc000};    // ldapr, which is among those
inline constexpr Pattern kUnscaledOrdered{0x3f200c00, 0x19000000};  // ldapur and stlur
inline constexpr Pattern kCompareAndSwap{0x3fa07c00, 0x08a07c00};
inline constexpr Pattern kCompareAndSwapPair{0xbfa07c00, 0x08207c00};
inline constexpr Pattern kCopyOrSet{0xfb200c00, 0x19000400};  // what memcpy and memset may use

// What an adr or an adrp at this address puts in its register.
inline std::optional<Address> address_made_by(Encoding code, Address address) {
  const std::uint64_t distance = code.signed_field(5, 19) * 4 + code.field(29, 2);
  if (code.is(kAdr)) return address + distance;
  if (code.is(kAdrp)) return address.align_down(kPageSize) + distance * kPageSize;
  return std::nullopt;
}

}  // namespace mpiwhy::aarch64
