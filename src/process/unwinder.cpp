#include "process/unwinder.h"

#include <dwarf.h>

#include "base/error.h"
#include "base/text.h"
#include "process/dwarf_expression.h"
#include "process/flow.h"
#include "process/untabled_frames.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kUsualDepth = 8;
constexpr std::size_t kFramesWithRegisters = 128;
constexpr std::size_t kMaxFrames = 4'000'000;
constexpr int kMaxSignalFrames = 1024;
constexpr std::uint64_t kMaxDynamicFrameSize = 16384;

class Unwinder {
 public:
  explicit Unwinder(Code& code) : code_(code), process_(code.process()) {}

  UnwoundStack run(const Registers& registers) {
    if (!registers[pc_] || !registers[sp_]) {
      stack_.cut_because = "its registers could not be read";
      return stack_;
    }
    stack_.frames.reserve(kUsualDepth);
    UnwoundFrame frame{&architecture_, registers, std::nullopt, true};
    while (true) {
      const auto caller = step(frame);
      if (is_heap_hook(frame)) {
        // Its caller then seems to have called the real function, as it would without `--heap`.
      } else if (stack_.frames.size() < kFramesWithRegisters) {
        stack_.frames.push_back(frame);
      } else {
        stack_.deeper.push_back(frame.site() + 1);
      }
      if (!caller || !is_believable(frame, *caller)) break;
      // A recursion may have millions of frames, so only this architecture's registers are copied.
      std::copy_n(caller->registers.begin(), pc_ + 1, frame.registers.begin());
      frame.frame_address.reset();
      frame.interrupted = caller->interrupted;
      frame.is_signal_return = false;
    }
    return std::move(stack_);
  }

 private:
  bool is_heap_hook(const UnwoundFrame& frame) const {
    const LoadedModule* module = frame.interrupted ? nullptr : process_.module_at(frame.site());
    return module != nullptr && module->is_heap_library();
  }

  std::nullopt_t stop(std::string reason) {
    stack_.cut_because = std::move(reason);
    return std::nullopt;
  }

  std::optional<UnwoundFrame> step(UnwoundFrame& frame) {
    const LoadedModule* module = process_.module_at(frame.site());
    if (frame.interrupted && !process_.is_code(frame.pc())) return step_out_of_bad_call(frame);
    if (module == nullptr) return stop(fmt::format("{} is in no loaded file", frame.pc()));
    if (module->image == nullptr) {
      return stop(fmt::format("the file {} is not at hand", base_name(module->path)));
    }
    const auto is_return = architecture_.signal_frame.is_return;
    if (is_return != nullptr && is_return(process_.constant_bytes(frame.pc())))
      return step_out_of_handler(frame);
    const UnwindRule* rule =
        module->image->call_frames().rule_at(module->file_address(frame.site()));
    if (rule != nullptr) return step_by_rule(frame, *rule);
    if (auto caller = step_without_table(code_, frame)) return caller;
    return stop(fmt::format("{} has no unwind table for this code", base_name(module->path)));
  }

  std::optional<UnwoundFrame> step_by_rule(UnwoundFrame& frame, const UnwindRule& rule) {
    Memory& memory = process_.memory();
    frame.is_signal_return = rule.is_signal_frame;
    if (rule.registers[pc_].empty()) return std::nullopt;  // That marks the outermost frame.
    const auto find_base = [&] {
      return evaluate(rule.frame_address, ExpressionKind::kValue, frame.registers, 0, memory);
    };
    auto base = find_base();
    if (!base && work_out_frame_pointer(frame)) base = find_base();
    if (!base) return stop("a register that leads to the caller is unknown");
    frame.frame_address = Address(*base);
    UnwoundFrame caller{&architecture_};
    caller.interrupted = rule.is_signal_frame;
    caller.registers[sp_] = base;
    for (Register i = 0; i <= pc_; ++i) {
      if (!rule.registers[i].empty()) {
        caller.registers[i] =
            evaluate(rule.registers[i], ExpressionKind::kLocation, frame.registers, *base, memory);
      } else if (architecture_.is_callee_saved(i)) {
        caller.registers[i] = frame.registers[i];
      }
    }
    if (!caller.registers[pc_] && rule.registers[pc_].front().code == DW_OP_regx)
      return stop("a register that leads to the caller is unknown");
    if (!caller.registers[pc_] || !caller.registers[sp_]) {
      return stop(fmt::format("the stack's memory at {} cannot be read", Address(*base)));
    }
    caller.registers[pc_] = process_.return_address(*caller.registers[pc_]).value();
    return caller;
  }

  std::optional<UnwoundFrame> step_out_of_handler(UnwoundFrame& frame) {
    frame.is_signal_return = true;
    UnwoundFrame caller{.architecture = &architecture_, .interrupted = true};
    for (Register i = 0; i <= pc_; ++i)
      caller.registers[i] =
          process_.memory().word(frame.sp() + architecture_.signal_frame.registers + i * kWordSize);
    if (!caller.registers[pc_])
      return stop(fmt::format("the stack's memory at {} cannot be read", frame.sp()));
    frame.frame_address = caller.sp();
    return caller;
  }

