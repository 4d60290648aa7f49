#include "inspect/allocator/known_allocators.h"

#include <array>

#include "base/containers.h"
#include "base/text.h"
#include "process/x86_instruction.h"

namespace mpiwhy {
namespace {

using Query = OwnershipQuery;

// jemalloc's version string has no prefix: it is "5.3.0-0-g" and a commit.
constexpr std::string_view kAfterJemallocVersion = "-0-g";

// glibc is last: a static program holds its marker whatever allocator it uses.
constexpr auto kAllocators = std::to_array<KnownAllocator>({
    {.name = "jemalloc",
     .marker = "mallctl",
     .query = Query::kMallctl,
     .size_function = "sallocx",
     .version_text = kAfterJemallocVersion,
     .own_free = "dallocx",
     .own_texts = {"<jemalloc>: "}},
    {.name = "jemalloc",
     .marker = "je_mallctl",
     .query = Query::kMallctl,
     .size_function = "je_sallocx",
     .version_text = kAfterJemallocVersion,
     .own_free = "je_free",
     .own_texts = {"<jemalloc>: "}},
    {.name = "tcmalloc",
     .marker = "MallocExtension_GetOwnership",
     .query = Query::kReturnsOne,
     .size_function = "MallocExtension_GetAllocatedSize",
     .version_text = "gperftools ",
     .own_free = "tc_free",
     .own_texts = {"Attempt to free invalid pointer"}},
    {.name = "mimalloc",
     .marker = "mi_is_in_heap_region",
     .query = Query::kReturnsTrue,
     .version_symbol = "mi_version",
     .own_free = "mi_free",
     .own_texts = {"mimalloc: error: ", "unable to allocate memory (%zu bytes)"}},
    {.name = "TBB malloc",
     .marker = "__TBB_malloc_safer_msize",
     .query = Query::kReturnsSize,
     .version_text = "TBBmalloc: VERSION",
     .front_marker = "__TBB_malloc_proxy",
     .own_free = "scalable_free"},
    {"MVAPICH2", "mvapich2_minfo", Query::kNone, {}, {}, "MPIR_Version_string"},
    {"AddressSanitizer", "__asan_describe_address"},
    {"glibc", "gnu_get_libc_version", Query::kNone, {}, "release version "},
});

// The dotted number that the text starts with.
std::optional<std::string> leading_version(std::string_view text) {
  text = trim(text);
  text = text.substr(0, text.find_first_not_of("0123456789."));
  if (text.ends_with('.')) text.remove_suffix(1);
  if (text.find('.') == std::string_view::npos) return std::nullopt;
  return std::string(text);
}

std::optional<std::string> version_from_text(const Image& image, std::string_view marker) {
  const auto text = image.find_string(marker);
  if (!text) return std::nullopt;
  if (marker == kAfterJemallocVersion) return leading_version(*text);
  return leading_version(text->substr(text->find(marker) + marker.size()));
}

// Either a string, or a function that only returns a number such as 209, for 2.0.9.
std::optional<std::string> version_from_symbol(Process& process, Address address) {
  if (auto version = leading_version(load_string(process.constant_bytes(address)))) return version;
  constexpr int kMaxInstructions = 4;
  for (int i = 0; i < kMaxInstructions; ++i) {
    const auto instruction = decode_instruction(address, process.constant_bytes(address));
    if (!instruction) break;
    const auto& operands = instruction->operands;
    if (instruction->operation == Opcode::kMove && operands[0].base == kRax &&
        operands[1].is_immediate() && operands[1].number < 1000) {
      const std::uint64_t number = operands[1].number;
      return fmt::format("{}.{}.{}", number / 100, number / 10 % 10, number % 10);
    }
    address = instruction->next();
  }
  return std::nullopt;
}

}  // namespace

const KnownAllocator* recognize_allocator(const LoadedModule& module, bool keeps_private_copy) {
  return find_first(kAllocators, [&](const KnownAllocator& each) {
    return keeps_private_copy ? module.defined(each.marker) : module.exported(each.marker);
  });
}

const KnownAllocator* recognize_stripped_allocator(const LoadedModule& module) {
  // In a static program, its calls into libc would make that code look like its own.
  if (module.image == nullptr || module.image->dynamic().needed().empty()) return nullptr;
  return module.image->facts<const KnownAllocator*>([&] {
    return find_first(kAllocators, [&](const KnownAllocator& each) {
      return !each.own_texts.front().empty() && module.image->find_string(each.own_texts.front());
    });
  });
}

bool has_allocator_prefix(std::string_view function) {
  constexpr std::array<std::string_view, 8> kPrefixes = {
      "mi_", "tc_", "je_", "scalable_", "mallocx", "rallocx", "dallocx", "sdallocx"};
  return std::any_of(kPrefixes.begin(), kPrefixes.end(),
                     [&](std::string_view each) { return function.starts_with(each); });
}

bool is_front(const LoadedModule& module) {
  return std::any_of(kAllocators.begin(), kAllocators.end(), [&](const KnownAllocator& each) {
    return !each.front_marker.empty() && module.exported(each.front_marker);
  });
}

std::optional<ModuleIndex> heap_behind(const Process& process, const LoadedModule& module) {
  for (const KnownAllocator& known : kAllocators) {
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
      return AllocatorIdentity{identity.name, version_from_text(*module.image, known.version_text)};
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
