// Works out a value of a ReverseState from the loads and stores on its path, and from the memory
// as it is now. Nothing is cached: an address that is learned later may change the answer.
#include <map>

#include "process/reverse_state.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kStackReach = 8U << 20U;  // from the stack pointer, either way
constexpr std::size_t kMaxNeeds = 16;

// Separate the parts of a key.
enum KeyMark : std::uint64_t { kInRegister = 1, kInLane, kInMemory, kInSum, kFixed };

}  // namespace

class ReverseState::Solver {
 public:
  explicit Solver(const ReverseState& state) : state_(state), accesses_(state.accesses_) {}

  Solved solve(Term term) {
    Solved result{state_.find(term)};
    // A name that was met while it was being solved may have got its value since.
    for (std::size_t round = 0; !result.term.is_constant() && round < kMaxNeeds; ++round) {
      const std::uint32_t symbol = result.term.symbol;
      const auto [known, is_new] = solved_.try_emplace(symbol, Solved{Term{symbol}});
      if (is_new) known->second = solve_symbol(symbol);
      if (known->second.term.symbol == symbol) break;
      result = {known->second.term + result.term.offset, result.exact && known->second.exact};
    }
    return result;
  }

  // Returns whether anything further back can still reveal the value.
  bool add_needs(Term wanted, Needs& needs) {
    const Term term = solve(wanted).term;
    if (term.is_constant()) {
      needs.key.insert(needs.key.end(), {kFixed, term.offset});
      return true;
    }
    if (needs.symbols.size() == kMaxNeeds) return false;
    needs.symbols.push_back(term.symbol);
    const std::size_t length = needs.key.size();
    for (std::size_t i = 0; i < state_.architecture().general_count(); ++i) {
      const Term held = state_.find(state_.registers_[i]);
      if (held.symbol == term.symbol)
        needs.key.insert(needs.key.end(), {kInRegister, i, term.offset - held.offset});
    }
    for (const auto& [index, value] : state_.lanes_) {
      if (state_.find(value).symbol == term.symbol)
        needs.key.insert(needs.key.end(), {kInLane, index, offset_from(value, term)});
    }
    if (needs.key.size() != length) return true;
    for (const Sum& sum : state_.sums_) {
      if (state_.find(sum.result).symbol != term.symbol) continue;
      needs.key.insert(needs.key.end(), {kInSum, sum.scale, offset_from(sum.result, term)});
      return add_needs(sum.base, needs) && add_needs(sum.index, needs);
    }
    for (std::size_t i = accesses_.size(); i-- > 0;) {
      if (!holds(i, term.symbol) || accesses_[i].kind != Kind::kLoad || earlier(i).is_overwritten)
        continue;
      needs.memory = true;
      needs.key.insert(needs.key.end(), {kInMemory, offset_from(accesses_[i].value, term)});
      return add_needs(accesses_[i].address, needs);
    }
    return false;
  }

 private:
  using Kind = MemoryAccess::Kind;

  enum class Relation { kApart, kSame, kOverwrites, kMayOverwrite };

  // The nearest access to the same bytes, in one direction.
  struct Neighbour {
    const MemoryAccess* access = nullptr;
    bool is_overwritten = false;
    bool exact = true;
  };

  bool holds(std::size_t index, std::uint32_t symbol) const {
    return state_.find(accesses_[index].value).symbol == symbol;
  }

  std::uint64_t offset_from(Term value, Term term) const {
    return term.offset - state_.find(value).offset;
  }

  Relation relate(Term address, std::uint64_t size, const MemoryAccess& other) {
    if (other.kind == Kind::kAnywhere) return Relation::kMayOverwrite;
    const Term start = solve(other.address).term;
    const std::uint64_t below = start.offset - address.offset;
    if (other.kind == Kind::kBelowStack) {
      const bool is_below = start.symbol == address.symbol && below != 0 && below <= kStackReach;
      return is_below && (!address.is_constant() || is_on_stack(Address(address.offset)))
                 ? Relation::kOverwrites
                 : Relation::kApart;
    }
    const bool writes = other.kind == Kind::kStore;
    if (start.symbol != address.symbol) return writes ? Relation::kMayOverwrite : Relation::kApart;
    if (below == 0 && other.size == size) return Relation::kSame;
    return writes && (below < size || -below < other.size) ? Relation::kOverwrites
                                                           : Relation::kApart;
  }

