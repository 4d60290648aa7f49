// Frames and stacks as lines of text.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "report/text/page.h"
#include "snapshot/snapshot.h"

namespace mpiwhy {

// "solve(int) at solver.c:88 in libsolver.so". Unless it is `whole`, a long name is cut.
std::string frame_line(const Frame& frame, bool whole);

// "thread 4711 (worker)".
std::string thread_title(const Thread& thread);

// `frames` are the last of the thread's. Unless the page is to show all, they are cut to `most`,
// but not so that `place` is lost.
void write_frames(Page& page, std::size_t indent, const Thread& thread,
                  std::span<const Frame> frames, std::size_t most, const Frame* place = nullptr);

// Those that tell where the program is: without the inside of MPI, and without libc's start-up.
std::vector<Frame> program_frames(const Snapshot& process, const Thread& thread);

// Where there are Python frames, the interpreter's own say nothing more.
std::vector<Frame> without_interpreter(const Snapshot& process, std::span<const Frame> frames);

}  // namespace mpiwhy
