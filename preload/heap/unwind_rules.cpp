#include "preload/heap/unwind_rules.h"

#include <link.h>

#include <cstring>
#include <span>

#include "known/library_names.h"

namespace mpiwhy::heap {
namespace {

constexpr std::uint8_t kRelativeInt32 = 0x1b;       // DW_EH_PE_pcrel | DW_EH_PE_sdata4
constexpr std::uint8_t kTableRelativeInt32 = 0x3b;  // DW_EH_PE_datarel | DW_EH_PE_sdata4

struct Cursor {
  Word at;

  template <typename T>
  T take() {
    T value;
    std::memcpy(&value, pointer_to<void>(at), sizeof value);
    at += sizeof value;
    return value;
  }

  Word number(bool is_signed = false) {
    Word value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const auto byte = take<std::uint8_t>();
      value |= Word{byte & 0x7fU} << shift;
      if ((byte & 0x80U) != 0) continue;
      if (is_signed && (byte & 0x40U) != 0 && shift < 57) value |= ~Word{0} << (shift + 7);
      break;
    }
    return value;
  }

  void skip_block() {
    const Word length = number();
    at += length;
  }
};

// Runs the call frame instructions, for the three registers that matter.
class FrameProgram {
 public:
  FrameProgram(Word location, Word goal, Word code_unit, Word data_unit)
      : location_(location), goal_(goal), code_unit_(code_unit), data_unit_(data_unit) {}

  void run(Cursor code, Word end) {
    while (code.at < end && location_ <= goal_ && is_understood_) step(code);
  }

  UnwindRule rule() const {
    const bool has_base = row_.base == host::kStackPointer || row_.base == host::kFramePointer;
    const Word words = row_.offset / sizeof(Word);
    const auto places = host::pack(row_.saved, words);
    if (!is_understood_ || !has_base || words >> UnwindRule::kFrameBits != 0 || !places) return {};
    return {
        row_.base == host::kStackPointer ? UnwindRule::kStackPointer : UnwindRule::kFramePointer,
        static_cast<std::uint32_t>(words), static_cast<std::uint32_t>(*places)};
  }

 private:
  struct Row {
    Word base = 0;
    Word offset = 0;
    host::SavedPlaces saved;
  };

  void save(Word number, Word units_below) {
    place(number, units_below * data_unit_ / sizeof(Word));
  }

  void place(Word number, Word words_below) {
    if (number == host::kFramePointer) row_.saved.frame_pointer = words_below;
    if (number == host::kReturnAddress) row_.saved.return_address = words_below;
  }

  // The register is kept in some other way than in a slot of the frame.
  void lose(Word number) { place(number, host::SavedPlaces::kLost); }

  void advance(Word units) { location_ += units * code_unit_; }

  void step(Cursor& code) {
    const auto byte = code.take<std::uint8_t>();
    const unsigned low = byte & 0x3fU;
    switch (byte >> 6U) {
      case 1: return advance(low);              // advance_loc
      case 2: return save(low, code.number());  // offset
      case 3: return save(low, 0);              // restore
      default: break;
    }
    switch (low) {
      case 0x00:
      case 0x2d: return;  // AARCH64_negate_ra_state: every return address is stripped
      case 0x02: return advance(code.take<std::uint8_t>());
      case 0x03: return advance(code.take<std::uint16_t>());
      case 0x04: return advance(code.take<std::uint32_t>());
      case 0x05:    // offset_extended
      case 0x11: {  // offset_extended_sf
        const Word number = code.number();
        return save(number, code.number(low == 0x11));
      }
      case 0x06:                                 // restore_extended
      case 0x08: return save(code.number(), 0);  // same_value
      case 0x07: return lose(code.number());     // undefined
      case 0x0a:                                 // remember_state
        is_understood_ = depth_ < remembered_.size();
        if (is_understood_) remembered_[depth_++] = row_;
        return;
      case 0x0b:  // restore_state
        is_understood_ = depth_ > 0;
        if (is_understood_) row_ = remembered_[--depth_];
        return;
      case 0x0c: row_.base = code.number(); [[fallthrough]];     // def_cfa
      case 0x0e: row_.offset = code.number(); return;            // def_cfa_offset
      case 0x0d: row_.base = code.number(); return;              // def_cfa_register
      case 0x10: lose(code.number()); return code.skip_block();  // expression
      case 0x2e: code.number(); return;                          // GNU_args_size
      default: is_understood_ = false;
    }
  }

