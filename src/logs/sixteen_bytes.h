// Sixteen bytes as one value, for the two loops that every byte of a log goes through.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>

namespace mpiwhy::logs {

using SixteenBytes = unsigned char __attribute__((vector_size(16)));

inline SixteenBytes load_sixteen(const char* bytes) {
  SixteenBytes value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

// For the result of a comparison.
template <typename Mask>
bool is_any_set(Mask mask) {
  std::array<std::uint64_t, 2> halves;
  std::memcpy(halves.data(), &mask, sizeof halves);
  return (halves[0] | halves[1]) != 0;
}

}  // namespace mpiwhy::logs
