#include "diagnose/allocator/rerun.h"

#include <fmt/core.h>

#include "base/text.h"

namespace mpiwhy {
namespace {

std::string run_command(const Snapshot& process, std::string_view options) {
  std::vector<std::string> words;
  words.reserve(process.launch.size());
  for (const std::string& each : process.launch) words.push_back(shell_word(each));
  return fmt::format("mpiwhy run {} -- {}", options,
                     words.empty() ? "LAUNCH..." : join(words, " "));
}

}  // namespace

bool escapes_guard(const Snapshot& process) {
  constexpr std::uint64_t kBlockAlignment = 16;
  const auto& misuse = process.misuse;
  if (!process.heap || !process.heap->lacks_watchpoints || !misuse || misuse->is_caught_in_act)
    return false;
  return misuse->kind == MemoryMisuse::Kind::kUnderrun ||
         (misuse->kind == MemoryMisuse::Kind::kOverrun && misuse->touched &&
          misuse->touched->end <= misuse->storage.range.end.align_up(kBlockAlignment));
}

std::optional<Rerun> rerun_to_catch(const Snapshot& process, std::string_view lacking) {
  if (escapes_guard(process)) return std::nullopt;
  const auto& misuse = process.misuse;
  const bool was_guarded = process.heap && process.heap->mode == HeapUse::Mode::kGuard;
  std::string options = "--heap=guard";
  if (misuse && misuse->storage.size_is_exact && misuse->storage.range.size() != 0 &&
      !misuse->is_caught_in_act) {
    // The first few bytes on either side of a block share its page, and so need a watchpoint.
    if (was_guarded && process.heap->watched_size == misuse->storage.range.size())
      return std::nullopt;
    options += fmt::format(" --watch-size {}", misuse->storage.range.size());
  } else if (was_guarded) {
    return std::nullopt;
  }
  return Rerun{lacking.empty() ? "To stop at the bad access itself, run:"
                               : fmt::format("To see {}, run:", lacking),
               run_command(process, options)};
}

std::optional<Rerun> rerun_for_sites(const Snapshot& process, std::string_view lacking) {
  if (process.heap && process.heap->is_followed()) return std::nullopt;
  return Rerun{fmt::format("To see {}, run:", lacking), run_command(process, "--heap")};
}

}  // namespace mpiwhy
