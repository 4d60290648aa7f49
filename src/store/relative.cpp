#include "store/relative.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "base/error.h"
#include "store/module_indexes.h"
#include "store/soundness.h"

namespace mpiwhy {
namespace {

enum class Way { kToRelative, kToAbsolute };

void move_threads(Snapshot& process, Way way) {
  std::unordered_map<std::string_view, std::uint64_t> bases;
  for (const Module& module : process.modules) bases.emplace(module.path, module.base.value());
  for (Thread& thread : process.threads) {
    std::uint64_t base = 0;  // A Python frame has the pc of the next one.
    const auto move = [&](Frame& frame) {
      if (const auto found = frame.module ? bases.find(*frame.module) : bases.end();
          found != bases.end())
        base = found->second;
      frame.pc = way == Way::kToRelative ? frame.pc - base : frame.pc + base;
    };
    std::for_each(thread.frames.rbegin(), thread.frames.rend(), move);
    if (thread.start) move(*thread.start);
    const auto pid = static_cast<unsigned>(process.pid);
    thread.tid = static_cast<int>(static_cast<unsigned>(thread.tid) +
                                  (way == Way::kToRelative ? -pid : pid));
  }
}

template <typename Key>
void sort_modules(Snapshot& process, Key Module::*key) {
  std::vector<ModuleIndex> order(process.modules.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](ModuleIndex a, ModuleIndex b) {
    return process.modules[a].*key < process.modules[b].*key;
  });
  std::vector<ModuleIndex> places(order.size());
  std::vector<Module> sorted;
  sorted.reserve(order.size());
  for (const ModuleIndex old : order) {
    places[old] = sorted.size();
    sorted.push_back(std::move(process.modules[old]));
  }
  process.modules = std::move(sorted);
  ModuleIndexes([&](ModuleIndex& index) { index = places[index]; }).of(process);
}

bool is_in_order_of_bases(const std::vector<Module>& modules) {
  Address last;
  for (const Module& module : modules) {
    if (module.base <= last || !module.base.is_aligned(kPageSize)) return false;
    last = module.base;
  }
  return !modules.empty();
}

}  // namespace

RelativeSnapshot relative(Snapshot process) {
  move_threads(process, Way::kToRelative);
  for (Thread& thread : process.threads) thread.fingerprint = 0;  // It served the sampling alone.
  if (process.source == fmt::format("pid {}", process.pid)) process.source.clear();
  process.from_file = false;
  if (!is_in_order_of_bases(process.modules)) return {std::move(process)};
  const Address top = process.modules.back().base;
  sort_modules(process, &Module::path);
  std::vector<std::uint64_t> bases = {top.value() / kPageSize};
  for (Module& module : process.modules) {
    bases.push_back((top - module.base) / kPageSize);
    module.base = Address();
  }
  return {std::move(process), std::move(bases)};
}

Snapshot absolute(RelativeSnapshot relative) {
  auto& [process, bases] = relative;
  if (!has_sound_indexes(process) || (!bases.empty() && bases.size() != process.modules.size() + 1))
    throw Error("its modules do not add up");
  for (std::size_t i = 1; i < bases.size(); ++i)
    process.modules[i - 1].base = Address((bases.front() - bases[i]) * kPageSize);
  if (!bases.empty()) sort_modules(process, &Module::base);
  move_threads(process, Way::kToAbsolute);
  if (process.source.empty()) process.source = fmt::format("pid {}", process.pid);
  return std::move(process);
}

}  // namespace mpiwhy
