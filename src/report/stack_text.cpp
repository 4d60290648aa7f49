#include "report/stack_text.h"

#include "base/text.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kLongestFunction = 160;

}  // namespace

std::string frame_line(const Frame& frame, bool whole) {
  if (!frame.function) return describe(frame);
  std::string text = *frame.function;
  if (!whole && text.size() > kLongestFunction) text = text.substr(0, kLongestFunction) + "...";
  if (frame.file && frame.line) {
    text += fmt::format(" at {}:{}", whole ? *frame.file : base_name(*frame.file), *frame.line);
  }
  if (frame.inlined) return text + " (inlined)";
  return frame.module ? fmt::format("{} in {}", text, base_name(*frame.module)) : text;
}

std::string thread_title(const Thread& thread) {
  return fmt::format("thread {}{}", thread.tid,
                     thread.name ? fmt::format(" ({})", *thread.name) : "");
}

void write_frames(Page& page, std::size_t indent, const Thread& thread,
                  std::span<const Frame> frames, std::size_t most) {
  const bool all = page.style().all;
  const std::size_t shown =
      all || frames.size() == most + 1 ? frames.size() : std::min(frames.size(), most);
  for (const Frame& frame : frames.first(shown)) {
    page.write(indent, frame_line(frame, all));
    if (frame.folded != 0)
      page.write(indent, fmt::format("... {} of recursion", counted(frame.folded, "more frame")));
  }
  if (shown < frames.size()) {
    page.write(indent, fmt::format("... {}", counted(frames.size() - shown, "outer frame")));
  } else if (thread.cut_because) {
    page.write(indent, fmt::format("... the rest is unknown: {}", *thread.cut_because));
  }
}

std::span<const Frame> program_frames(const Snapshot& process, const Thread& thread) {
  std::span<const Frame> frames = thread.frames;
  while (thread.mpi && !frames.empty() && frames.front().depth < thread.mpi->caller_depth)
    frames = frames.subspan(1);
  if (thread.cut_because) return frames;
  std::span<const Frame> own = frames;
  if (thread.tid == process.pid && !own.empty()) own = own.first(own.size() - 1);  // _start
  while (!own.empty() && process.first_own_frame(own.last(1)) == nullptr)
    own = own.first(own.size() - 1);
  return own.empty() ? frames : own;
}

}  // namespace mpiwhy