  bool is_on_stack(Address address) const {
    return state_.memory_->mapping_at(address) == state_.memory_->mapping_at(state_.stack_pointer_);
  }

  Neighbour earlier(std::size_t index) {
    const Solved address = solve(accesses_[index].address);
    Neighbour found{nullptr, false, address.exact};
    for (std::size_t i = index + 1; i < accesses_.size(); ++i) {
      const Relation relation = relate(address.term, accesses_[index].size, accesses_[i]);
      if (relation == Relation::kMayOverwrite) found.exact = false;
      if (relation == Relation::kSame) found.access = &accesses_[i];
      found.is_overwritten = relation == Relation::kOverwrites;
      if (found.access != nullptr || found.is_overwritten) break;
    }
    return found;
  }

  // What the bytes of an access held: as a later load saw them, or as they still are.
  std::optional<Solved> later(std::size_t index) {
    const std::uint64_t size = accesses_[index].size;
    auto [address, exact] = solve(accesses_[index].address);
    for (std::size_t i = index; i-- > 0;) {
      const Relation relation = relate(address, size, accesses_[i]);
      if (relation == Relation::kMayOverwrite) exact = false;
      if (relation == Relation::kOverwrites) return std::nullopt;
      if (relation != Relation::kSame) continue;
      if (accesses_[i].kind == Kind::kStore) return std::nullopt;
      const Term seen = state_.find(accesses_[i].value);
      if (seen.is_constant()) return Solved{seen, exact};
    }
    const Address where(address.offset);
    std::uint64_t content = 0;
    if (!address.is_constant() ||
        state_.memory_->read_some(where, buffer_of(content).first(size)) != size) {
      return std::nullopt;
    }
    const bool is_in_frame = is_on_stack(where) && where - state_.stack_pointer_ < kStackReach;
    return Solved{Term::constant(content),
                  exact && (is_in_frame || !state_.memory_->mapping_at(where)->writable)};
  }

  std::optional<Solved> add_up(const Sum& sum) {
    Solved base = solve(sum.base);
    Solved index = solve(sum.index);
    if (sum.scale == 1 && base.term.is_constant()) std::swap(base, index);
    if (!index.term.is_constant()) return std::nullopt;
    Solved total{base.term + index.term.offset * sum.scale, base.exact && index.exact};
    if (!sum.narrow) return total;
    total.term.offset &= UINT32_MAX;
    // Whether a negative int was extended with its sign is not recorded.
    if (!total.term.is_constant() || total.term.offset > INT32_MAX) return std::nullopt;
    return total;
  }

  Solved solve_symbol(std::uint32_t symbol) {
    Solved best{Term{symbol}};
    const auto worth = [&](const Solved& each) {
      if (each.term.is_constant()) return each.exact ? 3 : 2;
      return each.term.symbol != symbol ? 1 : 0;
    };
    const auto consider = [&](Term name, std::optional<Solved> value) {
      if (value && worth(*value) > worth(best))
        best = {value->term + -state_.find(name).offset, value->exact};
    };
    for (const Sum& sum : state_.sums_) {
      if (state_.find(sum.result).symbol == symbol) consider(sum.result, add_up(sum));
    }
    for (std::size_t i = 0; i < accesses_.size() && !(best.term.is_constant() && best.exact); ++i) {
      const MemoryAccess& access = accesses_[i];
      if (!holds(i, symbol)) continue;
      if (access.kind == Kind::kLoad || access.size == kWordSize) consider(access.value, later(i));
      if (access.kind != Kind::kLoad) continue;
      if (const Neighbour before = earlier(i); before.access != nullptr) {
        const Solved value = solve(before.access->value);
        consider(access.value, Solved{value.term, value.exact && before.exact});
      }
    }
    return best;
  }

  const ReverseState& state_;
  const std::vector<MemoryAccess>& accesses_;
  std::map<std::uint32_t, Solved> solved_;
};

ReverseState::Solved ReverseState::solve(Term term) const { return Solver(*this).solve(term); }

ReverseState::Needs ReverseState::needs(Term term) const {
  Needs needs;
  if (!Solver(*this).add_needs(term, needs)) needs.key.clear();
  return needs;
}

}  // namespace mpiwhy
