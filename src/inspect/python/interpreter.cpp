#include "inspect/python/interpreter.h"

#include <set>
#include <utility>

#include "inspect/loader/thread_storage.h"
#include "inspect/python/line_table.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxInterpreters = 256;
constexpr std::size_t kMaxThreads = 1U << 16U;
constexpr std::size_t kMaxFrames = 1U << 16U;
constexpr std::uint8_t kFirstOwnerOnStack = 3;  // from 3.12, each run ends in such a frame
constexpr std::uint64_t kReferenceTags = 8;

// struct _gil_runtime_state, past its first word, or its first two without a GIL.
struct GilState {
  Address holder;
  std::int32_t is_locked, padding;
  std::uint64_t switches;
};
constexpr std::uint64_t kConditionSize = 48;

class Reader {
 public:
  Reader(Process& process, const PythonLayout& layout)
      : memory_(process.memory()),
        objects_(process, layout),
        layout_(layout),
        tids_(tids_by_own_number(process)) {}

  InterpreterRecords read(Address runtime) {
    InterpreterRecords records;
    Address interpreter = objects_.field(runtime, layout_.interpreters);
    std::size_t threads = 0;
    for (std::size_t count = 0; is_new(interpreter) && count < kMaxInterpreters; ++count) {
      for (Address thread = objects_.field(interpreter, layout_.threads);
           is_new(thread) && ++threads <= kMaxThreads;
           thread = objects_.field(thread, layout_.next_thread)) {
        if (const auto tid = tid_of(thread)) add_frames(thread, records.stacks[*tid]);
      }
      const Address gil =
          layout_.minor < 12 ? runtime + layout_.gil : objects_.field(interpreter, layout_.gil);
      if (const auto known = read_gil(gil)) records.gils.push_back(*known);
      records.sys_dict = objects_.field(interpreter, layout_.sys_dict);
      const Address exception = objects_.item_of_dict(records.sys_dict, "last_value");
      records.last_exception = objects_.exception_text(exception);
      interpreter = objects_.field(interpreter, layout_.next_interpreter);
    }
    return records;
  }

 private:
  struct CodeObject {
    std::string name, file, line_table;
    int first_line = 0;
  };

  // False at the end of a list, and where a damaged list loops.
  bool is_new(Address link) { return !link.is_null() && seen_.insert(link).second; }

  std::optional<int> tid_of(Address thread) {
    const auto own = tid_in_descriptor(memory_, objects_.field(thread, layout_.pthread));
    return own && tids_.contains(*own) ? std::optional(tids_.at(*own)) : std::nullopt;
  }

  std::optional<Gil> read_gil(Address gil) {
    const Address start = gil + (layout_.is_free_threaded ? 2 : 1) * kWordSize;
    const auto state = memory_.read<GilState>(start);
    if (!state) return std::nullopt;
    const Address condition = start + sizeof(GilState);
    return Gil{{condition, condition + kConditionSize},
               state->is_locked == 1 ? tid_of(state->holder) : std::nullopt,
               state->switches};
  }

  const std::optional<CodeObject>& code_at(Address code) {
    const auto [known, is_first] = codes_.try_emplace(code);
    if (!is_first || objects_.type_name(code) != "code") return known->second;
    const auto name = objects_.text(objects_.field(code, layout_.name));
    const auto file = objects_.text(objects_.field(code, layout_.file));
    const auto table = objects_.bytes(objects_.field(code, layout_.line_table));
    if (name && file && table)
      known->second = {*name, *file, *table,
                       memory_.read<std::int32_t>(code + layout_.first_line).value_or(0)};
    return known->second;
  }

  std::int64_t offset_in(Address frame, Address code) {
    if (layout_.minor < 11) {
      const std::int64_t index =
          memory_.read<std::int32_t>(frame + layout_.instruction).value_or(-1);
      return layout_.minor == 10 ? 2 * index : index;
    }
    Address start = code + layout_.bytecode;
    if (layout_.own_copies != 0) {
      const auto index = memory_.read<std::uint32_t>(frame + layout_.own_copy_index).value_or(0);
      start = objects_.field(objects_.field(code, layout_.own_copies),
                             (1 + std::uint64_t{index}) * kWordSize);
    }
    return static_cast<std::int64_t>(objects_.field(frame, layout_.instruction) - start);
  }

  // False if there is no code there.
  bool add_frame(Address frame, PythonStack& stack) {
    const Address address = objects_.field(frame, layout_.code).align_down(kReferenceTags);
    const std::optional<CodeObject>& code = code_at(address);
    if (!code) return false;
    const std::int64_t offset = offset_in(frame, address);
    Frame shown;
    shown.is_python = true;
    shown.function = code->name;
    shown.file = code->file;
    shown.line = python_line(layout_.minor, code->line_table, code->first_line, offset);
    stack.runs.back().frames.push_back({std::move(shown), frame, address, code->first_line});
    stack.position =
        (stack.position * 31 + address.value()) * 31 + static_cast<std::uint64_t>(offset);
    return true;
  }

  // No table of offsets has exc_info. Outside a generator it points into the thread's own state, to
  // a record that has the exception first; up to 3.10, second.
  std::optional<std::string> handled_exception(Address thread) {
    constexpr std::uint64_t kThreadStateSize = 384;
    const Range state{thread, thread + kThreadStateSize};
    for (Address at = state.start; at < state.end; at += kWordSize) {
      const Address record = objects_.field(at, 0);
      const Address exception = state.contains(record)
                                    ? objects_.field(record, layout_.minor < 11 ? kWordSize : 0)
                                    : Address();
      if (objects_.is_exception(exception)) return objects_.exception_text(exception);
    }
    return std::nullopt;
  }

  void add_frames(Address thread, PythonStack& stack) {
    stack.handled_exception = handled_exception(thread);
    Address frame = objects_.field(thread, layout_.current_frame);
    // 3.11 has a _PyCFrame on the stack for each run, and marks the run's last frame.
    Address c_frame = frame;
    if (layout_.minor == 11) frame = objects_.field(c_frame, kWordSize);
    if (layout_.minor == 12) frame = objects_.field(c_frame, 0);
    stack.runs.emplace_back();
    for (std::size_t count = 0; is_new(frame) && count < kMaxFrames; ++count) {
      std::optional<Address> anchor;
      if (layout_.minor >= 12 &&
          memory_.read<std::uint8_t>(frame + layout_.owner) >= kFirstOwnerOnStack) {
        anchor = frame;
      } else if (!add_frame(frame, stack)) {
        break;
      } else if (layout_.minor == 11 && memory_.read<char>(frame + layout_.owner - 1) != 0) {
        anchor = std::exchange(c_frame, objects_.field(c_frame, 2 * kWordSize));
      }
      stack.runs.back().anchor = anchor;
      if (anchor || layout_.minor < 11) stack.runs.emplace_back();
      frame = objects_.field(frame, layout_.previous_frame);
    }
    std::erase_if(stack.runs, [](const PythonRun& each) { return each.frames.empty(); });
  }

  Memory& memory_;
  PythonObjects objects_;
  const PythonLayout& layout_;
  std::map<int, int> tids_;
  std::set<Address> seen_;
  std::map<Address, std::optional<CodeObject>> codes_;
};

}  // namespace

InterpreterRecords read_interpreter(Process& process, Address runtime, const PythonLayout& layout) {
  return Reader(process, layout).read(runtime);
}

}  // namespace mpiwhy
