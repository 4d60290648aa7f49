// The functions on a thread's stack whose variables can be read: native ones and Python's.
#pragma once

#include "inspect/python/inspect_python.h"
#include "values/scope.h"

namespace mpiwhy {

bool is_library_header(std::string_view file);

struct FrameScope {
  std::size_t depth = 0;
  bool is_users = false;  // and not MPI's, a language's or an installed library's
  std::optional<Scope> native;
  std::optional<PythonFrame> python;

  // With its function, file and line.
  Frame frame() const;
};

class ThreadScopes {
 public:
  // Frames before `first_depth` are those of a signal handler.
  ThreadScopes(Code& code, std::size_t thread, UnwoundStack unwound, std::size_t first_depth,
               std::span<const PythonFrame> python_frames);
  ThreadScopes(const ThreadScopes&) = delete;
  ThreadScopes& operator=(const ThreadScopes&) = delete;
  ~ThreadScopes() = default;

  ThreadStack& stack() { return stack_; }
  const std::vector<FrameScope>& scopes() const { return scopes_; }  // innermost first

 private:
  UnwoundStack unwound_;
  ThreadStack stack_;
  std::vector<FrameScope> scopes_;
};

}  // namespace mpiwhy
