// What differs on the machine that the tests run on.
#pragma once

namespace mpiwhy::test {

#ifdef __aarch64__
inline constexpr bool kIsArm = true;
#else
inline constexpr bool kIsArm = false;
#endif

}  // namespace mpiwhy::test
