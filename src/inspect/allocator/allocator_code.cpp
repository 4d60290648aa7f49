#include "inspect/allocator/allocator_code.h"

#include "base/containers.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxFunctions = 2000;

// The file addresses of the instructions that take the address of one of the allocator's messages.
struct MessageUses : std::vector<std::uint64_t> {};

MessageUses find_message_uses(const ElfFile& file, const KnownAllocator& known) {
  MessageUses uses;
  const auto visit = [&](Address instruction, Address taken) {
    const std::string_view text = as_text(file.at(taken.value()));
    for (const std::string_view message : known.own_texts) {
      if (!message.empty() && text.starts_with(message)) uses.push_back(instruction.value());
    }
  };
  for (const Elf64_Phdr& load : file.head().loads()) {
    if ((load.p_flags & PF_X) != 0 && !known.own_texts.front().empty())
      file.head().architecture->scan_for_addresses(Address(load.p_vaddr), file.at(load.p_vaddr),
                                                   visit);
  }
  return uses;
}

}  // namespace

AllocatorCode::AllocatorCode(Code& code, const LoadedModule& module, const KnownAllocator& known)
    : code_(code), module_(module) {
  const auto find = [&] { return find_message_uses(module.image->file(), known); };
  for (const std::uint64_t use : module.image->facts<MessageUses>(find)) {
    if (const auto function = code.function_at(module.place(use)))
      add_with_callees({function->start});
  }
}

bool AllocatorCode::has(Address address) {
  const auto function = code_.function_at(address);
  if (!function || !module_.contains(address)) return false;
  if (functions_.contains(function->start) ||
      is_own_releasing_function(code_.function_name(function->start)))
    return true;
  const auto is_shared = [&](Address each) { return variables_.contains(each); };
  const std::vector<Address> used = variables_of(function->start);
  return any_of(used, is_shared);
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

// Only variables in .bss count: slots and constants are shared with the rest of the module.
std::vector<Address> AllocatorCode::variables_of(Address function) {
  std::vector<Address> variables;
  for (const Instruction* each : code_.listing(function)) {
    const auto address = code_.address_used_by(*each);
    if (!address || !module_.is_in_bss(*address)) continue;
    // A program has copies of the libraries' variables, such as stderr.
    const auto symbol = module_.symbol_at(*address);
    if (!symbol || !module_.exported(symbol->name)) variables.push_back(*address);
  }
  return variables;
}

}  // namespace mpiwhy
