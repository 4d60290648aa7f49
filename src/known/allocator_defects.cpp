#include "known/allocator_defects.h"

#include <array>

#include "base/containers.h"
#include "base/text.h"
#include "known/names.h"

namespace mpiwhy {
namespace {

constexpr auto kDefects = std::to_array<AllocatorDefect>({
    {"MVAPICH2", "2.3", "2.3.5", "realloc",
     "can fail on a thread whose 4 MiB heap is full, although memory is free",
     "MVAPICH2's CHANGELOG, under 2.3.5",
     "Until then, preload another allocator ahead of it, such as libjemalloc.so.2; MVAPICH2 then "
     "runs without its registration cache.",
     true},
    {"jemalloc", "3.5.0", "3.6.0", "malloc",
     "crashes, rather than return null, when memory runs out", "jemalloc's ChangeLog, under 3.6.0",
     "", false},
});

struct ClashAdvice {
  std::string_view allocator;
  std::string_view path_word;
  std::string_view advice;
};
constexpr auto kClashAdvice = std::to_array<ClashAdvice>({
    {"MVAPICH2", "mvapich2",
     "With MVAPICH2-GDR and TensorFlow, also set MV2_SUPPORT_TENSOR_FLOW=1."},
});

std::vector<int> numbers_of(std::string_view version) {
  std::vector<int> numbers;
  for (const std::string_view part : split(version, "."))
    numbers.push_back(parse_int(part).value_or(0));
  return numbers;
}

}  // namespace

std::span<const AllocatorDefect> allocator_defects() { return kDefects; }

std::string_view advice_on_clash(std::string_view name, std::string_view path) {
  const ClashAdvice* row = find_first(kClashAdvice, [&](const ClashAdvice& each) {
    return name.empty() ? has_words(path, each.path_word) : name == each.allocator;
  });
  return row != nullptr ? row->advice : "";
}

const AllocatorDefect* defect_of(const AllocatorIdentity& identity) {
  if (!identity.version) return nullptr;
  return find_first(kDefects, [&](const AllocatorDefect& each) {
    if (identity.name != each.allocator) return false;
    const std::vector<int> version = numbers_of(*identity.version);
    return version >= numbers_of(each.first_version) && version < numbers_of(each.fixed_in);
  });
}

}  // namespace mpiwhy
