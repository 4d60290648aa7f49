// What is known of registers and memory at one instruction, in terms of values that are unknown
// but named, such as "the first argument, minus 16".
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "machine/x86_instruction.h"

namespace mpiwhy {

struct FlowValue {
  static constexpr std::uint32_t kConstant = 0;  // the offset is the whole value
  static constexpr std::uint32_t kStack = 1;     // the stack pointer where the flow began
  static constexpr std::uint32_t kArgument = 2;  // the argument that is being followed
  // These two are followed by one symbol for each register.
  static constexpr std::uint32_t kOnEntry = 3;  // what a callee-saved register held at the start
  // The argument on some paths; on all others that register has not been touched yet.
  static constexpr std::uint32_t kArgumentOrOnEntry = kOnEntry + kRegisterCount;
  static constexpr std::uint32_t kFirstFresh = kArgumentOrOnEntry + kRegisterCount;

  std::uint32_t symbol = kConstant;
  std::uint64_t offset = 0;

  FlowValue operator+(std::uint64_t bytes) const { return {symbol, offset + bytes}; }
  bool operator==(const FlowValue&) const = default;
};

// A word of memory with a known value.
struct FlowCell {
  FlowValue address;
  FlowValue value;

  bool operator==(const FlowCell&) const = default;
};

// It follows whole 64-bit words only, and forgets whatever it cannot be sure of.
class FlowState {
 public:
  enum class Mode {
    kAllPaths,  // states are merged, so only values from the start can be named
    kOnePath,   // straight-line code, where every new value can get a name of its own
  };

  explicit FlowState(Mode mode);

  const std::optional<FlowValue>& get(Register name) const { return registers_.at(name); }
  void set(Register name, std::optional<FlowValue> value);
  const std::vector<FlowCell>& cells() const { return cells_; }

  // On one path, a word of memory gets its name when it is first read.
  std::optional<FlowValue> read(const Operand& operand);

  void execute(const Instruction& instruction);

  // Forgets the memory that a called function could reach.
  void forget_shared_memory();

  // Keeps only what both know. Returns whether that lost anything.
  bool merge(const FlowState& other);

 private:
  std::optional<FlowValue> fresh();
  std::optional<FlowValue> address_of(const Operand& operand) const;
  std::optional<FlowValue> load(std::optional<FlowValue> address);

  void store(std::optional<FlowValue> address, std::uint64_t size, std::optional<FlowValue> value);
  void write(const Operand& operand, std::optional<FlowValue> value);
  void note_escape(std::optional<FlowValue> value);
  void move_stack(std::uint64_t bytes);
  void clobber(const Instruction& instruction);

  Mode mode_;
  std::array<std::optional<FlowValue>, kRip> registers_;
  std::vector<FlowCell> cells_;
  std::int64_t escaped_from_ =
      INT64_MAX;  // other code may hold stack addresses from this offset up
  std::uint32_t next_symbol_ = FlowValue::kFirstFresh;
};

}  // namespace mpiwhy
