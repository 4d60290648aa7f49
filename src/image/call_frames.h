// A file's call frame information: the bounds of its functions, and how to unwind each address.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "image/elf_file.h"

struct Dwarf_CFI_s;

namespace mpiwhy {

struct DwarfOperation {
  std::uint8_t code = 0;  // DW_OP_*
  std::uint64_t first = 0;
  std::uint64_t second = 0;
};
using DwarfExpression = std::vector<DwarfOperation>;

struct UnwindRule {
  DwarfExpression frame_address;  // the CFA
  // Where the caller's registers are. Empty for a register that this function has not moved.
  std::vector<DwarfExpression> registers;
  bool is_signal_frame = false;
};

struct FunctionBounds {
  std::uint64_t start = 0;
  std::uint64_t size = 0;
};

class CallFrames {
 public:
  explicit CallFrames(ElfFile& file) : file_(file) {}
  CallFrames(const CallFrames&) = delete;
  CallFrames& operator=(const CallFrames&) = delete;
  ~CallFrames();

  // Null where the file has no rule.
  const UnwindRule* rule_at(std::uint64_t address);

  // From .eh_frame_hdr, which survives stripping. A function's cold part counts as another
  // function.
  std::optional<FunctionBounds> function_at(std::uint64_t address) const;

 private:
  std::optional<UnwindRule> read_rule(std::uint64_t address);

  ElfFile& file_;
  Dwarf_CFI_s* tables_ = nullptr;
  std::unordered_map<std::uint64_t, std::optional<UnwindRule>> rules_;
};

}  // namespace mpiwhy
