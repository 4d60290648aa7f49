#include "inspect/crash/fault.h"

#include <array>
#include <csignal>

#include "base/containers.h"
#include "base/text.h"
#include "inspect/crash/faulting_access.h"
#include "inspect/crash/faulting_instruction.h"
#include "inspect/loader/thread_storage.h"
#include "process/signal_frame.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

constexpr std::array kCrashSignals = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL, SIGSYS};
constexpr std::array kOtherFatalSignals = {SIGQUIT, SIGXCPU, SIGXFSZ, SIGTERM};
constexpr std::array<std::string_view, 6> kSenders = {"abort", "raise",  "pthread_kill",
                                                      "kill",  "tgkill", "gsignal"};
constexpr std::size_t kMaxSenderDepth = 4;
constexpr std::uint64_t kBelowStack = 1U << 20U;

// Examines one thread.
class FaultFinder {
 public:
  FaultFinder(Code& code, const ThreadState& thread, const UnwoundStack& stack)
      : code_(code), process_(code.process()), thread_(thread), frames_(stack.frames) {}

  Ending find() {
    if (frames_.empty()) return {};
    const auto signal = thread_.signal;
    // The outermost handler comes first: a handler may itself crash.
    bool in_handler = false;
    for (std::size_t depth = frames_.size() - 1; depth > 0; --depth) {
      if (!frames_[depth - 1].is_signal_return) continue;
      in_handler = true;
      if (auto fault = fault_under_handler(depth)) return {std::move(fault)};
    }
    if (!signal) return {};
    if (contains(kOtherFatalSignals, signal->number)) return sent(*signal);
    if (is_compilers_trap(signal->number, 0)) return {fault_at(signal->number, 0)};
    if (!contains(kCrashSignals, signal->number)) return {};
    if (!signal->code || signal->is_fault()) return {direct_fault(*signal)};
    if (!is_own(*signal)) return sent(*signal);
    if (in_handler && !is_sending(0, "abort"))
      return {std::nullopt, SentSignal{signal->number, {}}};
    if (is_sending(0)) return {raised(signal->number, 0)};
    return after_returned_handler(*signal);
  }

 private:
  // A debugger's breakpoint raises SIGTRAP too, but is not in the file.
  bool is_compilers_trap(int signal, std::size_t depth) const {
    if (signal != SIGTRAP || code_.architecture().trap_signal != SIGTRAP) return false;
    const Instruction* instruction = code_.at(frames_[depth].pc());
    return instruction != nullptr && instruction->operation == Opcode::kTrap;
  }

  bool is_own(const SignalInfo& signal) const {
    return signal.code == SI_TKILL || signal.sender() == process_.state().pid;
  }

  static Ending sent(const SignalInfo& signal) {
    const bool has_sender = signal.code && *signal.code <= 0 && signal.sender() > 0;
    return {std::nullopt,
            SentSignal{signal.number, has_sender ? std::optional(signal.sender()) : std::nullopt}};
  }

  // Whether the code at this depth is inside abort(), raise() or the like.
  bool is_sending(std::size_t depth, std::optional<std::string_view> only = std::nullopt) const {
    for (std::size_t i = depth; i < std::min(frames_.size(), depth + kMaxSenderDepth); ++i) {
      const LoadedModule* module = process_.module_at(frames_[i].site());
      const auto symbol = module != nullptr ? module->symbol_at(frames_[i].site()) : std::nullopt;
      if (symbol && (only ? symbol->name == *only : contains(kSenders, symbol->name))) return true;
    }
    return false;
  }

  static Fault fault_at(int signal, std::size_t depth, std::optional<FaultingAccess> access = {}) {
    Fault fault{.depth = depth};
    fault.crash.signal = signal;
    if (access) {
      fault.crash.address = access->address;
      fault.crash.access = access->access;
      fault.crash.misaligned = access->misaligned;
    }
    return fault;
  }

  static Fault raised(int signal, std::size_t depth) {
    Fault fault = fault_at(signal, depth);
    fault.crash.raised_by_itself = true;
    return fault;
  }

  // The processor checks the alignment first, but a pointer that leads nowhere is the larger fault.
  bool is_misaligned(const SignalInfo& signal, const FaultingAccess& access) const {
    return signal.number == SIGBUS && signal.code == BUS_ADRALN &&
           access.access != Access::kExecute &&
           process_.memory().mapping_at(access.address) != nullptr;
  }

