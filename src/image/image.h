// One program or library, parsed once and on demand, and shared by every process that loads it.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "image/call_frames.h"
#include "image/dynamic_table.h"
#include "image/elf_file.h"
#include "image/source_lines.h"
#include "image/symbol_index.h"

namespace mpiwhy {

class Image {
 public:
  Image(std::unique_ptr<ElfFile> file, std::string sysroot);

  const ElfFile& file() const { return *file_; }
  const DynamicTable& dynamic() const { return dynamic_; }
  CallFrames& call_frames() { return call_frames_; }

  // Its own .symtab, or else that of its debug file.
  SymbolTable full_symbols();
  std::optional<Symbol> symbol_at(std::uint64_t address);
  std::optional<FunctionBounds> function_at(std::uint64_t address);

  // Null without debug information. Unpacking a system library's takes longer than all the rest
  // of a report, so that is done only on request.
  SourceLines* source_lines(bool system_too);

  // The first constant string that holds the marker, whole.
  std::optional<std::string_view> find_string(std::string_view marker) const;

  // Caches what a higher layer works out from this file alone, for all processes that load it.
  // The type is the cache's key, so each caller needs a type of its own.
  template <typename Facts, typename Make>
  Facts& facts(Make make) {
    for (const auto& [type, known] : facts_) {
      if (type == &kTypeMark<Facts>) return *static_cast<Facts*>(known.get());
    }
    const auto made = std::make_shared<Facts>(make());
    facts_.emplace_back(&kTypeMark<Facts>, made);
    return *made;
  }
  template <typename Facts>
  Facts& facts() {
    return facts<Facts>([] { return Facts(); });
  }

 private:
  template <typename Facts>
  static constexpr char kTypeMark = 0;

  ElfFile* debug_file();

  std::unique_ptr<ElfFile> file_;
  std::string sysroot_;
  DynamicTable dynamic_;
  CallFrames call_frames_;
  std::optional<std::unique_ptr<ElfFile>> debug_file_;  // set once it has been looked for
  std::optional<SymbolIndex> symbols_;
  std::optional<SourceLines> source_lines_;
  std::vector<std::pair<const void*, std::shared_ptr<void>>> facts_;
};

}  // namespace mpiwhy
