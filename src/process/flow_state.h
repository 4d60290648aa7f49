// What is known of registers and memory at one instruction, in terms of values that are unknown
// but named, such as "the first argument, minus 16".
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "arch/architecture.h"

namespace mpiwhy {

inline constexpr std::uint32_t kMaxArguments = 12;

struct FlowValue {
  static constexpr std::uint32_t kConstant = 0;  // the offset is the whole value
  static constexpr std::uint32_t kStack = 1;     // the stack pointer where the flow began
  static constexpr std::uint32_t kArgument = 2;  // one for each argument that is being followed
  // One for each callee-saved register and the link register: what it held at the start.
  static constexpr std::uint32_t kOnEntry = kArgument + kMaxArguments;
  static constexpr std::uint32_t kFirstFresh = kOnEntry + kMaxRegisters;

  std::uint32_t symbol = kConstant;
  std::uint64_t offset = 0;
  bool narrow = false;        // only the low 32 bits are this value's
  bool or_untouched = false;  // on other paths, this register still holds what it did at the start

  // On other paths it is a small negative int. So a binding translates MPI_ANY_TAG and the like.
  bool or_negative = false;

  static FlowValue argument(std::uint32_t index) { return {kArgument + index}; }
  bool is_argument() const { return symbol >= kArgument && symbol < kOnEntry; }
  FlowValue operator+(std::uint64_t bytes) const {
    return {symbol, offset + bytes, narrow, false, or_negative};
  }
  bool operator==(const FlowValue&) const = default;
};

using MaybeValue = std::optional<FlowValue>;

// Four or eight bytes of memory with a known value.
struct FlowCell {
  FlowValue address;
  FlowValue value;
  std::uint64_t size = kWordSize;

  bool operator==(const FlowCell&) const = default;
};

// Follows words and their low halves, and forgets whatever it cannot be sure of.
class FlowState {
 public:
  enum class Mode {
    kAllPaths,  // states are merged, so only values from the start can be named
    kOnePath,   // straight-line code, where every new value can get a name of its own
  };

  FlowState(const Architecture& architecture, Mode mode);

  MaybeValue get(Register name) const;
  MaybeValue stack_pointer() const { return get(architecture_->stack_pointer); }
  void set(Register name, MaybeValue value);
  const std::vector<FlowCell>& cells() const { return cells_; }

  // The argument that a callee-saved register holds, unless it has not been touched yet.
  MaybeValue get_if_touched(Register name) const;

  // An argument's register or stack slot: at a function's entry, or just before a call.
  void set_argument(std::size_t index, FlowValue value);
  MaybeValue argument_on_entry(std::size_t index);
  MaybeValue argument_for_call(std::size_t index) { return argument(index, 0); }

  // On one path, memory gets its name when it is first read.
  MaybeValue read(const Operand& operand);

  void execute(const Instruction& instruction);

  // For a call whose callee is executed too: the callee gives back the registers that it must.
  void step_into_call() { move_stack(-architecture_->pushed_by_call()); }
  void step_out_of_call(const FlowState& before);

  // Forgets the memory that a called function could reach.
  void forget_shared_memory();

  // An escaped local is taken to reach to the top of the frame, since its size is unknown. With
  // this, it ends before a slot that holds an argument, unless that slot's own address escapes.
  void trust_spilled_arguments(bool trusts) { trusts_spills_ = trusts; }

  // Keeps only what both know. Returns whether that lost anything.
  bool merge(const FlowState& other);

 private:
  MaybeValue fresh();
  MaybeValue address_of(const Operand& operand) const;
  MaybeValue load(MaybeValue address, std::uint64_t size = kWordSize);
  bool has_escaped(const FlowCell& cell) const;

  void store(MaybeValue address, std::uint64_t size, MaybeValue value);
  void write(const Operand& operand, MaybeValue value);
  void note_escape(MaybeValue value);
  void move_stack(std::uint64_t bytes);
  void clobber(const Step& step);
  void execute_step(const Step& step);
  MaybeValue argument(std::size_t index, std::uint64_t pushed);

  const Architecture* architecture_;
  Mode mode_;
  std::vector<MaybeValue> registers_;
  std::vector<FlowCell> cells_;
  // Other code may hold the addresses of locals from this offset up, or of the stack's arguments.
  std::int64_t escaped_from_ = INT64_MAX;
  bool arguments_escaped_ = false;
  bool trusts_spills_ = false;
  std::vector<std::uint64_t> escaped_offsets_;  // noted only if spills are trusted
  std::uint32_t next_symbol_ = FlowValue::kFirstFresh;
};

}  // namespace mpiwhy