  Word location_;
  Word goal_;
  Word code_unit_;  // in bytes
  Word data_unit_;
  Row row_;
  std::array<Row, 4> remembered_;
  std::size_t depth_ = 0;
  bool is_understood_ = true;
};

// .eh_frame_hdr has a sorted table of functions and their entries. 0 if the address is before all.
Word find_entry(Word header, Word address) {
  struct Pair {
    std::int32_t function, entry;
  };
  Cursor cursor{header};
  if (cursor.take<std::array<std::uint8_t, 4>>() !=
      std::array<std::uint8_t, 4>{1, kRelativeInt32, 3, kTableRelativeInt32})
    return 0;
  cursor.take<std::int32_t>();
  const auto count = cursor.take<std::uint32_t>();
  const Pair* table = pointer_to<const Pair>(cursor.at);
  const Pair* after = std::partition_point(
      table, table + count, [&](const Pair& each) { return header + each.function <= address; });
  return after == table ? 0 : header + after[-1].entry;
}

// It takes only the forms that compilers give: any other ends the stack.
UnwindRule rule_in(Word entry, Word address) {
  Cursor own{entry};
  const Word own_end = entry + sizeof(std::uint32_t) + own.take<std::uint32_t>();
  Cursor common{entry + sizeof(std::uint32_t) - own.take<std::uint32_t>()};
  const Word function = entry + 2 * sizeof(std::uint32_t) + own.take<std::int32_t>();
  if (address - function >= own.take<std::uint32_t>()) return {};
  own.skip_block();

  const auto length = common.take<std::uint32_t>();
  const Word common_end = common.at + length;
  common.at += sizeof(std::uint32_t) + 1;
  const std::string_view augmentation = pointer_to<const char>(common.at);
  common.at += augmentation.size() + 1;
  if (!augmentation.starts_with('z') || !augmentation.ends_with('R')) return {};
  const Word code_unit = common.number();
  const Word data_unit = -common.number(true);
  if (common.number() != host::kReturnAddress) return {};
  common.skip_block();
  if (*pointer_to<std::uint8_t>(common.at - 1) != kRelativeInt32) return {};

  FrameProgram program(function, address, code_unit, data_unit);
  program.run(common, common_end);
  program.run(own, own_end);
  return program.rule();
}

Owner owner_of_file(std::string_view path) {
  std::string_view name = path;
  name.remove_prefix(path.rfind('/') + 1);
  const auto starts_name = [&](std::string_view word) { return name.starts_with(word); };
  if (any_word(kLanguageLibraries, starts_name) || any_word(kMpiBindings, starts_name) ||
      name.starts_with("libmpiwhy-"))
    return Owner::kRuntime;
  // libmpiP and libmpiprof are no part of MPI.
  const auto is_first_word = [&](std::string_view word) {
    const char next = name.size() > word.size() ? static_cast<char>(name[word.size()] | ' ') : '.';
    return starts_name(word) && (next < 'a' || next > 'z');
  };
  if (any_word(kMpiLibraries, is_first_word) || name.starts_with("mca_")) return Owner::kMpi;
  return is_installed_path(path) ? Owner::kLibrary : Owner::kProgram;
}

}  // namespace

UnwindRule read_unwind_rule(Word return_address) {
  struct Search {
    Word address;
    UnwindRule rule;
  } search{return_address - 1, {.owner = static_cast<std::uint32_t>(Owner::kLibrary)}};
  const auto visit = [](dl_phdr_info* module, std::size_t /*size*/, void* data) {
    auto& [address, rule] = *static_cast<Search*>(data);
    bool holds_it = false;
    Word header = 0;
    for (const Elf64_Phdr& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
      const Word start = module->dlpi_addr + segment.p_vaddr;
      holds_it = holds_it || (segment.p_type == PT_LOAD && address - start < segment.p_memsz);
      if (segment.p_type == PT_GNU_EH_FRAME) header = start;
    }
    if (!holds_it) return 0;
    if (const Word entry = header != 0 ? find_entry(header, address) : 0)
      rule = rule_in(entry, address);
    // The program has no name here. An interpreter's blocks are a library's, not the user's.
    const bool is_python = *module->dlpi_name == '\0' &&
                           std::string_view(program_invocation_short_name).starts_with("python");
    rule.owner =
        static_cast<std::uint32_t>(is_python ? Owner::kLibrary : owner_of_file(module->dlpi_name));
    return 1;
  };
  dl_iterate_phdr(visit, &search);
  return search.rule;
}

}  // namespace mpiwhy::heap
