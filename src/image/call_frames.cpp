#include "image/call_frames.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <cstdlib>
#include <memory>

namespace mpiwhy {
namespace {

DwarfExpression copy_expression(const Dwarf_Op* operations, std::size_t count) {
  DwarfExpression expression;
  for (const Dwarf_Op& each : std::span(operations, count)) {
    expression.push_back({each.atom, each.number, each.number2});
  }
  return expression;
}

// .eh_frame_hdr, in the one encoding that linkers write. Offsets count from its start.
struct SearchHeader {
  std::uint8_t version, frame_encoding, count_encoding, table_encoding;
  std::int32_t frames;
  std::uint32_t count;
};
struct SearchEntry {
  std::int32_t function, description;
};
struct DescriptionHead {
  std::uint32_t length, common_entry;
  std::int32_t function;  // counted from this field
  std::uint32_t size;
};

}  // namespace

CallFrames::~CallFrames() {
  if (tables_ != nullptr) dwarf_cfi_end(tables_);
}

const UnwindRule* CallFrames::rule_at(std::uint64_t address) {
  auto known = rules_.find(address);
  if (known == rules_.end()) known = rules_.emplace(address, read_rule(address)).first;
  return known->second ? &*known->second : nullptr;
}

std::optional<UnwindRule> CallFrames::read_rule(std::uint64_t address) {
  if (tables_ == nullptr) tables_ = dwarf_getcfi_elf(file_.handle());
  Dwarf_Frame* frame = nullptr;
  if (tables_ == nullptr || dwarf_cfi_addrframe(tables_, address, &frame) != 0) return std::nullopt;
  const std::unique_ptr<Dwarf_Frame, decltype(&std::free)> owner(frame, &std::free);

  UnwindRule rule;
  const int return_address = dwarf_frame_info(frame, nullptr, nullptr, &rule.is_signal_frame);
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  if (dwarf_frame_cfa(frame, &operations, &count) != 0 || count == 0) return std::nullopt;
  rule.frame_address = copy_expression(operations, count);
  const Architecture& architecture = *file_.head().architecture;
  const Register program_counter = architecture.program_counter;
  rule.registers.resize(program_counter + 1);
  for (Register number = 0; number <= program_counter; ++number) {
    const int column = number == program_counter ? return_address : number;
    std::array<Dwarf_Op, 3> space{};
    if (dwarf_frame_register(frame, column, space.data(), &operations, &count) != 0) {
      return std::nullopt;
    }
    rule.registers.at(number) = copy_expression(operations, count);
    // libdw gives null for "same value": the return address is still in the link register.
    if (number == program_counter && architecture.link_register && operations == nullptr)
      rule.registers.at(number) = {{DW_OP_regx, static_cast<std::uint64_t>(column)}};
  }
  return rule;
}

std::optional<FunctionBounds> CallFrames::function_at(std::uint64_t address) const {
  const Elf64_Phdr* segment = file_.head().segment(PT_GNU_EH_FRAME);
  if (segment == nullptr) return std::nullopt;
  const std::uint64_t base = segment->p_vaddr;
  const auto header = load<SearchHeader>(file_.at(base));
  if (!header || header->count_encoding != DW_EH_PE_udata4 ||
      header->table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4)) {
    return std::nullopt;
  }
  const Bytes table =
      slice(file_.at(base), sizeof(SearchHeader), header->count * sizeof(SearchEntry));
  std::optional<SearchEntry> below;
  for (std::uint64_t low = 0, high = table.size() / sizeof(SearchEntry); low < high;) {
    const std::uint64_t middle = low + (high - low) / 2;
    const auto entry = *load<SearchEntry>(table, middle * sizeof(SearchEntry));
    if (base + entry.function <= address) {
      below = entry;
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  if (!below) return std::nullopt;
  const std::uint64_t start = base + below->function;
  const std::uint64_t where = base + below->description;
  const auto head = load<DescriptionHead>(file_.at(where));
  if (!head || where + offsetof(DescriptionHead, function) + head->function != start ||
      address - start >= head->size) {
    return std::nullopt;
  }
  return FunctionBounds{start, head->size};
}

}  // namespace mpiwhy
