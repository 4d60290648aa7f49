#include "store/relative.h"

#include <algorithm>

#include "base/containers.h"
#include "base/error.h"

namespace mpiwhy {
namespace {

enum class Way { kToRelative, kToAbsolute };

bool is_outside_modules(const Frame& frame) { return !frame.module && !frame.is_python; }

void move_frames_outside_modules(const Snapshot& process, Thread& thread, Way way) {
  std::uint64_t base = 0;
  const auto move = [&](Frame& frame) {
    if (const Module* module = process.module_of(frame)) base = process.base_of(*module).value();
    if (is_outside_modules(frame)) frame.pc += way == Way::kToRelative ? -base : base;
  };
  std::vector<Frame>& frames = thread.frames.edit();
  std::for_each(frames.rbegin(), frames.rend(), move);
  if (thread.start) move(*thread.start);
}

void move_threads(Snapshot& process, Way way) {
  const auto pid = static_cast<unsigned>(process.pid);
  for (Thread& thread : process.threads) {
    thread.tid = static_cast<int>(static_cast<unsigned>(thread.tid) +
                                  (way == Way::kToRelative ? -pid : pid));
    if (any_of(thread.frames, is_outside_modules) ||
        (thread.start && is_outside_modules(*std::as_const(thread.start))))
      move_frames_outside_modules(process, thread, way);
  }
}

}  // namespace

RelativeSnapshot relative(Snapshot process) {
  move_threads(process, Way::kToRelative);
  for (Thread& thread : process.threads) thread.fingerprint = 0;  // It served the sampling alone.
  if (process.source == fmt::format("pid {}", process.pid)) process.source.clear();
  process.from_file = false;
  if (process.bases.empty()) return {std::move(process)};
  const Address top = *std::max_element(process.bases.begin(), process.bases.end());
  std::vector<std::uint64_t> bases = {top.value() / kPageSize};
  for (const Address base : std::exchange(process.bases, {}))
    bases.push_back((top - base) / kPageSize);
  return {std::move(process), std::move(bases)};
}

Snapshot absolute(RelativeSnapshot relative) {
  auto& [process, bases] = relative;
  if (!bases.empty() && bases.size() != process.modules.size() + 1)
    throw Error("its modules do not add up");
  process.bases.resize(bases.empty() ? 0 : process.modules.size());
  for (std::size_t i = 1; i < bases.size(); ++i)
    process.bases[i - 1] = Address((bases.front() - bases[i]) * kPageSize);
  move_threads(process, Way::kToAbsolute);
  if (process.source.empty()) process.source = fmt::format("pid {}", process.pid);
  return std::move(process);
}

}  // namespace mpiwhy
