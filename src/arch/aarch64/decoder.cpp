#include "arch/aarch64/decoder.h"

#include "arch/aarch64/capstone.h"
#include "arch/aarch64/extensions.h"
#include "arch/aarch64/operands.h"
#include "arch/aarch64/registers.h"
#include "base/containers.h"

namespace mpiwhy::aarch64 {
namespace {

using Names = std::initializer_list<std::string_view>;

constexpr std::uint16_t kVectorSize = 16;
constexpr unsigned kMaxScaleShift = 7;

bool is_among(std::string_view mnemonic, Names names) { return contains(names, mnemonic); }

Operand register_operand(unsigned name) {
  if (name == ARM64_REG_XZR || name == ARM64_REG_WZR) {
    Operand zero = immediate(0);
    zero.size = name == ARM64_REG_XZR ? kWordSize : kHalfWord;
    return zero;
  }
  if (name - ARM64_REG_X0 < kX29) return general(name - ARM64_REG_X0);
  if (name - ARM64_REG_W0 < kSp) return general(name - ARM64_REG_W0, kHalfWord);
  if (name == ARM64_REG_X29 || name == ARM64_REG_X30)
    return general(name == ARM64_REG_X29 ? kX29 : kX30);
  if (name == ARM64_REG_SP || name == ARM64_REG_WSP)
    return general(kSp, name == ARM64_REG_SP ? kWordSize : kHalfWord);
  constexpr auto kBanks =
      std::to_array<std::pair<unsigned, std::uint16_t>>({{ARM64_REG_B0, 1},
                                                         {ARM64_REG_H0, 2},
                                                         {ARM64_REG_S0, 4},
                                                         {ARM64_REG_D0, 8},
                                                         {ARM64_REG_Q0, kVectorSize},
                                                         {ARM64_REG_V0, kVectorSize}});
  for (const auto& [first, size] : kBanks) {
    if (name - first < 32) return {.size = size, .read = true, .vector = name - first};
  }
  return {};
}

// Adds a register to an address, as `how` extends and shifts it. False if an Operand cannot say so.
bool add_index(Operand& address, const Operand& index, const cs_arm64_op& how) {
  if (index.is_immediate()) return true;
  const bool is_shifted = how.shift.type != ARM64_SFT_INVALID;
  if (is_shifted && (how.shift.type != ARM64_SFT_LSL || how.shift.value > kMaxScaleShift))
    return false;
  address.index = index.base;
  address.scale = is_shifted ? 1U << how.shift.value : 1;
  address.index_size = index.size;
  if (how.ext == ARM64_EXT_INVALID) return true;
  address.index_is_signed = how.ext >= ARM64_EXT_SXTB;
  address.index_size =
      1U << (how.ext - (address.index_is_signed ? ARM64_EXT_SXTB : ARM64_EXT_UXTB));
  return true;
}

Operand operand_of(const cs_arm64_op& decoded) {
  if (decoded.type == ARM64_OP_REG) return register_operand(decoded.reg);
  if (decoded.type == ARM64_OP_IMM) {
    const unsigned shift = decoded.shift.type == ARM64_SFT_LSL ? decoded.shift.value : 0;
    return immediate(static_cast<std::uint64_t>(decoded.imm) << shift);
  }
  if (decoded.type != ARM64_OP_MEM) return {};
  Operand memory = memory_at(register_operand(decoded.mem.base).base, decoded.mem.disp);
  if (decoded.mem.index != ARM64_REG_INVALID)
    add_index(memory, register_operand(decoded.mem.index), decoded);
  return memory;
}

Step move_lanes(const Operand& to, const Operand& from, Lane low, std::optional<Lane> high = {}) {
  return {Opcode::kMoveLanes, {written(to), from}, {low, high}};
}

// One register's load or store.
Step transfer(const Operand& to, const Operand& from) {
  if (!to.vector && !from.vector) return {Opcode::kMove, {written(to), from}};
  if (to.size == kWordSize) return move_lanes(to, from, {1});
  if (to.size == kVectorSize) return move_lanes(to, from, {1}, Lane{1, 1});
  return {Opcode::kOther, {written(to), from}};
}

// Works from Capstone's operands. What it says of their being read or written is often wrong.
class Reducer {
 public:
  Reducer(const Disassembly& decoded, Encoding code, Instruction& instruction)
      : decoded_(decoded), name_(decoded.mnemonic), code_(code), instruction_(instruction) {
    operands_.reserve(decoded.operands.size());
    for (const cs_arm64_op& each : decoded.operands) operands_.push_back(operand_of(each));
  }

  void reduce() {
    if (name_.starts_with("prf")) return become({Opcode::kOther});
    if (name_.starts_with("ld") || name_.starts_with("st")) return access_memory();
    if (is_among(name_, {"csel", "csinc", "csinv"}) && select()) return;
    if (auto step = control_step()) return become(std::move(*step));
    if (operands_.size() >= 2) {
      const bool is_general = operands_[0].is_register() && !operands_[1].vector;
      if (auto step = is_general ? integer_step() : vector_step()) return become(std::move(*step));
    }
    const bool only_reads =
        is_among(name_, {"cmp", "cmn", "tst", "ccmp", "ccmn", "fcmp", "fcmpe", "fccmp", "fccmpe"});
    if (!operands_.empty() && !only_reads) operands_[0] = written(operands_[0]);
    become({Opcode::kOther, std::move(operands_)});
  }

