#include "inspect/python/layout.h"

#include <array>

#include "base/containers.h"

namespace mpiwhy {
namespace {

using Layout = PythonLayout;

constexpr int kOldest = 8;

// From each release's headers. The columns are the members of PythonLayout, in their order.
// clang-format off
constexpr auto kFixed = std::to_array<Layout>({
    { 8, false, 32, 0,  8,  72, 1152, 8, 176, 24, 24, 32, 104,  0, 104, 112, 40, 120,   0, 0, 0, 48, 24, 360},
    { 9, false, 32, 0,  8, 872,  352, 8, 176, 24, 24, 32, 104,  0, 104, 112, 40, 120,   0, 0, 0, 48, 24, 360},
    {10, false, 32, 0,  8, 872,  352, 8, 176, 24, 24, 32,  96,  0, 104, 112, 40, 120,   0, 0, 0, 48, 24, 352},
    {11, false, 40, 0, 16, 904,  360, 8, 152, 56, 48, 32,  56, 69, 112, 120, 72, 136, 184, 0, 0, 48, 24,  72},
    {12, false, 40, 0, 72, 352,  384, 8, 136, 56,  8,  0,  56, 70, 112, 120, 68, 136, 192, 0, 0, 40, 24,  72},
});

// The same columns, but each says where in _Py_DebugOffsets that offset stands; 0 if nowhere.
constexpr auto kPublished = std::to_array<Layout>({
    {13, false, 40, 64, 72,  96, 112, 168, 192, 184, 232, 240, 248, 264, 280, 288, 312, 304, 344,   0,   0, 560, 408, 256},
    {14, false, 40, 64, 72, 104, 120, 192, 216, 208, 256, 264, 272, 288, 320, 328, 352, 344, 384, 304, 392, 640, 456, 280},
    {15, false, 40, 64, 72, 104, 120, 192, 240, 208, 320, 328, 336, 352, 384, 392, 416, 408, 448, 368, 456, 736, 552, 344},
});
// clang-format on

constexpr std::array kOffsets = {&Layout::interpreters,
                                 &Layout::next_interpreter,
                                 &Layout::threads,
                                 &Layout::sys_dict,
                                 &Layout::gil,
                                 &Layout::next_thread,
                                 &Layout::pthread,
                                 &Layout::current_frame,
                                 &Layout::previous_frame,
                                 &Layout::code,
                                 &Layout::instruction,
                                 &Layout::owner,
                                 &Layout::file,
                                 &Layout::name,
                                 &Layout::first_line,
                                 &Layout::line_table,
                                 &Layout::bytecode,
                                 &Layout::own_copy_index,
                                 &Layout::own_copies,
                                 &Layout::ascii_text,
                                 &Layout::tuple_items,
                                 &Layout::locals};

struct PublishedHead {
  std::array<char, 8> cookie;
  std::uint64_t version, is_free_threaded;
};

// Before 3.11 there is no Py_Version, but each release added functions.
std::optional<int> minor_version(const Process& process, const LoadedModule& interpreter) {
  if (const auto version = interpreter.exported("Py_Version")) {
    const auto parts = load<std::array<std::uint8_t, 4>>(process.constant_bytes(*version));
    return parts && (*parts)[3] == 3 ? std::optional<int>((*parts)[2]) : std::nullopt;
  }
  if (interpreter.exported("Py_NewRef")) return 10;
  if (interpreter.exported("PyFrame_GetCode")) return 9;
  return interpreter.exported("PyConfig_Clear") ? std::optional(kOldest) : std::nullopt;
}

Known<Layout> read_published(Memory& memory, Address runtime, Layout layout) {
  const auto head = memory.read<PublishedHead>(runtime);
  if (!head || as_text(head->cookie) != "xdebugpy")
    return Unknown{"its table of offsets cannot be read"};
  for (const auto member : kOffsets) {
    if (layout.*member != 0) layout.*member = memory.word(runtime + layout.*member).value_or(0);
  }
  layout.is_free_threaded = head->is_free_threaded != 0;
  if (layout.is_free_threaded && layout.minor >= 14) layout.text_kind_shift = 8;
  return layout;
}

}  // namespace

const LoadedModule* find_interpreter(const Process& process) {
  return find_first(process.modules(), [](const LoadedModule& each) {
    return each.exported("Py_Initialize") && each.exported("PyEval_EvalCode");
  });
}

Known<Layout> python_layout(Process& process, const LoadedModule& interpreter) {
  const auto minor = minor_version(process, interpreter);
  const auto runtime = interpreter.exported("_PyRuntime");
  if (!minor || !runtime) return Unknown{"it is older than CPython 3.8, or is no CPython"};
  const auto is_it = [&](const Layout& each) { return each.minor == minor; };
  if (const Layout* slots = find_first(kPublished, is_it))
    return read_published(process.memory(), *runtime, *slots);
  if (const Layout* fixed = find_first(kFixed, is_it)) return *fixed;
  return Unknown{fmt::format("it is CPython 3.{}, and this mpiwhy knows 3.{} to 3.{}", *minor,
                             kOldest, kPublished.back().minor)};
}

}  // namespace mpiwhy
