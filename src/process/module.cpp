#include "process/module.h"

#include <filesystem>

#include "base/containers.h"
#include "base/text.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMaxImageInMemory = 1ULL << 31U;
constexpr std::size_t kHeadSize = 1024;  // It nearly always holds the build id.
constexpr std::uint64_t kMaxDataSearched = 16U << 20U;

std::string read_bytes(Memory& memory, Address start, std::uint64_t size) {
  std::string bytes(size, '\0');
  bytes.resize(memory.read_some(start, bytes));
  return bytes;
}

void place_at(LoadedModule& module, Address start, std::shared_ptr<const ElfHead> shared,
              const Memory& memory) {
  const std::uint64_t page_size = memory.page_size();
  module.head = std::move(shared);
  const ElfHead& head = *module.head;
  module.bias = start - Address(head.segment(PT_LOAD)->p_vaddr).align_down(page_size);
  module.base = start;
  module.extents.clear();
  module.extents.reserve(head.segments.size());
  for (const Elf64_Phdr& load : head.segments) {
    if (load.p_type != PT_LOAD) continue;
    module.extents.push_back({module.place(load.p_vaddr).align_down(page_size),
                              module.place(load.p_vaddr + load.p_memsz).align_up(page_size)});
  }
}

// The loader maps each segment by itself; a reader maps the file in one piece.
bool is_loaded(const LoadedModule& module, const Mapping& first, const Memory& memory) {
  if (module.head->architecture != &memory.architecture()) return false;  // as in an emulator
  const Elf64_Phdr* load = nullptr;
  std::size_t count = 0;
  for (const Elf64_Phdr& each : module.head->segments) {
    if (each.p_type != PT_LOAD || each.p_filesz == 0) continue;
    load = &each;
    ++count;
  }
  if (load == nullptr) return false;
  const Address last = module.place(load->p_vaddr);
  const Mapping* mapping = memory.mapping_at(last);
  return mapping != nullptr && mapping->path == first.path && (mapping != &first || count == 1) &&
         mapping->file_offset + (last - mapping->range.start) == load->p_offset;
}

// The loader adds the bias to some of the dynamic section's addresses, in place.
void undo_relocation(std::string& file, const LoadedModule& module) {
  const Elf64_Phdr* dynamic = module.head->segment(PT_DYNAMIC);
  for (std::uint64_t at = 0; dynamic != nullptr && at < dynamic->p_filesz;
       at += sizeof(Elf64_Dyn)) {
    auto entry = load<Elf64_Dyn>(file, dynamic->p_offset + at);
    if (!entry) return;
    if (module.contains(Address(entry->d_un.d_ptr))) entry->d_un.d_ptr -= module.bias;
    std::memcpy(file.data() + dynamic->p_offset + at, &*entry, sizeof(Elf64_Dyn));
  }
}

// Puts the file together again, without its sections, if all its segments can be read.
Image* image_from_memory(const LoadedModule& module, Memory& memory, ImageStore& images) {
  std::string file;
  for (const Elf64_Phdr& load : module.head->loads()) {
    const Address start = module.place(load.p_vaddr);
    if (load.p_filesz == 0) continue;
    if (load.p_offset > kMaxImageInMemory || load.p_filesz > kMaxImageInMemory ||
        !memory.read<char>(start + (load.p_filesz - 1))) {
      return nullptr;
    }
    file.resize(std::max<std::uint64_t>(file.size(), load.p_offset + load.p_filesz));
    const Buffer part = Buffer(file).subspan(load.p_offset, load.p_filesz);
    if (memory.read_some(start, part) != part.size()) return nullptr;
  }
  auto header = load<Elf64_Ehdr>(file);
  if (!header) return nullptr;
  header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
  std::memcpy(file.data(), &*header, sizeof(Elf64_Ehdr));
  undo_relocation(file, module);
  return images.adopt(std::move(file));
}

std::vector<std::string> other_places(const ProcessState& state, const std::string& path) {
  if (state.dumped_at) {
    return {std::filesystem::path(state.source).parent_path() / base_name(path)};
  }
  return {fmt::format("/proc/{}/exe", state.pid)};
}

// Each rank maps every other's shared memory, so looking into those would take quadratic time.
bool is_data_file(const Mapping& first, const ProcessState& state, const Memory& memory) {
  const auto headers = state.auxiliary_vector.find(AT_PHDR);
  const Mapping* next = memory.mapping_at(first.range.end);
  return first.writable && (next == nullptr || next->path != first.path) &&
         base_name(first.path).find(".so") == std::string::npos &&
         headers != state.auxiliary_vector.end() && !first.range.contains(Address(headers->second));
}

