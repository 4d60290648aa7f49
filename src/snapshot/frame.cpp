#include "snapshot/frame.h"

#include "base/containers.h"
#include "base/text.h"

namespace mpiwhy {
namespace {

std::string_view without_parameters(std::string_view function) {
  int open = 0;
  for (std::size_t i = function.rfind(')'); i < function.size(); --i) {
    if (function[i] == ')') ++open;
    if (function[i] == '(' && --open == 0) {
      // In "(anonymous namespace)::name", the last brackets hold no parameters.
      const bool is_scope = function.find("::", function.rfind(')')) != std::string_view::npos;
      return is_scope ? function : function.substr(0, i);
    }
  }
  return function;
}

// A template's arguments can fill a screen.
std::string without_long_arguments(std::string_view function) {
  constexpr std::size_t kLongestWholeName = 100;
  return function.size() <= kLongestWholeName ? std::string(function)
                                              : without_template_arguments(function);
}

}  // namespace

std::string without_template_arguments(std::string_view function) {
  std::string text;
  int open = 0;
  for (const char letter : function) {
    if (letter == '>' && open > 0) --open;
    if (open == 0) text += letter;
    if (letter == '<' && open++ == 0) text += "...";
  }
  return open == 0 ? text : std::string(function);
}

std::string short_name(const Frame& frame) {
  if (frame.is_python && frame.function->starts_with('<')) return *frame.function;
  if (frame.function)
    return fmt::format("{}()", without_long_arguments(without_parameters(*frame.function)));
  if (frame.module && frame.offset) {
    return fmt::format("{}+{:#x}", base_name(*frame.module), *frame.offset);
  }
  // A log may give only a frame's module, or only its source line.
  if (frame.module && (frame.pc.is_null() || frame.file))
    return std::string(base_name(*frame.module));
  if (frame.file) return fmt::format("{}:{}", base_name(*frame.file), frame.line.value_or(0));
  return fmt::format("address {}", frame.pc);
}

bool is_users_python(const Frame& frame) {
  return frame.is_python && frame.file->find("/lib/python3") == std::string::npos &&
         frame.file->find("/lib64/python3") == std::string::npos && !frame.file->starts_with('<') &&
         !frame.file->ends_with(".pyx") && !frame.file->ends_with(".pxi");
}

const Frame* own_python_frame(std::span<const Frame> frames) {
  // Code that a library generates has a name in angle brackets, but so has that of python -c.
  const Frame* own = find_first(frames, is_users_python);
  if (own == nullptr) {
    own = find_first(frames, [](const Frame& each) {
      return each.is_python && (each.file == "<string>" || each.file == "<stdin>");
    });
  }
  return own != nullptr ? own
                        : find_first(frames, [](const Frame& each) { return each.is_python; });
}

std::string describe(const Frame& frame) {
  std::string text = short_name(frame);
  const bool is_address = !frame.offset && !frame.file && !frame.pc.is_null();
  if (frame.module && (frame.function || is_address))
    text += fmt::format(" in {}", base_name(*frame.module));
  if (frame.file && frame.line && (frame.function || frame.module))
    text += fmt::format(" ({}:{})", base_name(*frame.file), *frame.line);
  return text;
}

}  // namespace mpiwhy