  Fault direct_fault(const SignalInfo& signal) {
    if (signal.number == SIGABRT) return raised(SIGABRT, 0);
    if (signal.number != SIGSEGV && signal.number != SIGBUS) {
      Fault fault = fault_at(signal.number, 0);
      if (signal.number == SIGFPE) fault.crash.arithmetic_code = signal.code;
      return fault;
    }
    // The kernel gives no address for a non-canonical pointer, or if a signal frame did not fit.
    if (!signal.code || signal.code == SI_KERNEL) {
      return fault_at(signal.number, 0, impossible_access(code_, thread_, frames_[0]));
    }
    const Address address(signal.detail);
    FaultingAccess access = access_to(code_, thread_, frames_[0], address)
                                .value_or(FaultingAccess{address, std::nullopt});
    access.misaligned = is_misaligned(signal, access);
    return fault_at(signal.number, 0, access);
  }

  // A signal frame's trap may be left over from an earlier fault, and its siginfo may be garbage.
  // So it counts only if the two agree, or if the interrupted instruction explains the trap.
  std::optional<Fault> explain(const SignalFrame& saved, std::size_t depth) {
    const UnwoundFrame& frame = frames_[depth];
    const SignalInfo& info = saved.info;
    if (is_compilers_trap(info.number, depth) ||
        (thread_.signal && is_compilers_trap(thread_.signal->number, depth)))
      return fault_at(SIGTRAP, depth);
    const bool about_memory = info.is_fault() && (info.number == SIGSEGV || info.number == SIGBUS);
    if (saved.trap.kind == Trap::Kind::kPageFault) {
      const Address address = saved.trap.address;
      const bool confirmed = about_memory && Address(info.detail) == address;
      const auto made = access_to(code_, thread_, frame, address);
      if (!confirmed && !made) return std::nullopt;
      const Access access = saved.trap.was_instruction_fetch ? Access::kExecute
                            : saved.trap.was_write           ? Access::kWrite
                                                             : Access::kRead;
      const bool bus =
          confirmed ? info.number == SIGBUS : thread_.signal && thread_.signal->number == SIGBUS;
      return fault_at(bus ? SIGBUS : SIGSEGV, depth,
                      FaultingAccess{made ? made->address : address, access,
                                     confirmed && is_misaligned(info, {address, access})});
    }
    if (saved.trap.kind == Trap::Kind::kProtectionFault ||
        saved.trap.kind == Trap::Kind::kStackFault) {
      const auto access = impossible_access(code_, thread_, frame);
      if ((!access || access->misaligned) && !(about_memory && info.code == SI_KERNEL))
        return std::nullopt;
      return fault_at(saved.trap.kind == Trap::Kind::kStackFault ? SIGBUS : SIGSEGV, depth, access);
    }
    const int signal = saved.trap.kind == Trap::Kind::kInvalidOpcode ? SIGILL : SIGFPE;
    const bool confirmed =
        info.is_fault() && info.number == signal && Address(info.detail) == frame.pc();
    // A divide error is also what a thread that never faulted has.
    const Instruction* instruction = code_.at(frame.pc());
    const bool fits = saved.trap.kind != Trap::Kind::kDivideError ||
                      (instruction != nullptr && instruction->operation == Opcode::kDivide);
    // A handler that is stuck, or that calls exit, has raised no signal to compare with.
    const bool is_own_trap = !thread_.signal && raises_by_itself(saved.trap, instruction);
    if (!confirmed && !is_own_trap && !(fits && thread_.signal && thread_.signal->number == signal))
      return std::nullopt;
    Fault fault = fault_at(signal, depth);
    if (signal == SIGFPE)
      fault.crash.arithmetic_code = confirmed ? info.code : trapped_exception(saved.trap);
    return fault;
  }

  // Whether the saved state shows that the trap is this very instruction's, and not an old one.
  bool raises_by_itself(const Trap& trap, const Instruction* instruction) const {
    if (trap.kind == Trap::Kind::kFloatingPoint) return trapped_exception(trap).has_value();
    return trap.kind == Trap::Kind::kInvalidOpcode && instruction != nullptr &&
           instruction->operation == Opcode::kTrap;
  }

