#include "inspect/allocator/identity.h"

#include "base/containers.h"
#include "base/text.h"

namespace mpiwhy {
namespace {

// The dotted number that the text starts with.
std::optional<std::string> leading_version(std::string_view text) {
  text = trim(text);
  text = text.substr(0, text.find_first_not_of("0123456789."));
  if (text.ends_with('.')) text.remove_suffix(1);
  if (text.find('.') == std::string_view::npos) return std::nullopt;
  return std::string(text);
}

std::optional<std::string> version_from_text(const Image& image, const KnownAllocator& known) {
  const std::string_view marker = known.version_text;
  const auto text = image.find_string(marker);
  if (!text) return std::nullopt;
  if (known.version_comes_first) return leading_version(*text);
  return leading_version(text->substr(text->find(marker) + marker.size()));
}

// Either a string, or a function that only returns a number. mimalloc's has grown: 209 is 2.0.9,
// 3011 is 3.0.11, and 30401 is 3.4.1.
std::optional<std::string> version_from_symbol(Process& process, Address address) {
  if (auto version = leading_version(load_string(process.constant_bytes(address)))) return version;
  const int number =
      constant_result(process.architecture(), process.constant_bytes(address)).value_or(0);
  if (number < 100 || number >= 100000) return std::nullopt;
  const int patches = number < 1000 ? 10 : 100;
  const int minors = number < 10000 ? 10 : 100;
  return fmt::format("{}.{}.{}", number / patches / minors, number / patches % minors,
                     number % patches);
}

}  // namespace

const KnownAllocator* recognize_allocator(const LoadedModule& module, bool keeps_private_copy) {
  const auto allocators = known_allocators();
  return find_first(allocators, [&](const KnownAllocator& each) {
    return keeps_private_copy ? module.defined(each.marker) : module.exported(each.marker);
  });
}

const KnownAllocator* recognize_stripped_allocator(const LoadedModule& module) {
  // In a static program, its calls into libc would make that code look like its own.
  if (module.image == nullptr || module.image->dynamic().needed().empty()) return nullptr;
  return module.image->facts<const KnownAllocator*>([&] {
    const auto allocators = known_allocators();
    return find_first(allocators, [&](const KnownAllocator& each) {
      return !each.own_texts.front().empty() && module.image->find_string(each.own_texts.front());
    });
  });
}

bool can_get_memory_from_kernel(const LoadedModule& module) {
  struct KernelMemorySlots : std::vector<Slot> {};
  const auto find = [&] {
    return KernelMemorySlots{module.image->dynamic().slots(gets_memory_from_kernel)};
  };
  return !module.image->facts<KernelMemorySlots>(find).empty();
}

bool is_front(const LoadedModule& module) {
  const auto allocators = known_allocators();
  return any_of(allocators, [&](const KnownAllocator& each) {
    return !each.front_marker.empty() && module.exported(each.front_marker);
  });
}

std::optional<ModuleIndex> heap_behind(const Process& process, const LoadedModule& module) {
  for (const KnownAllocator& known : known_allocators()) {
    if (known.front_marker.empty() || !module.exported(known.front_marker)) continue;
    for (const LoadedModule& other : process.modules()) {
      if (other.exported(known.marker)) return other.index;
    }
  }
  return std::nullopt;
}

AllocatorIdentity identify_allocator(Process& process, const LoadedModule& module,
                                     const KnownAllocator& known) {
  AllocatorIdentity identity{std::string(known.name), std::nullopt};
  if (!known.version_text.empty()) {
    identity = module.image->facts<AllocatorIdentity>([&] {
      return AllocatorIdentity{identity.name, version_from_text(*module.image, known)};
    });
  } else if (!known.version_symbol.empty()) {
    const auto address = module.defined(known.version_symbol);
    if (address) identity.version = version_from_symbol(process, *address);
  }
  if (!known.own_free.empty() && module.exported(known.own_free))
    identity.own_free = known.own_free;
  return identity;
}

}  // namespace mpiwhy
