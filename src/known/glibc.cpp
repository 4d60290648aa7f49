#include "known/glibc.h"

#include <array>

#include "base/containers.h"
#include "base/text.h"

namespace mpiwhy {
namespace {

constexpr auto kGlibcParts =
    std::to_array<std::string_view>({"libc", "libpthread", "libdl", "librt", "libanl", "libutil"});

bool is_file_of(std::string_view library, std::string_view name) {
  if (!name.starts_with(library)) return false;
  name.remove_prefix(library.size());
  return name.starts_with(".so") || name.starts_with("-2.");
}

}  // namespace

bool is_libc(std::string_view path) { return is_file_of("libc", base_name(path)); }

bool is_part_of_glibc(std::string_view path) {
  const std::string_view name = base_name(path);
  return any_of(kGlibcParts, [&](std::string_view each) { return is_file_of(each, name); });
}

}  // namespace mpiwhy