  std::optional<int> trapped_exception(const Trap& trap) const {
    const SignalFrameLayout& layout = code_.architecture().signal_frame;
    std::string state(layout.floating_point_size, '\0');
    if (trap.kind != Trap::Kind::kFloatingPoint ||
        process_.memory().read_some(trap.floating_point_state, state) != state.size())
      return std::nullopt;
    return layout.floating_point_code(state);
  }

  std::optional<Fault> fault_under_handler(std::size_t depth) {
    const auto saved = read_signal_frame(process_.memory(), frames_[depth - 1].sp());
    std::optional<Fault> fault = saved ? explain(*saved, depth) : std::nullopt;
    if (!fault && is_sending(depth, "abort")) fault = raised(SIGABRT, depth);
    if (!fault && is_sending(depth) && thread_.signal && !thread_.signal->is_fault() &&
        contains(kCrashSignals, thread_.signal->number)) {
      fault = raised(thread_.signal->number, depth);
    }
    if (!fault) return std::nullopt;
    fault->crash.caught = true;
    const LoadedModule* handler =
        depth >= 2 ? process_.module_at(frames_[depth - 2].site()) : nullptr;
    // A handler that ends in a tail call to raise() leaves only libc's frames.
    if (handler != nullptr && handler != process_.module_at(frames_[depth - 1].site()))
      fault->crash.handler = handler->path;
    return fault;
  }

  // The handler raised the signal again while it was blocked, and returned. So the thread is back
  // at the faulting instruction, with a siginfo that describes only the echo.
  Ending after_returned_handler(const SignalInfo& echo) {
    const auto saved = find_dead_signal_frame(process_, thread_.registers, echo.number);
    if (saved && saved->info.number == echo.number && saved->info.code == SI_USER &&
        !is_own(saved->info)) {
      return sent(saved->info);
    }
    std::optional<Fault> fault = saved ? explain(*saved, 0) : std::nullopt;
    if (!fault && echo.number == SIGABRT) return {raised(SIGABRT, 0)};
    if (!fault) {
      const auto access = impossible_access(code_, thread_, frames_[0]);
      fault = fault_at(echo.number, 0, access && !access->misaligned ? access : std::nullopt);
    }
    fault->crash.caught = saved || fault->crash.address;
    return {std::move(fault)};
  }

  Code& code_;
  Process& process_;
  const ThreadState& thread_;
  const std::vector<UnwoundFrame>& frames_;
};

// A stripped static program has no symbol for the abort message. The record is a page that starts
// with its size.
std::optional<Address> search_for_abort_record(Memory& memory, const LoadedModule& program) {
  std::optional<Address> record;
  for (const Range data : program.searchable_data()) {
    memory.scan(data, [&](Address /*where*/, std::uint64_t value) {
      const Address page(value);
      if (page.is_null() || !page.is_aligned(memory.page_size()) ||
          memory.read<std::uint32_t>(page) != memory.page_size())
        return true;
      const std::string text = memory.string(page + sizeof(std::uint32_t)).value_or("");
      if (text.size() > kWordSize && text.ends_with('\n') && printable(trim(text)) == trim(text))
        record = page;
      return !record;
    });
  }
  return record;
}

// glibc keeps its abort message for debuggers: a size, then the text.
std::optional<std::string> abort_message(Process& process, const UnwoundFrame& frame) {
  const LoadedModule* libc = process.module_at(frame.site());
  if (libc == nullptr || libc->image == nullptr) return std::nullopt;
  const auto variable = libc->defined("__abort_msg");
  const auto record = variable ? process.memory().pointer(*variable)
                      : libc->image->dynamic().needed().empty()
                          ? search_for_abort_record(process.memory(), *libc)
                          : std::nullopt;
  if (!record || record->is_null()) return std::nullopt;
  const auto text = process.memory().string(*record + sizeof(std::uint32_t));
  if (!text || trim(*text).empty()) return std::nullopt;
  return std::string(trim(*text));
}

// A thread may be running on a coroutine's stack, or its stack pointer may be garbage.
std::optional<Range> stack_in_use(const Process& process, const ThreadState& thread,
                                  const UnwoundStack& stack, std::size_t depth) {
  const auto own = process.stack_of(thread);
  if (!own) return std::nullopt;
  const Range with_guard{own->start - kBelowStack, own->end};
  for (const UnwoundFrame& frame : std::span(stack.frames).subspan(depth)) {
    if (with_guard.contains(frame.sp()) || own->contains(frame.frame_address.value_or(Address()))) {
      return own;
    }
  }
  return std::nullopt;
}

