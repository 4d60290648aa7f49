#include "inspect/allocator/allocator_code.h"

#include <array>

#include "base/containers.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxFunctions = 2000;
constexpr char kLoadAddress = '\x8d';  // lea; its last four bytes count from its end
constexpr std::size_t kLoadAddressLength = 6;
constexpr std::array<std::string_view, 5> kReleasingWords = {"free", "delete", "realloc", "dallocx",
                                                             "rallocx"};

}  // namespace

AllocatorCode::AllocatorCode(Code& code, const LoadedModule& module, const KnownAllocator& known)
    : code_(code), module_(module) {
  for (const std::string_view text : known.own_texts) {
    if (!text.empty()) add_with_callees(functions_that_use(text));
  }
}

bool AllocatorCode::has(Address address) {
  const auto function = code_.function_at(address);
  if (!function || !module_.contains(address)) return false;
  if (functions_.contains(function->start) || is_named_to_release(function->start)) return true;
  const auto is_shared = [&](Address each) { return variables_.contains(each); };
  const std::vector<Address> used = variables_of(function->start);
  return std::any_of(used.begin(), used.end(), is_shared);
}

bool AllocatorCode::is_named_to_release(Address function) const {
  const std::string_view name = code_.function_name(function);
  const auto holds = [&](std::string_view word) { return name.find(word) != name.npos; };
  return has_allocator_prefix(name) && find_first(kReleasingWords, holds) != nullptr;
}

std::vector<Address> AllocatorCode::functions_that_use(std::string_view text) {
  std::vector<Address> found;
  const ElfFile& file = module_.image->file();
  for (const Elf64_Phdr& load : file.head().loads()) {
    if ((load.p_flags & PF_X) == 0) continue;
    const Bytes bytes = file.at(load.p_vaddr);
    for (std::size_t at = as_text(bytes).find(kLoadAddress); at != std::string_view::npos;
         at = as_text(bytes).find(kLoadAddress, at + 1)) {
      const std::uint64_t end = load.p_vaddr + at + kLoadAddressLength;
      const auto distance = mpiwhy::load<std::int32_t>(bytes, at + 2);
      if (!distance || !as_text(file.at(end + *distance)).starts_with(text)) continue;
      if (const auto function = code_.function_at(module_.place(end - 1)))
        add_once(found, function->start);
    }
  }
  return found;
}

void AllocatorCode::add_with_callees(std::vector<Address> pending) {
  while (!pending.empty() && functions_.size() < kMaxFunctions) {
    const Address function = pending.back();
    pending.pop_back();
    if (!functions_.insert(function).second) continue;
    for (const Address variable : variables_of(function)) variables_.insert(variable);
    for (const Instruction* each : code_.listing(function)) {
      if (!each->transfers_control() || !each->operands.front().is_immediate()) continue;
      const Address target(each->operands.front().number);
      const auto callee = code_.function_at(target);
      if (callee && code_.stub_at(target) == nullptr) pending.push_back(callee->start);
    }
  }
}

// Only those that start as zero: slots and constants are shared with the rest of the module.
std::vector<Address> AllocatorCode::variables_of(Address function) {
  std::vector<Address> variables;
  for (const Instruction* each : code_.listing(function)) {
    for (const Operand& operand : each->operands) {
      const Address address(operand.number);
      const Elf64_Phdr* load = operand.is_fixed_memory() ? module_.load_at(address) : nullptr;
      if (load == nullptr || module_.file_address(address) < load->p_vaddr + load->p_filesz)
        continue;
      // A program has copies of the libraries' variables, such as stderr.
      const auto symbol = module_.symbol_at(address);
      if (!symbol || !module_.exported(symbol->name)) variables.push_back(address);
    }
  }
  return variables;
}

}  // namespace mpiwhy
