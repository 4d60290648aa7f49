#include "inspect/threads/stacks.h"

#include "image/named_frames.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxCycleLength = 32;
constexpr std::size_t kMinFolded = 16;
constexpr std::size_t kInnerFramesKept = 384;
constexpr std::size_t kOuterFramesKept = 128;

// The depths of the frames to show. Of a recursion, one round stands for all.
std::vector<std::size_t> depths_to_keep(const std::vector<Address>& pcs) {
  std::vector<std::size_t> kept;
  for (std::size_t at = 0; at < pcs.size();) {
    std::size_t keep = 1;
    std::size_t skip = 0;
    for (std::size_t cycle = 1; cycle <= kMaxCycleLength && skip == 0; ++cycle) {
      std::size_t end = at + cycle;
      while (end < pcs.size() && pcs[end] == pcs[end - cycle]) ++end;
      const std::size_t repeats = (end - at) / cycle - 1;
      if (repeats >= 2 && repeats * cycle >= kMinFolded) {
        keep = cycle;
        skip = repeats * cycle;
      }
    }
    for (std::size_t i = 0; i < keep; ++i) kept.push_back(at + i);
    at += keep + skip;
  }
  if (kept.size() > kInnerFramesKept + kOuterFramesKept) {
    kept.erase(kept.begin() + kInnerFramesKept, kept.end() - kOuterFramesKept);
  }
  return kept;
}

}  // namespace

std::vector<Frame> Symbolizer::frames_at(Address pc, Address site, std::size_t depth) const {
  using Described = std::map<std::pair<std::uint64_t, bool>, std::vector<Frame>>;
  const LoadedModule* module = process_.module_at(site);
  std::vector<Frame> frames;
  if (module != nullptr && module->image != nullptr) {
    auto& described = module->image->facts<Described>();
    std::vector<Frame>& known = described[{module->file_address(site), system_lines_}];
    if (known.empty())
      known = named_frames({}, *module->image, module->file_address(site), system_lines_);
    frames = known;
  } else {
    frames.emplace_back();
  }
  for (Frame& frame : frames) {
    frame.pc = pc;
    frame.depth = depth;
    if (module == nullptr) continue;
    frame.module = module->path;
    frame.offset = module->file_address(pc);
  }
  return frames;
}

std::vector<Frame> Symbolizer::frames_of(const UnwoundStack& stack) const {
  std::vector<Address> pcs;
  pcs.reserve(stack.frames.size() + stack.deeper.size());
  for (const UnwoundFrame& frame : stack.frames) pcs.push_back(frame.pc());
  pcs.insert(pcs.end(), stack.deeper.begin(), stack.deeper.end());

  std::vector<Frame> frames;
  const std::vector<std::size_t> kept = depths_to_keep(pcs);
  frames.reserve(kept.size());
  for (std::size_t i = 0; i < kept.size(); ++i) {
    const std::size_t depth = kept[i];
    const Address site = depth < stack.frames.size() ? stack.frames[depth].site() : pcs[depth] - 1;
    for (Frame& frame : frames_at(pcs[depth], site, depth)) frames.push_back(std::move(frame));
    frames.back().folded = (i + 1 < kept.size() ? kept[i + 1] : pcs.size()) - depth - 1;
  }
  return frames;
}

}  // namespace mpiwhy