std::vector<TailCall> tail_calls_in(Code& code, const UnwoundStack& stack, std::size_t fault) {
  constexpr std::size_t kMaxDepth = 64;
  const Process& process = code.process();
  std::vector<TailCall> calls;
  for (std::size_t depth = fault + 1; depth < std::min(stack.frames.size(), fault + kMaxDepth);
       ++depth) {
    const Address inner = stack.frames[depth - 1].site();
    const LoadedModule* callee = process.module_at(inner);
    const LoadedModule* caller = process.module_at(stack.frames[depth].site());
    if (callee == nullptr || caller == nullptr || callee == caller) continue;
    const Instruction* call = code.call_before(stack.frames[depth].pc());
    const std::string_view name = call != nullptr ? code.callee_name(*call) : "";
    const auto symbol = callee->symbol_at(inner);
    if (!name.empty() && !(symbol && symbol->name == name))
      calls.push_back({depth, demangle(name)});
  }
  return calls;
}

// Only a live parent can be asked. In smaps each mapping's line is followed by its flags.
bool parent_keeps(const ProcessState& child, Address address) {
  if (!child.is_forked || child.dumped_at || !child.parent) return false;
  const std::string smaps = procfs::read(*child.parent, "smaps").value_or("");
  bool is_inside = false;
  for (const std::string_view line : split(smaps, "\n")) {
    if (line.starts_with("VmFlags:")) {
      if (is_inside) return contains(split(line, " "), "dc");
    } else if (line.find('-') < line.find(':')) {
      is_inside = any_of(procfs::parse_mappings(line),
                         [&](const Mapping& each) { return each.range.contains(address); });
    }
  }
  return false;
}

void add_details(Code& code, const UnwoundStack& stack, Fault& fault) {
  Process& process = code.process();
  const ThreadState& thread = process.state().threads[fault.thread];
  const UnwoundFrame& frame = stack.frames[fault.depth];
  Crash& crash = fault.crash;
  crash.tid = thread.tid;
  crash.is_in_forked_child = process.state().is_forked;
  crash.stack_pointer = frame.sp();
  crash.stack = stack_in_use(process, thread, stack, fault.depth);
  crash.static_tls_bytes = static_tls_size(process);
  crash.stack_smashed = stack.smashed;
  crash.tail_calls = tail_calls_in(code, stack, fault.depth);
  if (crash.signal == SIGABRT) crash.abort_message = abort_message(process, frame);
  if (contains(std::array{SIGILL, SIGTRAP, SIGFPE}, crash.signal) && !crash.raised_by_itself)
    add_faulting_instruction(code, thread, frame, crash);
  if (crash.address) {
    crash.address_is = crash.misaligned
                           ? "mapped, but not aligned to the size of that access"
                           : describe_bad_address(process, *crash.address, crash.access);
    if (crash.access != Access::kExecute)
      crash.base_pointer = base_pointer_of(code, thread, frame, *crash.address);
    const Mapping* mapping = process.memory().mapping_at(*crash.address);
    crash.address_is_mapped_file = mapping != nullptr && !mapping->path.empty();
    crash.address_allows_no_access = mapping != nullptr && !mapping->readable;
    crash.address_is_invalid = !process.architecture().is_valid_address(*crash.address);
    crash.address_could_be_generated_code = could_be_generated_code(process, *crash.address);
    crash.parent_keeps_address =
        mapping == nullptr && parent_keeps(process.state(), *crash.address);
  }
}

}  // namespace

Ending find_ending(Code& code, const std::vector<UnwoundStack>& stacks) {
  const std::vector<ThreadState>& threads = code.process().state().threads;
  Ending ending;
  for (std::size_t i = 0; i < threads.size(); ++i) {
    Ending found = FaultFinder(code, threads[i], stacks[i]).find();
    if (!ending.sent) ending.sent = found.sent;
    // A fault that is still in its handler came before whatever then ended the process.
    if (!found.fault || (ending.fault && (ending.fault->depth > 0 || found.fault->depth == 0))) {
      continue;
    }
    ending.fault = std::move(found.fault);
    ending.fault->thread = i;
  }
  if (ending.fault) {
    ending.sent.reset();
    add_details(code, stacks[ending.fault->thread], *ending.fault);
  }
  return ending;
}

}  // namespace mpiwhy
