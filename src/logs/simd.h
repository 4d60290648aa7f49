// A SIMD vector of bytes, for the two loops that every byte of a log goes through.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>

namespace mpiwhy::logs {

using SimdBytes = unsigned char __attribute__((vector_size(16)));

inline SimdBytes load_simd(const char* bytes) {
  SimdBytes value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

// Whether a comparison of two vectors holds for any byte.
template <typename Mask>
bool is_any_set(Mask mask) {
  std::array<std::uint64_t, 2> halves;
  std::memcpy(halves.data(), &mask, sizeof halves);
  return (halves[0] | halves[1]) != 0;
}

}  // namespace mpiwhy::logs
