// Frames and stacks as lines of text.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "snapshot/snapshot.h"

namespace mpiwhy {

// "solve(int) at solver.c:88 in libsolver.so". Unless it is `whole`, a long name is cut.
std::string frame_line(const Frame& frame, bool whole);
// A log may print a frame without anything that identifies it.
std::string frame_line(const Snapshot& process, const Frame& frame, bool whole);

// "thread 4711 (worker)".
std::string thread_title(const Thread& thread);

// The lines of one thread's stack.
struct StackLines {
  const Snapshot& process;
  const Thread& thread;
  bool whole = false;
  std::vector<std::string> lines;

  // `frames` are the thread's outermost ones. Unless `whole` is set, they are cut to about `most`,
  // keeping `place`.
  void add(std::span<const Frame> frames, std::size_t most, const Frame* place = nullptr);
};

// The frames that tell where the program is: without the inside of MPI, and without libc's
// start-up.
std::vector<Frame> program_frames(const Snapshot& process, const Thread& thread);

// Where there are Python frames, the interpreter's own say nothing more.
std::vector<Frame> without_interpreter(const Snapshot& process, std::span<const Frame> frames);

}  // namespace mpiwhy
