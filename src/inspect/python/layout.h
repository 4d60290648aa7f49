// Where CPython keeps what we read. From 3.13 on, the interpreter publishes that itself.
#pragma once

#include <cstdint>
#include <string>

#include "base/error.h"
#include "process/process.h"

namespace mpiwhy {

struct PythonLayout {
  using Offset = std::uint64_t;

  int minor = 0;
  bool is_free_threaded = false;

  Offset interpreters = 0;  // in _PyRuntime
  Offset next_interpreter = 0, threads = 0, sys_dict = 0;
  Offset gil = 0;  // up to 3.11 the structure, in _PyRuntime; later a pointer, in the interpreter
  Offset next_thread = 0, pthread = 0;
  Offset current_frame = 0;  // in 3.11 and 3.12, a _PyCFrame that leads to it
  Offset previous_frame = 0, code = 0, instruction = 0, owner = 0;
  Offset file = 0, name = 0, first_line = 0, line_table = 0, bytecode = 0;
  // Without a GIL, each thread has its own copy of the bytecode.
  Offset own_copy_index = 0, own_copies = 0;
  Offset ascii_text = 0, tuple_items = 0;
  Offset locals = 0;  // in a frame
  Offset text_kind_shift = 2;

  // All objects start with a header, which is longer without a GIL.
  Offset header() const { return is_free_threaded ? 32 : 16; }
  Offset globals() const { return minor < 11 ? 48 : minor == 11 ? 8 : 24; }  // in a frame
  std::string version() const { return fmt::format("3.{}{}", minor, is_free_threaded ? "t" : ""); }
};

// Null if there is none.
const LoadedModule* find_interpreter(const Process& process);

// The reason completes "Python frames are unknown: ...".
Known<PythonLayout> python_layout(Process& process, const LoadedModule& interpreter);

}  // namespace mpiwhy
