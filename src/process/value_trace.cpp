#include "process/value_trace.h"

#include <map>

#include "base/containers.h"
#include "process/flow.h"
#include "process/trace_path.h"

namespace mpiwhy {
namespace {

constexpr int kMaxForks = 6000;
constexpr std::size_t kMaxOpenPaths = 1000;
constexpr std::size_t kMaxCalleeDepth = 6;
constexpr int kMaxNesting = 3;  // of traces that look for the target of a call
constexpr std::size_t kMaxOpenJumps = 8;

// Compilers know that these return their first argument, and so keep no copy of that pointer.
constexpr auto kReturnFirstArgument = std::to_array<std::string_view>(
    {"memset", "memcpy", "memmove", "strcpy", "strncpy", "strcat", "strncat", "__memset_chk",
     "__memcpy_chk", "__memmove_chk", "__strcpy_chk", "__strncpy_chk", "__strcat_chk"});

struct FrameGraph {
  FlowGraph graph;
  bool is_assumed = false;  // a call or jump whose target is lost is taken to have led here
};

class Tracer {
 public:
  Tracer(Code& code, std::span<const UnwoundFrame> frames, CalleeClassifier classify)
      : code_(code),
        architecture_(code.architecture()),
        frames_(frames),
        classify_(std::move(classify)) {}

  std::vector<ValueSource> first_argument(const CallOnStack& call) {
    if (!has_caller(call.callee)) return {ValueSource()};
    TracePath path = at_entry(call.callee, call.entry);
    path.goal = path.state.get(architecture_.arguments[0]);
    std::vector<Address> called = call.called;
    if (const auto target = called.empty() ? called_by(call.callee + 1, 0) : std::nullopt)
      called = {*target};
    // Too many functions end by jumping to the allocator to assume that none did.
    if (called.empty()) return {ValueSource()};
    const FrameGraph graph = build_frame_graph(call.callee, called, call.entry, call.entry, 0);
    path.graph = &graph.graph;
    path.exact = !graph.is_assumed;
    return trace(std::move(path), 0);
  }

  std::optional<Address> called_by(std::size_t index, int nesting) {
    const UnwoundFrame& frame = frames_[index];
    if (const auto plain = called_address(code_, frame)) return plain;
    if (const auto ffi = read_ffi_call(code_, frames_, index)) return ffi->function;
    const Instruction* call = code_.call_before(frame.pc());
    if (call == nullptr) return std::nullopt;
    TracePath path = at_entry(index - 1, call->address);
    path.state.note_unknown_stores();
    path.state.undo_call_entry();
    path.frame = index;
    return target_of(*call, std::move(path), nesting);
  }

 private:
  bool has_caller(std::size_t index) const {
    return index + 1 < frames_.size() && !frames_[index + 1].is_signal_return &&
           !frames_[index + 1].interrupted;
  }

  // At a function's entry and at its tail calls, the saved registers are still its caller's.
  TracePath at_entry(std::size_t index, Address at) {
    const UnwoundFrame& caller = frames_[index + 1];
    TracePath path{
        ReverseState(code_.process().memory(), caller.sp() - architecture_.pushed_by_call()),
        {},
        at,
        index};
    require_registers(path.state, caller);
    return path;
  }

  bool require_registers(ReverseState& state, const UnwoundFrame& frame) const {
    for (Register i = 0; i < architecture_.general_count(); ++i) {
      if (architecture_.is_callee_saved(i) && frame.registers[i] &&
          !state.unify(state.get(i), Term::constant(*frame.registers[i]))) {
        return false;
      }
    }
    return true;
  }

  // `path` is just before the call or jump.
  std::optional<Address> target_of(const Instruction& transfer, TracePath path, int nesting) {
    if (nesting == kMaxNesting) return std::nullopt;
    path.goal = path.state.read(transfer.operands.front());
    const auto sources = trace(std::move(path), nesting + 1);
    std::optional<Address> target;
    for (const ValueSource& source : sources) {
      const auto each =
          source.kind == ValueSource::Kind::kValue ? Address(source.value) : looked_up_by(source);
      if (!each || !code_.process().is_code(*each) || (target && target != each))
        return std::nullopt;
      target = each;
    }
    return target;
  }

  // The result of dlsym, if its name is a constant that only one module defines.
  std::optional<Address> looked_up_by(const ValueSource& source) {
    if (source.name != "dlsym" || source.value != 0) return std::nullopt;
    std::vector<Address> found;
    for (const FlowState& state : flow_on_approaches(code_, *code_.at(source.call))) {
      const auto text = state.get(architecture_.arguments[1]);
      if (!text || text->symbol != FlowValue::kConstant) return std::nullopt;
      const auto name = load_string(code_.process().constant_bytes(Address(text->offset)));
      for (const LoadedModule& module : code_.process().modules()) {
        if (const auto address = module.exported(name)) add_once(found, *address);
      }
    }
    return found.size() == 1 ? std::optional(found.front()) : std::nullopt;
  }

