#include "logs/frame_roles.h"

#include <algorithm>
#include <cctype>
#include <csignal>

#include "base/containers.h"
#include "base/text.h"
#include "known/addresses.h"
#include "known/names.h"

namespace mpiwhy::logs {
namespace {

using enum Component;
using Frames = Author::Frames;

constexpr std::uint64_t kLastUserPage = 0x7ffffffff;
constexpr std::size_t kMaxHandlerFrames = 6;
constexpr std::size_t kMaxFramesOfIntelsHandler = 9;

bool is_named_trampoline(const PrintedFrame& frame) {
  return is_function_of(kSignalTrampoline, frame.function) ||
         is_library_of(kSignalTrampoline, frame.module) || base_name(frame.file) == "sigaction.c" ||
         base_name(frame.file) == "libc_sigaction.c";
}

bool is_handler(const PrintedFrame& frame) {
  return is_function_of(kSignalHandler, frame.function) ||
         (!is_known(frame.function) && is_library_of(kSignalHandler, frame.module));
}

// The trampoline is known only by its address, which on x86-64 is aligned but is printed less one.
std::size_t count_without_modules(const Report& report, std::span<const PrintedFrame> frames) {
  constexpr std::size_t kUsual = 3;
  const auto is_runtime = [](const PrintedFrame& each) {
    return !is_known(each.function) || is_handler(each);
  };
  const std::size_t unnamed =
      std::find_if_not(frames.begin(), frames.end(), is_runtime) - frames.begin();
  if (!report.text.empty()) return unnamed < frames.size() ? unnamed : std::min(unnamed, kUsual);
  const auto is_first_there = [&](Range each) {
    return each.contains(Address(frames.front().pc.value_or(0)));
  };
  const bool is_aligned = frames.empty() || !any_of(kAarch64Libraries, is_first_there);
  for (std::size_t i = std::min(unnamed, kUsual); is_aligned && i > 0; --i) {
    if (frames[i - 1].pc.value_or(0) % 16 == 15) return i;
  }
  return std::min(unnamed, kUsual);
}

// The trampoline is an unnamed frame of libc that follows the handler's.
std::size_t count_up_to_libc(const Report& report, std::span<const PrintedFrame> frames) {
  const std::size_t named =
      std::find_if_not(frames.begin(), frames.end(), is_handler) - frames.begin();
  // The stack that glibc prints before it aborts has no handler.
  if (report.author->role == Author::Role::kAborter && !report.text.empty()) return 0;
  for (std::size_t i = named; i < frames.size() && i <= named + 2; ++i) {
    const PrintedFrame& frame = frames[i];
    const bool is_aligned = frame.pc.value_or(1) % 16 == 0;
    // A handler that has no name may come before the trampoline; or there may be no handler at all.
    const bool is_expected =
        i == named && (named != 0 || report.author->first_index_after_handler == 1);
    const bool in_libc =
        is_library_of(kLibc, frame.module) || (frame.module.empty() && frame.pc && is_expected);
    if (!is_known(frame.function) && in_libc && (is_expected || is_aligned)) return i + 1;
  }
  return named;
}

}  // namespace

std::size_t count_handler_frames(const Report& report, std::span<const PrintedFrame> frames) {
  const Frames style = report.author->frames;
  std::size_t count = 0;
  const auto named = std::find_if(frames.begin(), frames.end(), is_named_trampoline);
  const std::size_t at = named - frames.begin();
  const bool start_is_cut = report.stacks.front().first_index.value_or(0) > 0;
  if (named != frames.end() &&
      (at < (style == Frames::kOwnTable ? kMaxFramesOfIntelsHandler : kMaxHandlerFrames) ||
       style == Frames::kFromOutside)) {
    count = at + 1;
    // On FreeBSD, the thread library's handler is called from a page of the kernel's.
    if (count < frames.size() && frames[count].pc.value_or(0) / kPageSize == kLastUserPage) ++count;
  } else if (style == Frames::kNoModules) {
    return start_is_cut ? 0 : count_without_modules(report, frames);
  } else if (style != Frames::kFromOutside) {
    count = start_is_cut ? 0 : count_up_to_libc(report, frames);
  }
  // In a static program, neither Intel Fortran's handler nor the trampoline has a name.
  if (count == 0 && style == Frames::kOwnTable && report.signal != 0 && frames.size() > 2 &&
      !is_known(frames[0].function) && !is_known(frames[1].function) && frames[2].line != 0 &&
      frames[0].module == frames[2].module && frames[1].module == frames[2].module)
    return 2;
  // A handler that raises the signal again is interrupted in its turn. After abort(), though, the
  // frames up to the earlier signal are the only ones that go with SIGABRT.
  if (count == 0 || report.signal == SIGABRT) return count;
  const PrintedFrame& trampoline = frames[count - 1];
  for (std::size_t i = count; i < frames.size(); ++i) {
    if (trampoline.pc ? frames[i].pc == trampoline.pc : frames[i].function == trampoline.function)
      count = i + 1;
  }
  return count;
}

bool is_known(std::string_view name) {
  return !name.empty() && !name.starts_with("??") && name != "Unknown";
}

bool is_runtime_frame(const Frame& frame) {
  if (frame.is_python) return false;
  if (!frame.function && !frame.module) return true;
  for (const Component part :
       {kLibc, kCxxLibrary, kRuntime, kMpi, kPythonInterpreter, kSignalTrampoline}) {
    if ((frame.module && is_library_of(part, *frame.module)) ||
        (frame.function && is_function_of(part, *frame.function)))
      return true;
  }
  return mpi_call_of(frame) || allocator_function_of(frame) ||
         (frame.module && allocator_in_library(*frame.module)) ||
         (frame.file && is_runtime_source(*frame.file));
}

std::optional<std::string> mpi_call_of(const Frame& frame) {
  if (!frame.function || frame.is_python) return std::nullopt;
  std::string_view name = *frame.function;
  const bool is_profiled = name.starts_with("PMPI_") || name.starts_with("pmpi_");
  if (is_profiled) name.remove_prefix(1);
  if (name.size() < 6 || name.find_first_of("(:") != std::string_view::npos) return std::nullopt;
  if (name.starts_with("MPI_") && std::isupper(name[4]) != 0 && std::islower(name[5]) != 0)
    return std::string(name);
  // A Fortran program may well have an mpi_setup of its own.
  const bool is_library = frame.module && is_library_of(kMpi, *frame.module);
  if (!name.starts_with("mpi_") || !(is_profiled || is_library)) return std::nullopt;
  name = name.substr(4, name.find_last_not_of('_') - 3);
  return "MPI_" + capitalized(std::string(name.substr(0, name.find("_f08"))));
}

std::optional<std::string_view> allocator_function_of(const Frame& frame) {
  if (!frame.function || frame.is_python) return std::nullopt;
  return allocator_symbol_of(*frame.function);
}

Module module_named(const std::string& path) {
  Module module{.path = path, .readable = false};
  if (const auto name = allocator_in_library(path))
    module.allocator = {std::string(*name), std::nullopt};
  module.is_python = is_library_of(kPythonInterpreter, path);
  if (is_library_of(kCxxLibrary, path)) module.runtime = {Runtime::Kind::kCxx, "libstdc++"};
  if (const auto family = mpi_family_of_library(path))
    module.runtime = {Runtime::Kind::kMpi, std::string(*family)};
  return module;
}

}  // namespace mpiwhy::logs