 private:
  void become(Step step) { static_cast<Step&>(instruction_) = std::move(step); }

  std::optional<Step> control_step() const {
    if (name_ == "b" || name_ == "bl")
      return Step{name_ == "b" ? Opcode::kJump : Opcode::kCall, operands_};
    if (name_.starts_with("b.") || is_among(name_, {"cbz", "cbnz", "tbz", "tbnz"}))
      return Step{Opcode::kBranch, {operands_.back()}};
    if (name_ == "svc") return Step{Opcode::kSystemCall, {written(general(kX0))}};
    if (name_ == "hlt") return Step{Opcode::kTrap};
    return std::nullopt;
  }

  std::optional<Step> integer_step() const {
    constexpr Pattern kReadThreadPointer{0xffffffe0, 0xd53bd040};
    const Operand to = written(operands_[0]);
    const Operand& from = operands_[1];
    if (const auto made = address_made_by(code_, instruction_.address)) {
      if (code_.is(kAdrp)) return Step{Opcode::kMove, {to, immediate(made->value())}};
      return Step{Opcode::kLoadAddress, {to, memory_at({}, made->value())}};
    }
    if (code_.is(kReadThreadPointer))
      return Step{Opcode::kLoadAddress,
                  {to, {.kind = Operand::Kind::kMemory, .thread_local_base = true}}};
    if (is_among(name_, {"mov", "movz", "sxtw"})) return Step{Opcode::kMove, {to, from}};
    if (name_ == "movn") return Step{Opcode::kMove, {to, immediate(~from.number)}};
    if (name_ == "movk")
      return Step{Opcode::kSetBits, {to, from, immediate(0xffffULL << 16 * code_.field(21, 2))}};
    if (operands_.size() != 3) return std::nullopt;
    const Operand& last = operands_[2];
    if (name_ == "orr" && from.is_immediate() && last.is_immediate())
      return Step{Opcode::kMove, {to, last}};
    if (!from.is_register()) return std::nullopt;
    if (name_ == "lsl" && last.is_immediate() && last.number <= kMaxScaleShift) {
      Operand product = memory_at({}, 0);
      product.index = from.base;
      product.scale = 1U << last.number;
      return Step{Opcode::kLoadAddress, {to, product}};
    }
    return is_among(name_, {"add", "adds", "sub", "subs"}) ? sum_step() : std::nullopt;
  }

  std::optional<Step> sum_step() const {
    const bool adds = name_.starts_with("add");
    const Operand& last = operands_[2];
    Operand sum = memory_at(operands_[1].base, adds ? last.number : -last.number);
    if (!add_index(sum, last, decoded_.operands[2])) return std::nullopt;
    const bool is_plain = !sum.index || (sum.scale == 1 && sum.index_size == operands_[0].size);
    if (is_plain && operands_[0].base == sum.base) {
      Operand changed = operands_[0];
      changed.written = true;
      return Step{adds ? Opcode::kAdd : Opcode::kSubtract, {changed, last}};
    }
    if (!adds && sum.index) return std::nullopt;
    return Step{Opcode::kLoadAddress, {written(operands_[0]), sum}};
  }

  // Compilers move two pointers at once through a vector register.
  std::optional<Step> vector_step() const {
    constexpr Pattern kInsertHighWord{0xfffffc00, 0x4e181c00};
    constexpr Pattern kExtractWord{0xffeffc00, 0x4e083c00};
    constexpr Pattern kDuplicateWord{0xfffffc00, 0x4e080c00};
    constexpr Pattern kMoveLowWord{0xfffefc00, 0x9e660000};  // to or from a general register
    constexpr Pattern kOrVectors{0xffe0fc00, 0x4ea01c00};
    const Operand& to = operands_[0];
    const Operand& from = operands_[1];
    if (code_.is(kInsertHighWord)) return move_lanes(to, from, {0}, Lane{1});
    if (code_.is(kExtractWord))
      return move_lanes(to, from, {1, static_cast<std::uint8_t>(code_.field(20, 1))});
    if (code_.is(kDuplicateWord)) return move_lanes(to, from, {1}, Lane{1});
    if (code_.is(kMoveLowWord)) return move_lanes(to, from, {1});
    if (code_.is(kOrVectors) && name_ == "mov") return transfer(to, from);
    return std::nullopt;
  }

  // As a move of one source, and a conditional move of the other.
  bool select() {
    Operand first = operands_[1];
    Operand second = operands_[2];
    if (!operands_[0].is_register() || (name_ != "csel" && !second.is_immediate())) return false;
    if (name_ != "csel") second.number = name_ == "csinc" ? 1 : UINT64_MAX;
    Operand to = operands_[0];
    to.written = true;
    if (first.base == to.base) std::swap(first, second);
    become({Opcode::kConditionalMove, {to, first}});
    if (second.base != to.base)
      instruction_.parts = {{Opcode::kMove, {written(to), second}}, instruction_};
    return true;
  }

