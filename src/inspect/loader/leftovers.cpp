#include "inspect/loader/leftovers.h"

#include "base/containers.h"
#include "base/text.h"
#include "inspect/environment.h"
#include "known/names.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMaxBytesSearched = 256U << 20U;
constexpr std::uint64_t kMaxLibrarySize = 1ULL << 32U;
constexpr std::uint64_t kLinkMapBytes = 1536;

// Up to a bound, the smallest mappings first, since the large ones mostly hold arrays.
void scan_anonymous_memory(Process& process, const Memory::WordVisitor& visit) {
  std::vector<Range> ranges;
  for (const Mapping& each : process.state().mappings) {
    if (each.writable && each.path.empty() && !process.is_on_main_stack(each.range.start))
      ranges.push_back(each.range);
  }
  sort_by(ranges, &Range::size);
  std::uint64_t left = kMaxBytesSearched;
  bool goes_on = true;
  for (const Range range : ranges) {
    const std::uint64_t bytes = std::min(left, range.size());
    left -= bytes;
    if (goes_on)
      process.memory().scan(
          {range.start, range.start + bytes},
          [&](Address where, std::uint64_t value) { return goes_on = visit(where, value); });
  }
}

// The program's arguments or constants often hold the whole name.
std::string completed_name(Process& process, const std::string& start) {
  if (start.empty()) return start;
  std::vector<std::string> texts = initial_arguments(process.state(), process.memory());
  for (const LoadedModule& module : process.modules()) {
    if (module.image != nullptr && !is_installed_path(module.path))
      texts.emplace_back(module.image->find_string(start).value_or(""));
  }
  const std::string* whole = find_first(texts, [&](const std::string& each) {
    return each.starts_with(start) && each.find(".so") != std::string::npos;
  });
  return whole != nullptr ? *whole : start + "...";
}

// After its five public words a link_map has l_real, which points at itself, l_ns and l_libname.
// The name lies in the same block, past what free overwrites.
std::optional<std::string> name_in_link_map(Process& process, Address inside, Range extent) {
  Memory& memory = process.memory();
  constexpr std::uint64_t kSelf = 5 * kWordSize;
  constexpr std::uint64_t kNames = 7 * kWordSize;
  for (Address start = inside - kNames; inside - start < kLinkMapBytes; start = start - kWordSize) {
    if (memory.pointer(start + kSelf) != start) continue;
    // Its l_info follows, whose entries point into the library's dynamic section.
    const auto dynamic = memory.pointer(start + kNames + (1 + DT_STRTAB) * kWordSize);
    const auto names = memory.pointer(start + kNames);
    const auto name = names ? memory.pointer(*names) : std::nullopt;
    if (!dynamic || !extent.contains(*dynamic) || !name || *name - start > 2 * kLinkMapBytes) break;
    std::string text = memory.string(*name).value_or("");
    const LoadedModule* now = process.module_at(*dynamic);
    if (now != nullptr && (text.empty() || base_name(text) == now->soname() ||
                           base_name(text) == base_name(now->path)))
      break;  // It is the record of a library that is loaded.
    // The allocator may have put the block's size over the end of the name.
    if (text.find(".so") != std::string::npos) return text;
    return completed_name(process, text.substr(0, text.size() / kWordSize * kWordSize));
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> find_closed_library(Process& process, const Crash& crash,
                                               std::span<const UnwoundFrame> frames) {
  Memory& memory = process.memory();
  if (!crash.address || !process.could_be_mapped(*crash.address) || crash.raised_by_itself ||
      (memory.mapping_at(*crash.address) != nullptr && crash.access != Access::kExecute))
    return std::nullopt;
  // l_map_start and l_map_end lie side by side.
  std::optional<std::string> name;
  Address before;
  scan_anonymous_memory(process, [&](Address where, std::uint64_t value) {
    const Range extent{std::exchange(before, Address(value)), Address(value)};
    if (extent.contains(*crash.address) && extent.size() < kMaxLibrarySize &&
        extent.start.is_aligned(memory.page_size()))
      name = name_in_link_map(process, where, extent);
    return !name;
  });
  // MPI closes many of its own components, and any stray pointer may lead to where one was.
  if (name && (crash.access == Access::kExecute || !is_library_of(Component::kMpi, *name)))
    return name;
  // The C library calls only what was registered with it.
  const LoadedModule* caller = frames.size() > 1 ? process.module_at(frames[1].site()) : nullptr;
  if (crash.access == Access::kExecute && memory.mapping_at(*crash.address) == nullptr &&
      caller != nullptr && is_library_of(Component::kLibc, caller->path))
    return "";
  return std::nullopt;
}

std::optional<LoadProblem> find_static_tls_error(Process& process) {
  constexpr std::string_view kWords = ": cannot allocate memory in static TLS block";
  constexpr std::uint64_t kMaxPathLength = 1024;
  std::optional<LoadProblem> problem;
  scan_anonymous_memory(process, [&](Address where, std::uint64_t value) {
    if (value == 0 || kWords.substr(0, 2 * kWordSize - 1).find(as_text(bytes_of(value))) ==
                          std::string_view::npos)
      return true;
    Address start = where;
    while (where - start < kMaxPathLength &&
           process.memory().read<char>(start - 1).value_or(0) >= ' ')
      start = start - 1;
    const std::string text = process.memory().string(start, 2 * kMaxPathLength).value_or("");
    if (!text.starts_with('/') || !text.ends_with(kWords)) return true;
    const std::string path = text.substr(0, text.size() - kWords.size());
    problem = {LoadProblem::Kind::kStaticTls, std::string(base_name(path)), path,
               fmt::format("the heap holds the loader's message \"{}\"", text)};
    return false;
  });
  return problem;
}

}  // namespace mpiwhy
