#include "process/process.h"

#include <algorithm>
#include <bit>

#include "known/addresses.h"

namespace mpiwhy {

Process::Process(Target& target, ImageStore& images)
    : state_(target.state()), memory_(target), modules_(find_modules(state_, memory_, images)) {
  for (const LoadedModule& module : modules_) {
    for (const Range extent : module.extents) extents_.emplace_back(extent, &module);
  }
  const auto is_lower = [](const auto& a, const auto& b) { return a.first.start < b.first.start; };
  if (!std::is_sorted(extents_.begin(), extents_.end(), is_lower))
    std::stable_sort(extents_.begin(), extents_.end(), is_lower);
}

const LoadedModule* Process::module_at(Address address) const {
  const auto after = std::partition_point(extents_.begin(), extents_.end(), [&](const auto& each) {
    return each.first.start <= address;
  });
  if (after == extents_.begin()) return nullptr;
  const LoadedModule* module = std::prev(after)->second;
  return module->contains(address) ? module : nullptr;
}

std::optional<Address> Process::auxiliary(std::uint64_t type) const {
  const auto found = state_.auxiliary_vector.find(type);
  if (found == state_.auxiliary_vector.end()) return std::nullopt;
  return Address(found->second);
}

bool Process::is_code(Address address) const {
  const LoadedModule* module = module_at(address);
  if (module == nullptr || !module->head) return module != nullptr;
  const Elf64_Phdr* load = module->load_at(address);
  return load != nullptr && (load->p_flags & PF_X) != 0;
}

// The signature takes all bits above the kernel's addresses, whose top is at the first stack.
Address Process::return_address(std::uint64_t word) const {
  if (!architecture().signs_return_addresses) return Address(word);
  const Address top = auxiliary(AT_RANDOM).value_or(Address(architecture().address_space_end - 1));
  const Address plain(word & (UINT64_MAX >> std::countl_zero(top.value() | UINT32_MAX)));
  return memory_.mapping_at(plain) != nullptr || module_at(plain) != nullptr ? plain
                                                                             : Address(word);
}

Bytes Process::constant_bytes(Address address) const {
  const LoadedModule* module = module_at(address);
  if (module == nullptr || module->image == nullptr) return {};
  const Elf64_Phdr* load = module->load_at(address);
  if (load == nullptr || (load->p_flags & PF_W) != 0) return {};
  return module->image->file().at(module->file_address(address));
}

std::optional<std::string> Process::string_at(Address address, std::size_t max_length) {
  const Bytes constant = slice(constant_bytes(address), 0, max_length);
  return constant.empty() ? memory_.string(address, max_length)
                          : std::string(load_string(constant));
}

std::optional<Range> Process::stack_of(const ThreadState& thread) const {
  const Range main = memory_.main_stack();
  const Address pointer(thread.registers[architecture().stack_pointer].value_or(0));
  if (main.size() != 0 && (thread.tid == state_.pid || main.contains(pointer))) return main;
  // glibc puts a thread's control block, which the thread pointer leads to, at the top of its
  // stack.
  const Mapping* mapping = memory_.mapping_at(thread.thread_pointer.value_or(pointer));
  if (mapping == nullptr) return std::nullopt;
  return Range{mapping->range.start, thread.thread_pointer.value_or(mapping->range.end)};
}

bool Process::could_be_mapped(Address address) const {
  return kMappings.contains(address) && architecture().is_valid_address(address);
}

}  // namespace mpiwhy
