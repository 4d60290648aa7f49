// Hashes where a thread is, so that two samples can be compared.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "process/unwinder.h"

namespace mpiwhy {

class Fingerprint {
 public:
  void add(std::uint64_t value) { bytes_ += as_text(bytes_of(value)); }
  void add_places(std::span<const UnwoundFrame> frames);
  void add_registers(const UnwoundFrame& frame);
  void add_memory(Memory& memory, Range range);
  void add_stack(Memory& memory, std::span<const UnwoundFrame> frames);

  std::uint64_t value() const { return std::hash<std::string>()(bytes_); }

 private:
  std::string bytes_;
};

// Where the frame's callee keeps its return address and the frame's registers. These words stay
// as they are until that call returns.
std::vector<Address> words_saved_for(Memory& memory, const UnwoundFrame& frame);

}  // namespace mpiwhy