  std::uint16_t bytes_moved_for(const Operand& value) const {
    if (name_.ends_with("sw")) return kHalfWord;
    if (name_.ends_with('h')) return 2;
    return name_.ends_with('b') ? 1 : value.size;
  }

  void access_memory() {
    const bool loads = name_.starts_with("ld");
    const auto is_memory = [](const Operand& each) { return each.is_memory(); };
    if (!any_of(operands_, is_memory)) operands_.back() = memory_at({}, operands_.back().number);
    const auto place = std::find_if(operands_.begin(), operands_.end(), is_memory);
    const bool has_status = name_.starts_with("stx") || name_.starts_with("stlx");
    const std::span<const Operand> values(operands_.begin() + (has_status ? 1 : 0), place);
    const std::uint16_t size = bytes_moved_for(values.front());
    const Operand whole = [&] {
      Operand memory = *place;
      memory.size = size * values.size();
      memory.read = loads;
      memory.written = !loads;
      return memory;
    }();
    // ld1 to st4 take parts of vectors, and an exclusive store may fail.
    const bool is_plain = !has_status && std::isdigit(name_[2]) == 0;
    std::vector<Step> parts;
    Step all{Opcode::kOther};
    for (const Operand& value : values) {
      Operand memory = whole;
      memory.size = size;
      memory.number += parts.size() * size;
      parts.push_back(loads ? transfer(value, memory) : transfer(memory, value));
      all.operands.push_back(loads ? written(value) : value);
    }
    all.operands.push_back(whole);
    if (has_status) all.operands.push_back(written(operands_.front()));
    if (!is_plain) parts = {all};
    // The register that holds the address is loaded last.
    if (loads && whole.base && values.front().base == whole.base)
      std::reverse(parts.begin(), parts.end());
    if (decoded_.writes_back) {
      add_write_back(whole, place + 1 != operands_.end() ? &place[1] : nullptr, parts);
      all.operands.push_back(written(general(*whole.base)));
    }
    if (parts.size() == 1) return become(std::move(parts.front()));
    become(std::move(all));
    instruction_.parts = std::move(parts);
  }

  // Without a later step, the register moves by the displacement before the access.
  static void add_write_back(const Operand& memory, const Operand* later_step,
                             std::vector<Step>& parts) {
    Operand base = general(*memory.base);
    base.written = true;
    if (later_step != nullptr) return parts.push_back({Opcode::kAdd, {base, *later_step}});
    for (Step& part : parts) {
      for (Operand& each : part.operands) each.number -= each.is_memory() ? memory.number : 0;
    }
    parts.insert(parts.begin(), {Opcode::kAdd, {base, immediate(memory.number)}});
  }

  const Disassembly& decoded_;
  std::string_view name_;
  Encoding code_;
  Instruction& instruction_;
  std::vector<Operand> operands_;
};

// adrp x16, PAGE; ldr x17, [x16, OFFSET]; add x16, x16, OFFSET; br x17, perhaps with a hint that
// authenticates x17. A veneer lacks the load, and jumps to x16.
std::optional<Instruction> linkers_jump(Address address, Bytes bytes) {
  constexpr Pattern kLoadSlot{0xffc003ff, 0xf9400211};
  constexpr Pattern kAddOffset{0xffc003ff, 0x91000210};
  constexpr std::uint32_t kJump = 0xd61f0000;
  std::uint8_t length = 0;
  const auto take = [&](Pattern pattern) {
    const auto code = load<Encoding>(bytes, length);
    if (!code || !code->is(pattern)) return std::optional<Encoding>();
    length += kInstructionSize;
    return code;
  };
  const auto page = address_made_by(take({0x1f, kX16}).value_or(Encoding()), address);
  if (!page) return std::nullopt;
  const bool has_slot = take(kLoadSlot).has_value();
  const auto add = take(kAddOffset);
  take(kHint);
  if (!add || !take({UINT32_MAX, kJump | (has_slot ? kX17 : kX16) << 5U})) return std::nullopt;
  const std::uint64_t number = page->value() + add->field(10, 12);
  return Instruction{{Opcode::kJump,
                      {has_slot ? memory_at({}, number, kWordSize) : immediate(number),
                       written(general(kX16)), written(general(kX17))}},
                     address,
                     length};
}

}  // namespace

std::optional<Instruction> decode(Address address, Bytes bytes) {
  const auto code = load<Encoding>(bytes);
  if (!code || !address.is_aligned(kInstructionSize)) return std::nullopt;
  if (auto jump = linkers_jump(address, bytes)) return jump;
  if (auto step = step_of_extension(*code))
    return Instruction{std::move(*step), address, kInstructionSize};
  const auto decoded = disassemble(address, *code);
  if (!decoded) return Instruction{step_of_unknown(*code), address, kInstructionSize};
  Instruction instruction{{}, address, kInstructionSize};
  Reducer(*decoded, *code, instruction).reduce();
  return instruction;
}

}  // namespace mpiwhy::aarch64
