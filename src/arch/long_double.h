// The two formats of a long double have the same sign and exponent, and differ in what follows.
#pragma once

#include <cmath>
#include <cstdint>

namespace mpiwhy {

// `fraction` is what follows the point; the digit before it follows from the exponent.
inline long double long_double_from(std::uint16_t sign_and_exponent, long double fraction) {
  constexpr int kHighest = 0x7fff;
  constexpr int kBias = 0x3fff;
  const int exponent = sign_and_exponent & kHighest;
  const long double size = exponent == kHighest ? (fraction == 0 ? HUGE_VALL : NAN)
                           : exponent == 0      ? std::ldexp(fraction, 1 - kBias)
                                                : std::ldexp(1 + fraction, exponent - kBias);
  return exponent == sign_and_exponent ? size : -size;
}

}  // namespace mpiwhy
