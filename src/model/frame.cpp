#include "model/frame.h"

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

}  // namespace

std::string short_name(const Frame& frame) {
  if (frame.function) return fmt::format("{}()", without_parameters(*frame.function));
  if (frame.module && frame.offset) {
    return fmt::format("{}+{:#x}", base_name(*frame.module), *frame.offset);
  }
  return fmt::format("address {}", frame.pc);
}

std::string describe(const Frame& frame) {
  std::string text = short_name(frame);
  if (frame.function && frame.module) text += fmt::format(" in {}", base_name(*frame.module));
  if (frame.file && frame.line)
    text += fmt::format(" ({}:{})", base_name(*frame.file), *frame.line);
  return text;
}

}  // namespace mpiwhy