  // The ways from what the frame's caller called to `goal`, which is in the function at `function`.
  FrameGraph build_frame_graph(std::size_t index, const std::vector<Address>& called,
                               Address function, Address goal, int nesting) {
    FrameGraph found{FlowGraph(code_)};
    FlowGraph& graph = found.graph;
    for (const Address entry : called) graph.add_entry(entry);
    std::vector<const Instruction*> lost;
    while (!graph.contains(function) && !graph.contains(goal) && lost.size() < kMaxOpenJumps) {
      const auto* open =
          find_first(graph.open_jumps(), [&](auto* each) { return !contains(lost, each); });
      if (open == nullptr) break;
      const Instruction& jump = **open;
      TracePath path = at_entry(index, jump.address);
      path.state.note_unknown_stores();
      path.graph = &graph;
      if (const auto target = target_of(jump, std::move(path), nesting)) {
        graph.connect(jump, *target);
      } else {
        lost.push_back(&jump);
      }
    }
    if (!graph.contains(function) && !graph.contains(goal)) {
      found.is_assumed = true;
      for (const Instruction* jump : lost) graph.connect(*jump, function);
      if (called.empty()) graph.add_entry(function);
    }
    for (const Instruction* each : code_.listing(goal)) {
      if (!graph.contains(goal) && each->operation != Opcode::kNothing)
        graph.add_unreached(each->address);
    }
    return found;
  }

  // Returns false if the frame's code is unknown.
  bool enter_frame_graph(TracePath& path, int nesting) {
    auto known = frame_graphs_.find(path.frame);
    if (known == frame_graphs_.end()) {
      const auto function = code_.function_at(path.at);
      if (!function) return false;
      const auto target =
          has_caller(path.frame) ? called_by(path.frame + 1, nesting) : std::nullopt;
      const auto called = target ? std::vector{*target} : std::vector<Address>();
      FrameGraph built = build_frame_graph(path.frame, called, function->start, path.at, nesting);
      known = frame_graphs_.emplace(path.frame, std::move(built)).first;
    }
    path.graph = &known->second.graph;
    return true;
  }

  CalleeKind kind_of(Address function, std::string_view name) const {
    if (name == "dlsym") return CalleeKind::kReturnsResult;
    return classify_ ? classify_(function, name) : CalleeKind::kOrdinary;
  }

  // Whether what the function does to the value is known without entering it.
  bool is_summarized(Address function, std::string_view name) const {
    const CalleeKind kind = kind_of(function, name);
    return kind == CalleeKind::kReturnsResult || kind == CalleeKind::kStoresResult ||
           contains(kReturnFirstArgument, name);
  }

  const FlowGraph& callee_graph(Address function) {
    const auto leaves = [this](const Instruction& jump) {
      const auto target = code_.destination(jump);
      const auto own = code_.function_at(jump.address);
      if (!target) return successors(code_, jump).empty();
      return !(own && own->contains(*target)) &&
             is_summarized(code_.past_stubs(*target), code_.callee_name(jump));
    };
    const auto [known, is_new] = callee_graphs_.try_emplace(function, code_, leaves);
    if (is_new) known->second.add_entry(function);
    return known->second;
  }

  std::vector<ValueSource> trace(TracePath start, int nesting) {
    TraceSearch search{nesting};
    search.work.push_back(std::move(start));
    while (!search.work.empty()) {
      if (++forks_ > kMaxForks || search.work.size() > kMaxOpenPaths) {
        for (const TracePath& each : search.work) search.give_up(each);
        break;
      }
      TracePath path = std::move(search.work.front());
      search.work.pop_front();
      fork(search, std::move(path));
    }
    if (search.sources.empty()) search.sources.emplace_back();
    return std::move(search.sources);
  }

  // Ends the path, or takes it back along each way that leads to where it is.
  void fork(TraceSearch& search, TracePath path) {
    if (const auto source = source_of(path)) return add_once(search.sources, *source);
    const ReverseState::Needs needs = path.state.needs(path.goal);
    if (needs.key.empty() || path.length > kMaxPathLength ||
        (path.graph == nullptr && !enter_frame_graph(path, search.nesting))) {
      return search.give_up(path);
    }
    const auto before = path.graph->predecessors(path.at);
    const bool is_entry = path.graph->is_entry(path.at);
    if (before.empty() && !is_entry) return search.give_up(path);
    if (before.size() + (is_entry ? 1 : 0) > 1 && !goes_on_from_join(search, path, needs)) return;
    if (is_entry) leave_function(search, path);
    for (const Instruction* each : before) {
      if (each->operation == Opcode::kCall) {
        undo_call(search, path, *each, needs);
        continue;
      }
      if (each->operation == Opcode::kConditionalMove) undo_run(search, path, each, false);
      undo_run(search, path, each, true);
    }
  }