  // A thread that was not stopped shows no frame pointer, but most functions keep it at a fixed
  // distance from their stack pointer.
  bool work_out_frame_pointer(UnwoundFrame& frame) {
    const auto function = code_.function_at(frame.site());
    const Instruction* site = instruction_of(code_, frame);
    if (frame.registers[fp_] || !function || site == nullptr) return false;
    struct FrameShape {
      std::optional<FlowValue> sp, bp;
    };
    const auto [sp, bp] = code_.once_per_file<FrameShape>(site->address, [&] {
      const auto state = flow(code_, function->start,
                              FlowState(architecture_, FlowState::Mode::kAllPaths), site->address);
      return state ? FrameShape{state->get(sp_), state->get(fp_)} : FrameShape();
    });
    if (!bp || bp->symbol != FlowValue::kStack) return false;
    if (sp && sp->symbol == bp->symbol) {
      frame.registers[fp_] = (frame.sp() - sp->offset + bp->offset).value();
    } else if (const auto slot = find_return_address(frame.sp(), function->start)) {
      // A call pushes it where the flow begins. A link register is saved in the frame record.
      frame.registers[fp_] =
          (architecture_.link_register ? *slot - kWordSize : *slot + bp->offset).value();
    }
    return frame.registers[fp_].has_value();
  }

  // After alloca the distance is unknown. The frame then ends at a call to this very function.
  std::optional<Address> find_return_address(Address from, Address function) {
    std::optional<Address> found;
    const auto visit = [&](Address where, std::uint64_t value) {
      const Address after = process_.return_address(value);
      if (!process_.is_code(after)) return true;
      const Instruction* call = code_.at(after - architecture_.call_lengths.front());
      if (call == nullptr || call->operation != Opcode::kCall) return true;
      const auto callee = code_.destination(*call);
      if (callee && code_.past_stubs(*callee) == function) found = where;
      return !found;
    };
    process_.memory().scan({from, from + kMaxDynamicFrameSize}, visit);
    return found;
  }

  // A call to an address without code has saved its return address, and done
  // nothing else.
  std::optional<UnwoundFrame> step_out_of_bad_call(UnwoundFrame& frame) {
    const auto link = architecture_.link_register;
    const auto return_address = link ? frame.registers[*link] : process_.memory().word(frame.sp());
    if (!return_address || code_.call_before(Address(*return_address)) == nullptr) {
      // A return takes its address from the link register, and faults only once it is there.
      stack_.smashed =
          link && return_address && !frame.pc().is_null() &&
          architecture_.untagged(Address(*return_address)) == architecture_.untagged(frame.pc());
      if (stack_.smashed)
        return stop(fmt::format(
            "the return address {} is in no loaded file's code; the stack was overwritten{}",
            Address(*return_address),
            architecture_.signs_return_addresses
                ? ", and a check of its signature may have changed its two top bytes"
                : ""));
      return stop(
          fmt::format("{} is in no loaded file's code, and no call leads there", frame.pc()));
    }
    frame.frame_address = frame.sp() + architecture_.pushed_by_call();
    UnwoundFrame caller{&architecture_, frame.registers};
    caller.registers[pc_] = return_address;
    caller.registers[sp_] = frame.frame_address->value();
    return caller;
  }

  bool is_believable(const UnwoundFrame& frame, const UnwoundFrame& caller) {
    if (stack_.deeper.size() >= kMaxFrames) {
      stop(fmt::format("it has more than {} frames", kMaxFrames));
    } else if (frame.is_signal_return) {  // It may lead to another stack, and to any pc.
      if (++signal_frames_ <= kMaxSignalFrames) return true;
      stop("signal handlers nest without end");
    } else if (!process_.is_code(caller.site())) {
      const Mapping* mapping = process_.memory().mapping_at(caller.pc());
      // Generated code is mapped, and some coroutines end their stacks with zero.
      stack_.smashed = mapping == nullptr && !caller.pc().is_null();
      stop(fmt::format("the return address {} is in no loaded file's code{}", caller.pc(),
                       stack_.smashed ? "; the stack was overwritten" : ""));
    } else if (caller.sp() < frame.sp() || (caller.sp() == frame.sp() && !frame.interrupted)) {
      // A function such as vfork has no frame at all: its return address is in a register.
      stop("the stack pointer runs backwards");
    } else {
      return true;
    }
    return false;
  }

  Code& code_;
  Process& process_;
  const Architecture& architecture_ = process_.architecture();
  const Register pc_ = architecture_.program_counter;
  const Register sp_ = architecture_.stack_pointer;
  const Register fp_ = architecture_.frame_pointer;
  UnwoundStack stack_;
  int signal_frames_ = 0;
};

}  // namespace

const Instruction* instruction_of(Code& code, const UnwoundFrame& frame) {
  return frame.interrupted ? code.at(frame.pc()) : code.call_before(frame.pc());
}

UnwoundStack unwind(Code& code, const Registers& registers) {
  return Unwinder(code).run(registers);
}

}  // namespace mpiwhy
