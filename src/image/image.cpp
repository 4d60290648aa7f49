#include "image/image.h"

#include <unistd.h>

#include <filesystem>

#include "base/error.h"
#include "image/container_files.h"
#include "image/debuginfod.h"

namespace mpiwhy {
namespace {

constexpr std::string_view kSystemDebugFolder = "/usr/lib/debug";

std::vector<std::string> debug_file_candidates(const ElfFile& file, const std::string& sysroot) {
  const std::string& id = file.head().build_id;
  const std::string container = container_root_of(file.path());
  std::vector<std::string> paths;
  if (const auto link = file.section(".gnu_debuglink")) {
    const std::string folder = std::filesystem::path(file.path()).parent_path();
    const std::string_view name = load_string(file.content(*link));
    paths.push_back(fmt::format("{}/{}", folder, name));
    paths.push_back(fmt::format("{}/.debug/{}", folder, name));
    paths.push_back(fmt::format("{}{}{}/{}", container, kSystemDebugFolder,
                                folder.substr(container.size()), name));
  }
  for (const std::string& root : {sysroot, container, std::string()}) {
    paths.push_back(fmt::format("{}{}/.build-id/{}/{}.debug", root, kSystemDebugFolder,
                                id.substr(0, 2), id.substr(2)));
  }
  return paths;
}

// Only a build id shows that a debug file belongs to this very build.
std::unique_ptr<ElfFile> open_debug_file(const std::string& path, const ElfFile& file) {
  if (path == file.path() || access(path.c_str(), R_OK) != 0) return nullptr;
  try {
    auto candidate = ElfFile::open(path);
    return candidate->head().build_id == file.head().build_id ? std::move(candidate) : nullptr;
  } catch (const Error&) {
    return nullptr;  // A damaged debug file costs only the names that it would have added.
  }
}

std::unique_ptr<ElfFile> find_debug_file(const ElfFile& file, const std::string& sysroot) {
  if (file.head().build_id.empty()) return nullptr;
  for (const std::string& path : debug_file_candidates(file, sysroot)) {
    if (auto found = open_debug_file(path, file)) return found;
  }
  const auto served = ask_debuginfod(Served::kDebugFile, file.head().build_id);
  return served ? open_debug_file(*served, file) : nullptr;
}

bool has_dwarf(const ElfFile& file) {
  return file.section(".debug_info") || file.section(".zdebug_info");
}

}  // namespace

Image::Image(std::unique_ptr<ElfFile> file, std::string sysroot)
    : file_(std::move(file)),
      sysroot_(std::move(sysroot)),
      dynamic_(*file_),
      call_frames_(*file_) {}

ElfFile* Image::debug_file() {
  if (!debug_file_) debug_file_ = find_debug_file(*file_, sysroot_);
  return debug_file_->get();
}

SymbolTable Image::full_symbols() {
  const SymbolTable own = SymbolTable::of(*file_);
  return own.symbols.empty() && debug_file() != nullptr ? SymbolTable::of(*debug_file()) : own;
}

std::optional<Symbol> Image::symbol_at(std::uint64_t address) {
  if (!symbols_) {
    symbols_.emplace(
        std::vector<SymbolTable>{full_symbols(), {dynamic_.symbols(), dynamic_.strings()}});
  }
  return symbols_->at(address);
}

std::optional<FunctionBounds> Image::function_at(std::uint64_t address) {
  if (const auto bounds = call_frames_.function_at(address)) return bounds;
  const auto symbol = symbol_at(address);
  if (!symbol || symbol->size == 0) return std::nullopt;
  return FunctionBounds{symbol->address, symbol->size};
}

SourceLines* Image::source_lines(bool system_too) {
  if (!source_lines_) {
    // Each search for a global asks every module, and most have no debug information.
    struct DwarfHolder {
      ElfFile* file;
    };
    ElfFile* holder = facts<DwarfHolder>([&] {
                        ElfFile* file = has_dwarf(*file_) ? file_.get() : debug_file();
                        return DwarfHolder{file != nullptr && has_dwarf(*file) ? file : nullptr};
                      }).file;
    if (holder == nullptr) return nullptr;
    if (!system_too && holder->path().find(kSystemDebugFolder) != std::string::npos) return nullptr;
    source_lines_.emplace(*holder);
  }
  return &*source_lines_;
}

std::optional<std::string_view> Image::find_string(std::string_view marker) const {
  std::vector<Bytes> areas;
  for (const std::string_view name : {".rodata", ".data"}) {
    if (const auto section = file_->section(name)) areas.push_back(file_->content(*section));
  }
  if (areas.empty()) {
    for (const Elf64_Phdr& load : file_->head().loads()) areas.push_back(file_->at(load.p_vaddr));
  }
  for (const Bytes area : areas) {
    const void* found =
        area.empty() ? nullptr : memmem(area.data(), area.size(), marker.data(), marker.size());
    if (found == nullptr) continue;
    const std::size_t offset = static_cast<const char*>(found) - area.data();
    return load_string(area, as_text(area).rfind('\0', offset) + 1);
  }
  return std::nullopt;
}

}  // namespace mpiwhy
