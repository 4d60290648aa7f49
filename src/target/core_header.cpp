#include "target/core_header.h"

#include <byteswap.h>

#include <array>

#include "arch/architecture.h"
#include "base/containers.h"
#include "base/error.h"
#include "base/text.h"

namespace mpiwhy {
namespace {

std::string name_of_machine(std::uint16_t machine) {
  constexpr auto kNames = std::to_array<std::pair<int, std::string_view>>({
      {EM_X86_64, "x86-64"},
      {EM_386, "x86"},
      {EM_AARCH64, "AArch64"},
      {EM_ARM, "Arm"},
      {EM_PPC64, "POWER"},
      {EM_PPC, "PowerPC"},
      {EM_S390, "IBM Z"},
      {EM_RISCV, "RISC-V"},
      {EM_SPARCV9, "SPARC"},
      {EM_MIPS, "MIPS"},
      {EM_CUDA, "NVIDIA GPU"},
      {EM_AMDGPU, "AMD GPU"},
  });
  const auto* known = find_first(kNames, [&](const auto& each) { return each.first == machine; });
  return known != nullptr ? std::string(known->second) : fmt::format("ELF machine {}", machine);
}

}  // namespace

Elf64_Ehdr parse_core_header(Bytes start) {
  if (start.empty())
    throw Error("is empty: if it is a core, check ulimit -c and the disk quota where the job ran");
  if (!as_text(start).starts_with(ELFMAG)) throw Error("is not a core file");
  const auto header = load<Elf64_Ehdr>(start);
  if (!header) throw Error("is cut short: only {} are there", size_in_words(start.size()));
  const auto number = [&](std::uint16_t value) -> std::uint16_t {
    return header->e_ident[EI_DATA] == ELFDATA2MSB ? bswap_16(value) : value;
  };
  if (number(header->e_type) != ET_CORE) throw Error("is a program or library, not a core file");
  const bool is_wide = header->e_ident[EI_CLASS] == ELFCLASS64;
  if (!is_wide || architecture_of(header->e_machine) == nullptr) {
    throw Error("is a {}core of another architecture, {}; only 64-bit x86 is read",
                is_wide ? "" : "32-bit ", name_of_machine(number(header->e_machine)));
  }
  return *header;
}

}  // namespace mpiwhy
