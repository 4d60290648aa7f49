// Runs instructions backwards along one path, from a point where some registers and the memory are
// known. Each value gets a name when it is first met, and undoing a move shows two names to be one.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "arch/architecture.h"
#include "target/memory.h"

namespace mpiwhy {

// A named value plus an offset. Symbol 0 makes it a constant.
struct Term {
  std::uint32_t symbol = 0;
  std::uint64_t offset = 0;

  static Term constant(std::uint64_t value) { return {0, value}; }
  bool is_constant() const { return symbol == 0; }
  Term operator+(std::uint64_t bytes) const { return {symbol, offset + bytes}; }
  bool operator==(const Term&) const = default;
};

class ReverseState {
 public:
  using Terms = std::array<Term, kMaxRegisters>;

  // What has run since this point has overwritten the stack below `stack_pointer`.
  ReverseState(Memory& memory, Address stack_pointer);

  const Architecture& architecture() const { return *architecture_; }
  Term fresh();
  Term get(Register name) const { return find(registers_.at(name)); }
  const Terms& registers() const { return registers_; }
  void forget(Register name) { registers_.at(name) = fresh(); }
  void forget_constant_lanes();

  // Returns false if the two are known to differ: the program did not take this path.
  bool unify(Term a, Term b);
  bool require_saved(const Terms& saved);  // the registers that a callee must give back

  // The operand's value, for an instruction that is about to run.
  Term read(const Operand& operand);

  // Returns false if the path is impossible. `moved` says which way a conditional move went.
  bool undo(const Instruction& instruction, bool moved = true);
  void undo_return();      // from just after a call to just before its callee's return
  void undo_call_entry();  // from a callee's first instruction to just before the call
  void undo_whole_call();  // without looking into the callee
  void note_store(Term address, Term value);
  void note_unknown_stores();

  struct Solved {
    Term term;          // a constant, or else the earliest name that the value is known by
    bool exact = true;  // false if it rests on memory that something unseen may have written
  };

  // What a value still depends on, and so what instructions further back could reveal.
  struct Needs {
    std::vector<std::uint32_t> symbols;
    bool memory = false;  // a load whose store has not been met
    // Equal for two states that would look for the value in the same places. Empty if none is left.
    std::vector<std::uint64_t> key;
  };

  Solved solve(Term term) const;
  Term find(Term term) const;  // by moves alone, with no look at memory
  Needs needs(Term term) const;

 private:
  class Solver;

  struct MemoryAccess {
    enum class Kind : std::uint8_t {
      kLoad,
      kStore,
      kBelowStack,  // all below `address`, which is the stack pointer at a call
      kAnywhere,
    };

    Kind kind;
    Term address;
    Term value;
    std::uint64_t size = kWordSize;
  };

  // result = base + index * scale; if `narrow`, only the low half of that.
  struct Sum {
    Term result, base, index;
    std::uint64_t scale = 0;
    bool narrow = false;
  };

  Term address_of(const Operand& operand);
  Term undo_write(const Operand& target);
  bool equate(const Operand& target, Term written, Term source, bool is_narrow = false);
  bool undo_move(const Operand& target, const Operand& source);
  bool undo_arithmetic(const Step& step);
  bool undo_lanes(const Step& step);
  Term& lane(std::size_t vector, std::size_t half);
  void forget_vector(std::size_t vector);
  void undo_any(const Step& step);
  bool undo_step(const Step& step, bool moved);
  Term& top() { return registers_[architecture_->stack_pointer]; }

  const Architecture* architecture_;
  Memory* memory_;
  Address stack_pointer_;
  std::vector<Term> bindings_;  // by symbol; an unbound symbol stands for itself
  Terms registers_;
  std::map<std::size_t, Term> lanes_;  // two words for each vector register that has been met
  Term thread_pointer_;
  std::vector<MemoryAccess> accesses_;  // the latest first
  std::vector<Sum> sums_;
};

}  // namespace mpiwhy
