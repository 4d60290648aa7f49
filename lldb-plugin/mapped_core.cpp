#include "mapped_core.h"

#include <elf.h>
#include <sys/procfs.h>

#include <set>

#include "arch/registers.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMaxNoteBytes = 64U << 20U;

// Empty for any file but a core. The kernel and gcore list the notes as the first segment.
std::string notes_of(const std::string& path) {
  try {
    const RegularFile file = open_regular_file(path);
    Elf64_Ehdr header{};
    Elf64_Phdr first{};
    read_at(file.descriptor.get(), 0, buffer_of(header));
    if (header.e_type != ET_CORE) return {};
    read_at(file.descriptor.get(), header.e_phoff, buffer_of(first));
    std::string notes(std::min(first.p_filesz, kMaxNoteBytes), '\0');
    notes.resize(read_at(file.descriptor.get(), first.p_offset, notes));
    return notes;
  } catch (const Error&) {
    return {};
  }
}

bool has_thread(const std::string& notes, std::uint64_t tid, std::uint64_t stack_pointer) {
  for (std::size_t at = 0; const auto status = load<elf_prstatus>(notes, at);
       at += sizeof(Elf64_Word)) {
    // The core may be of another architecture, whose registers are more than ours.
    const std::string_view registers = std::string_view(notes).substr(
        at + offsetof(elf_prstatus, pr_reg), kMaxRegisters * sizeof stack_pointer);
    if (std::cmp_equal(status->pr_pid, tid) &&
        registers.find(as_text(bytes_of(stack_pointer))) != std::string_view::npos)
      return true;
  }
  return false;
}

}  // namespace

std::string find_mapped_core(std::uint64_t tid, std::uint64_t stack_pointer) {
  const std::string maps = read_whole_file("/proc/self/maps").value_or("");
  std::set<std::string> paths;
  for (const std::string_view line : split(maps, "\n")) {
    if (const std::size_t start = line.find('/'); start != std::string_view::npos)
      paths.emplace(line.substr(start));
  }
  std::erase_if(paths, [&](const std::string& path) {
    return !has_thread(notes_of(path), tid, stack_pointer);
  });
  return paths.size() == 1 ? *paths.begin() : "";
}

}  // namespace mpiwhy