std::optional<LoadedModule> module_from(const Mapping& first, const ProcessState& state,
                                        Memory& memory, ImageStore& images) {
  const Address start = first.range.start;
  LoadedModule module;
  module.path = first.path;
  std::array<char, kHeadSize> top{};
  if (memory.read_once(start, top) == top.size()) module.image = images.find_again(first.path, top);
  if (module.image != nullptr) {
    place_at(module, start, module.image->file().shared_head(), memory);
    if (!is_loaded(module, first, memory)) return std::nullopt;
    return module;
  }

  ImageRequest request{first.path, other_places(state, first.path),
                       read_bytes(memory, start, kPageSize), state.dumped_at};
  module.verified = request.first_page.size() == kPageSize;
  if (module.verified) {
    const auto head = ElfHead::parse(request.first_page);
    if (!head) return std::nullopt;
    place_at(module, start, std::make_shared<ElfHead>(*head), memory);
    if (!is_loaded(module, first, memory)) return std::nullopt;
  } else if (!state.dumped_at) {
    return std::nullopt;
  }

  if (!state.dumped_at) request.root = procfs::foreign_root(state.pid);
  const Known<Image*> image = images.find(request);
  if (image) {
    module.image = *image;
    place_at(module, start, module.image->file().shared_head(), memory);
    if (!is_loaded(module, first, memory)) return std::nullopt;
  } else if (module.verified) {
    module.image = image_from_memory(module, memory, images);
    if (module.image == nullptr) module.problem = image.reason();
  } else {
    // Neither the core nor the disk says what this is, so only a library's name can.
    if (base_name(first.path).find(".so") == std::string::npos) return std::nullopt;
    module.problem = image.reason();
    module.bias = start.value();
    module.base = start;
    for (const Mapping* next = &first; next != nullptr && next->path == first.path;
         next = memory.mapping_at(next->range.end)) {
      module.extents.push_back(next->range);
    }
  }
  return module;
}

std::optional<LoadedModule> kernel_module(const Mapping& mapping, Memory& memory,
                                          ImageStore& images) {
  const auto head = ElfHead::parse(read_bytes(memory, mapping.range.start, kPageSize));
  if (!head || head->architecture != &memory.architecture()) return std::nullopt;
  LoadedModule module;
  module.path = "[vdso]";
  place_at(module, mapping.range.start, std::make_shared<ElfHead>(*head), memory);
  module.image = image_from_memory(module, memory, images);
  if (module.image == nullptr) return std::nullopt;
  return module;
}

}  // namespace

bool LoadedModule::contains(Address address) const {
  return find_first(extents, [&](Range each) { return each.contains(address); }) != nullptr;
}

bool LoadedModule::is_in_bss(Address address) const {
  const Elf64_Phdr* load = load_at(address);
  return load != nullptr && file_address(address) >= load->p_vaddr + load->p_filesz;
}

std::optional<Address> LoadedModule::exported(std::string_view name,
                                              std::string_view version) const {
  const auto address = image != nullptr ? image->dynamic().find(name, version) : std::nullopt;
  if (!address) return std::nullopt;
  return place(*address);
}

std::optional<Address> LoadedModule::defined(std::string_view name) const {
  if (const auto address = exported(name); address || image == nullptr) return address;
  const auto symbol = SymbolTable::of(image->file()).find(name);
  if (!symbol) return std::nullopt;
  return place(symbol->address);
}

std::optional<Symbol> LoadedModule::symbol_at(Address address) const {
  if (image == nullptr) return std::nullopt;
  return image->symbol_at(file_address(address));
}

std::string_view LoadedModule::soname() const {
  const std::string_view name = image != nullptr ? image->dynamic().soname() : "";
  return name.empty() ? base_name(path) : name;
}

std::vector<Range> LoadedModule::searchable_data() const {
  std::vector<Range> ranges;
  for (const Elf64_Phdr& load : head ? head->loads() : std::vector<Elf64_Phdr>()) {
    if ((load.p_flags & PF_W) != 0) {
      ranges.push_back(
          {place(load.p_vaddr), place(load.p_vaddr + std::min(load.p_memsz, kMaxDataSearched))});
    }
  }
  return ranges;
}

bool LoadedModule::is_loader() const { return soname().starts_with("ld-linux"); }

bool LoadedModule::is_recorder() const { return soname().starts_with("libmpiwhy-recorder"); }

bool LoadedModule::is_heap_library() const { return soname().starts_with("libmpiwhy-heap"); }

bool LoadedModule::is_ours() const { return soname().starts_with("libmpiwhy-"); }

std::vector<LoadedModule> find_modules(const ProcessState& state, Memory& memory,
                                       ImageStore& images) {
  const auto vdso = state.auxiliary_vector.find(AT_SYSINFO_EHDR);
  std::vector<LoadedModule> modules;
  Address highest;
  for (const Mapping& mapping : state.mappings) {
    // A small library's data may come from the first page of its file too.
    const auto holds = [&](const LoadedModule& each) { return each.contains(mapping.range.start); };
    if (mapping.file_offset != 0 || (!mapping.path.empty() && mapping.range.start < highest &&
                                     find_first(modules, holds) != nullptr))
      continue;
    std::optional<LoadedModule> module;
    if (vdso != state.auxiliary_vector.end() && mapping.range.start == Address(vdso->second)) {
      module = kernel_module(mapping, memory, images);
    } else if (!mapping.path.empty() && !is_data_file(mapping, state, memory)) {
      module = module_from(mapping, state, memory, images);
    }
    if (!module) continue;
    module->index = modules.size();
    for (const Range extent : module->extents) highest = std::max(highest, extent.end);
    modules.push_back(std::move(*module));
  }
  return modules;
}

}  // namespace mpiwhy