  void leave_function(TraceSearch& search, TracePath path) {
    if (!path.callees.empty()) {
      const EnteredCallee callee = path.callees.back();
      path.callees.pop_back();
      if (!path.state.require_saved(callee.at_return)) return;
      path.state.undo_call_entry();
      path.graph = callee.caller;
      path.at = callee.call->address;
      return search.work.push_back(std::move(path));
    }
    const Instruction* call =
        has_caller(path.frame) ? code_.call_before(frames_[path.frame + 1].pc()) : nullptr;
    if (call == nullptr) return search.give_up(path);
    const auto own = frame_graphs_.find(path.frame);
    if (own != frame_graphs_.end() && own->second.is_assumed) path.exact = false;
    const UnwoundFrame& caller = frames_[++path.frame];
    path.state.undo_call_entry();
    if (!require_registers(path.state, caller) ||
        !path.state.unify(path.state.get(architecture_.stack_pointer),
                          Term::constant(caller.sp().value()))) {
      return;
    }
    if (const auto ffi = read_ffi_call(code_, frames_, path.frame)) {
      for (std::size_t i = 0; i < ffi->arguments.size(); ++i) {
        path.state.unify(path.state.get(architecture_.arguments[i]),
                         Term::constant(ffi->arguments[i]));
      }
    }
    path.graph = nullptr;
    path.at = call->address;
    search.work.push_back(std::move(path));
  }

  void undo_call(TraceSearch& search, TracePath path, const Instruction& call,
                 const ReverseState::Needs& needs) {
    if (code_.is_unbound(call)) return;
    // A compiler that knows its callee may keep a value in any register that the callee leaves.
    bool needs_register = false;
    for (Register i = 0; i < architecture_.general_count(); ++i) {
      needs_register = needs_register || (!architecture_.survives_call(i) &&
                                          contains(needs.symbols, path.state.get(i).symbol));
    }
    TracePath skipped = path;
    skipped.state.undo_whole_call();
    skipped.at = call.address;
    skipped.writers.insert(call.address);
    ++skipped.length;
    auto target = code_.destination(call);
    if (!target && !needs_register && !needs.memory)
      return search.work.push_back(std::move(skipped));
    if (!target) target = target_of(call, skipped, search.nesting);
    if (!target) return search.give_up(path);
    const Address function = code_.past_stubs(*target);
    const std::string_view name = name_of(call, function);
    if (is_summarized(function, name)) {
      if (summarize(skipped, path.state.get(architecture_.result), call, function, name))
        search.work.push_back(std::move(skipped));
    } else if (needs_register || (needs.memory && kind_of(function, name) != CalleeKind::kSystem)) {
      enter_callee(search, std::move(path), call, function);
    } else {
      search.work.push_back(std::move(skipped));
    }
  }

  std::string_view name_of(const Instruction& transfer, Address function) {
    const std::string_view name = code_.callee_name(transfer);
    return name.empty() ? code_.function_name(function) : name;
  }

  // `path` is just before the call, and `returned` is what came back from it.
  bool summarize(TracePath& path, Term returned, const Instruction& call, Address function,
                 std::string_view name) const {
    if (contains(kReturnFirstArgument, name))
      return path.state.unify(returned, path.state.get(architecture_.arguments[0]));
    if (kind_of(function, name) == CalleeKind::kStoresResult) {
      returned = path.state.fresh();
      path.state.note_store(path.state.get(architecture_.arguments[0]), returned);
    }
    path.results.emplace_back(
        returned, ValueSource{ValueSource::Kind::kResult, 0, false, function, name, call.address});
    return true;
  }

  void enter_callee(TraceSearch& search, TracePath path, const Instruction& call,
                    Address function) {
    const FlowGraph& graph = callee_graph(function);
    if (path.callees.size() == kMaxCalleeDepth || !graph.is_complete()) return search.give_up(path);
    path.state.undo_return();
    const bool is_result = path.state.solve(path.goal).term == path.state.get(architecture_.result);
    path.callees.push_back(
        {path.graph, &call, path.state.registers(), is_result ? function : Address()});
    path.graph = &graph;
    for (const Instruction* exit : graph.exits()) {
      TracePath inside = path;
      inside.at = exit->address;
      if (exit->operation != Opcode::kReturn) {
        inside.state.undo_whole_call();
        auto target = code_.destination(*exit);
        if (!target) target = target_of(*exit, inside, search.nesting);
        const Address callee = code_.past_stubs(target.value_or(Address()));
        const std::string_view name = name_of(*exit, callee);
        if (!target || !is_summarized(callee, name)) {
          search.give_up(path);
          continue;
        }
        if (!summarize(inside, path.state.get(architecture_.result), *exit, callee, name)) continue;
      }
      search.work.push_back(std::move(inside));
    }
  }

  Code& code_;
  const Architecture& architecture_;
  std::span<const UnwoundFrame> frames_;
  CalleeClassifier classify_;
  std::map<std::size_t, FrameGraph> frame_graphs_;
  std::map<Address, FlowGraph> callee_graphs_;
  int forks_ = 0;
};

}  // namespace

std::vector<ValueSource> trace_first_argument(Code& code, const CallOnStack& call,
                                              const CalleeClassifier& classify) {
  return Tracer(code, call.frames, classify).first_argument(call);
}

std::optional<Address> trace_called_address(Code& code, std::span<const UnwoundFrame> frames,
                                            std::size_t index) {
  return Tracer(code, frames, {}).called_by(index, 0);
}

}  // namespace mpiwhy
