// Everything that was read from one process. Nothing after this touches a target.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/crash.h"
#include "model/frame.h"
#include "model/module.h"
#include "model/pointer.h"

namespace mpiwhy {

// A file, rank or fact that could not be read.
struct Unread {
  std::string source;
  std::string reason;

  bool operator==(const Unread&) const = default;
};

// The whole allocator family as one module sees it.
struct Viewpoint {
  ModuleIndex module = 0;
  std::vector<Binding> bindings;
};

struct SelectedFrame {
  int tid = 0;
  int number = 0;  // as the debugger counts
  Frame frame;
  std::optional<Viewpoint> viewpoint;
  bool is_default = false;  // the user has not moved from where the process stopped
};

// A signal that another process or a resource limit sent. It shows no fault of this process.
struct SentSignal {
  int signal = 0;
  std::optional<int> sender;
};

struct Snapshot {
  std::string source;
  int pid = 0;
  std::optional<int> rank;
  std::optional<int> size;
  std::optional<std::string> host;
  bool from_core = false;
  std::optional<std::string> preload;  // LD_PRELOAD, as the process started with it

  std::vector<Module> modules;
  std::vector<Thread> threads;
  std::optional<Crash> crash;
  std::optional<SentSignal> sent_signal;
  // The faulting frame's module, or the allocator's caller; without a crash, the program.
  std::optional<Viewpoint> caller;
  std::optional<SelectedFrame> selected;
  std::optional<Pointer> asked;  // the address that the user asked about
  std::vector<Unread> unread;

  // The crashed thread's frames from the fault outwards, without those of a signal handler.
  std::span<const Frame> crash_frames() const;
  const Thread* crashed_thread() const;
  const Module* module_of(const Frame& frame) const;

  // The first of those outside the C and C++ runtimes: who called abort() or memcpy(). May be null.
  const Frame* responsible_frame() const;
};

}  // namespace mpiwhy
