// How well a statement is founded.
#pragma once

#include <cstdint>
#include <string_view>

namespace mpiwhy {

// Ordered, so that a chain of statements is as certain as the least of them.
enum class Certainty : std::uint8_t {
  kPossible,
  kLikely,
  kProved,  // every link was read, none guessed
};

constexpr std::string_view name_of(Certainty certainty) {
  if (certainty == Certainty::kProved) return "proved";
  return certainty == Certainty::kLikely ? "likely" : "possible";
}

}  // namespace mpiwhy
