#include "process/jump_tables.h"

#include "base/containers.h"

namespace mpiwhy {
namespace {

constexpr int kMaxTableSetup = 8;  // instructions before its jump
constexpr std::uint64_t kMaxTableSize = 1U << 16U;

// Position-independent code keeps each case as a distance.
struct JumpTable {
  Address entries;
  Address origin;
  std::uint64_t entry_size = kHalfWord;
  std::uint64_t scale = 1;
  bool is_signed = true;
  std::optional<std::uint64_t> count;
};

// The instructions before a jump, the last first, as far as no other way leads into them.
class TableSetup {
 public:
  TableSetup(Code& code, const Instruction& jump)
      : code_(code), listing_(code.listing(jump.address)) {
    auto each = std::find(listing_.rbegin(), listing_.rend(), &jump);
    if (each != listing_.rend()) ++each;
    for (; each != listing_.rend() && run_.size() < kMaxTableSetup && !(*each)->transfers_control();
         ++each)
      run_.push_back(*each);
    if (each != listing_.rend()) before_ = *each;
  }

  // The table's address is taken just before, and its distances count from the table itself.
  std::optional<JumpTable> counted_from_table() const {
    const auto* read = find_first(run_, [](const Instruction* each) {
      const Operand* entry = each->operands.size() >= 2 ? &each->operands[1] : nullptr;
      return entry != nullptr && entry->is_memory() && entry->scale == kHalfWord &&
             entry->size == kHalfWord && entry->number == 0;
    });
    const auto table =
        read != nullptr ? address_in((*read)->operands[1].base, **read) : std::nullopt;
    return table ? std::optional(JumpTable{*table, *table}) : std::nullopt;
  }

  // The jump's register is a label plus a scaled entry.
  std::optional<JumpTable> counted_from_label(const Instruction& jump) const {
    const Instruction* sum = writer_of(jump.operands.front().base, jump);
    if (sum == nullptr ||
        (sum->operation != Opcode::kLoadAddress && sum->operation != Opcode::kAdd))
      return std::nullopt;
    const Operand& term = sum->operands[1];
    const bool is_in_place = sum->operation == Opcode::kAdd;
    const auto origin = address_in(is_in_place ? sum->operands[0].base : term.base, *sum);
    const Instruction* read = writer_of(is_in_place ? term.base : term.index, *sum);
    if (!origin || read == nullptr || read->operation != Opcode::kMove) return std::nullopt;
    const Operand& entry = read->operands[1];
    const auto table = entry.index ? code_.fixed_base(*read) : std::nullopt;
    if (!table || entry.size > kHalfWord) return std::nullopt;
    return JumpTable{*table,
                     *origin,
                     entry.size,
                     is_in_place ? 1U : term.scale,
                     term.index_is_signed || entry.size == kHalfWord,
                     count_of(*entry.index, *read)};
  }

 private:
  const Instruction* writer_of(std::optional<Register> name, const Instruction& user) const {
    const auto* found = find_first(run_, [&](const Instruction* each) {
      return each->address < user.address && each->writes(name);
    });
    return found != nullptr ? *found : nullptr;
  }

  std::optional<Address> address_in(std::optional<Register> name, const Instruction& user) const {
    const Instruction* writer = writer_of(name, user);
    if (writer == nullptr || writer->operation != Opcode::kLoadAddress ||
        !writer->operands[1].is_fixed_memory())
      return std::nullopt;
    return Address(writer->operands[1].number);
  }

  // From the comparison of the index, before the branch that goes to this run or falls into it.
  std::optional<std::uint64_t> count_of(Register index, const Instruction& read) const {
    const Instruction* copy = writer_of(index, read);
    if (copy != nullptr && (copy->operation != Opcode::kMove || !copy->operands[1].is_register()))
      return std::nullopt;
    if (copy != nullptr) index = *copy->operands[1].base;
    const auto leads_here = [&](const Instruction* each) {
      return each->operation == Opcode::kBranch &&
             (each == before_ || Address(each->operands.front().number) == run_.back()->address);
    };
    const auto branch = std::find_if(listing_.begin() + 1, listing_.end(), leads_here);
    if (branch == listing_.end()) return std::nullopt;
    const std::vector<Operand>& compared = branch[-1]->operands;
    const bool is_bound = branch[-1]->operation == Opcode::kOther && compared.size() == 2 &&
                          compared[0].base == index && !compared[0].written &&
                          compared[1].is_immediate();
    return is_bound ? std::optional(compared[1].number + 1) : std::nullopt;
  }

  Code& code_;
  const std::vector<const Instruction*>& listing_;
  std::vector<const Instruction*> run_;
  const Instruction* before_ = nullptr;
};

std::optional<JumpTable> table_of(Code& code, const Instruction& jump) {
  const TableSetup setup(code, jump);
  return code.architecture().counts_cases_from_label ? setup.counted_from_label(jump)
                                                     : setup.counted_from_table();
}

// A table ends no later than at the function's next one.
std::uint64_t size_of(Code& code, const Instruction& jump, const JumpTable& table) {
  if (table.count) return std::min(*table.count * table.entry_size, kMaxTableSize);
  std::uint64_t size = kMaxTableSize;
  for (const Instruction* each : code.listing(jump.address)) {
    const auto other = each->operation == Opcode::kJump && !code.destination(*each)
                           ? table_of(code, *each)
                           : std::nullopt;
    if (other && other->entries > table.entries)
      size = std::min(size, other->entries - table.entries);
  }
  return size;
}

}  // namespace

std::set<Address> targets_in_table(Code& code, const Instruction& jump) {
  std::set<Address> targets;
  const auto table = table_of(code, jump);
  if (!table) return targets;
  const Bytes entries =
      slice(code.process().constant_bytes(table->entries), 0, size_of(code, jump, *table));
  for (std::uint64_t at = 0; at + table->entry_size <= entries.size(); at += table->entry_size) {
    std::uint64_t entry = 0;
    std::memcpy(&entry, entries.data() + at, table->entry_size);
    const Address target =
        table->origin + extended(entry, table->entry_size, table->is_signed) * table->scale;
    if (!code.process().is_code(target)) break;
    targets.insert(target);
  }
  return targets;
}

}  // namespace mpiwhy
