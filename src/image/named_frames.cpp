#include "image/named_frames.h"

namespace mpiwhy {

std::vector<Frame> named_frames(Frame real, Image& image, std::uint64_t site, bool system_lines) {
  if (const auto symbol = image.symbol_at(site)) real.function = demangle(symbol->name);
  SourceLines* lines = image.source_lines(system_lines);
  if (lines == nullptr || lines->at(site).empty()) return {real};
  const std::vector<SourcePlace>& places = lines->at(site);
  std::vector<Frame> frames;
  for (const SourcePlace& place : places) {
    Frame& frame = frames.emplace_back(real);
    frame.inlined = &place != &places.back();
    if (frame.inlined || !frame.function) frame.function = place.function;
    frame.file = place.file;
    frame.line = place.line;
  }
  return frames;
}

}  // namespace mpiwhy
