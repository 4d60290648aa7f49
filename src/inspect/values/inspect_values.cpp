#include "inspect/values/inspect_values.h"

#include <csignal>

#include "base/containers.h"
#include "inspect/values/bad_accesses.h"
#include "inspect/values/frame_values.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxThreadsWithValues = 4;
constexpr std::size_t kFramesInSummary = 5;
constexpr std::size_t kFramesKept = 24;

class ValueInspection {
 public:
  ValueInspection(Target& target, Code& code, const std::vector<UnwoundStack>& stacks,
                  PythonInspection& python, const ValueOptions& options, const Snapshot& snapshot)
      : target_(target),
        code_(code),
        stacks_(stacks),
        python_(python),
        options_(options),
        snapshot_(snapshot) {}

  Values run() {
    std::vector<const Thread*> threads = threads_in_order();
    if (options_.expression) values_.printed = print(threads);
    if (options_.expression && !options_.keeps_all) return std::move(values_);
    // Beside the first, only a thread in a wait that has a culprit can be blamed.
    std::erase_if(threads, [first = threads.front()](const Thread* each) {
      return each != first && !each->mpi && !(each->wait && each->wait->owner);
    });
    threads.resize(std::min(threads.size(), kMaxThreadsWithValues));
    for (const Thread* thread : threads)
      append(values_.frames, with_scopes(*thread, [&](ThreadScopes& scopes) {
               return read_frames(*thread, scopes);
             }));
    return std::move(values_);
  }

 private:
  Process& process() { return code_.process(); }

  // The one that failed or stands for the process comes first.
  std::vector<const Thread*> threads_in_order() const {
    const Thread* ending = snapshot_.has_died() ? snapshot_.ending_thread() : nullptr;
    std::vector<const Thread*> threads = {ending != nullptr ? ending : snapshot_.leading_thread()};
    for (const Thread& each : snapshot_.threads) {
      if (each.role == Thread::Role::kProgram) add_once(threads, &each);
    }
    return threads;
  }

  // Reads again, with all registers, if the thread was asleep and one of them was needed.
  template <typename Read>
  std::invoke_result_t<Read, ThreadScopes&> with_scopes(const Thread& thread, Read read) {
    const std::vector<ThreadState>& states = process().state().threads;
    const std::size_t index =
        find_first(states, [&](const ThreadState& each) { return each.tid == thread.tid; }) -
        states.data();
    const std::size_t first_depth =
        &thread == snapshot_.crashed_thread() ? snapshot_.crash->frame.depth : 0;
    ThreadScopes scopes(code_, index, stacks_[index], first_depth, python_.frames_of(thread.tid));
    auto result = read(scopes);
    if (!scopes.stack().lacked_register || !target_.fetch_registers({thread.tid})) return result;
    process().memory().forget();
    UnwoundStack later = unwind(code_, states[index].registers);
    const auto is_same = [](const UnwoundFrame& a, const UnwoundFrame& b) {
      return a.pc() == b.pc() && a.sp() == b.sp();
    };
    if (!std::equal(later.frames.begin(), later.frames.end(), stacks_[index].frames.begin(),
                    stacks_[index].frames.end(), is_same))
      return result;
    ThreadScopes again(code_, index, std::move(later), first_depth, python_.frames_of(thread.tid));
    return read(again);
  }

  std::vector<FrameValues> read_frames(const Thread& thread, ThreadScopes& scopes) {
    const Thoroughness thoroughness =
        options_.keeps_all ? Thoroughness::kBrief : Thoroughness::kSummary;
    std::vector<FrameValues> frames;
    for (const FrameScope& scope : scopes.scopes()) {
      if (!scope.is_users || !scope.frame().line) continue;
      FrameValues& frame = frames.emplace_back(
          scope.native ? read_native_frame(scope, thoroughness)
                       : read_python_frame(process(), python_.variables(), scope));
      frame.tid = thread.tid;
      if (frames.size() == 1 && scope.native && snapshot_.has_died() &&
          &thread == snapshot_.ending_thread()) {
        values_.bad_accesses =
            find_bad_accesses(*scope.native, plan_of(*scope.native), failure_in(scope));
        if (frame.source.empty()) add_nulls_in_reach(*scope.native, frame);
      }
      if (frames.size() == (options_.keeps_all ? kFramesKept : kFramesInSummary)) break;
    }
    return frames;
  }

  FailureFacts failure_in(const FrameScope& scope) const {
    FailureFacts failure;
    const auto& crash = snapshot_.crash;
    if (crash && !crash->raised_by_itself && scope.depth == crash->frame.depth)
      failure.fault = crash->address;
    failure.callee_met_null = crash && !failure.fault && crash->address &&
                              crash->address->value() < kPageSize && !crash->raised_by_itself;
    failure.is_arithmetic = crash && crash->signal == SIGFPE && scope.depth == crash->frame.depth;
    const auto& misuse = snapshot_.misuse;
    if (misuse && misuse->storage.is_freed && misuse->link != MemoryMisuse::Link::kNone)
      failure.freed = misuse->storage.range;
    return failure;
  }

  // The user's frames come before a library's, whose names are often the same.
  Printed print(const std::vector<const Thread*>& threads) {
    for (const bool is_last_resort : {false, true}) {
      for (const Thread* thread : threads) {
        const auto found = with_scopes(
            *thread, [&](ThreadScopes& scopes) { return print_in(scopes, is_last_resort); });
        if (found) return *found;
      }
    }
    if (!has_seen_scope_)
      unknown_because_ = "none of its frames has debug information: build it with -g";
    return {{*options_.expression, Variable::Kind::kUnknown, unknown_because_}};
  }

  static bool is_in_optimized_code(const ThreadScopes& scopes) {
    return any_of(scopes.scopes(), [](const FrameScope& each) {
      return each.is_users && each.native && each.native->may_lag();
    });
  }

  std::optional<Printed> print_in(ThreadScopes& scopes, bool is_last_resort) {
    for (const bool of_user : {true, false}) {
      for (const FrameScope& scope : scopes.scopes()) {
        has_seen_scope_ = true;
        if (scope.is_users != of_user || (!of_user && !is_last_resort)) continue;
        if (auto variable = print_in(scope, is_last_resort ? Reach::kAnywhere : Reach::kScope))
          return Printed{std::move(*variable), describe(scope.frame()),
                         is_in_optimized_code(scopes)};
      }
    }
    return is_last_resort ? print_global(scopes.stack()) : std::nullopt;
  }

  std::optional<Variable> print_in(const FrameScope& scope, Reach reach) {
    const bool is_fortran = scope.native && scope.native->call().is_fortran;
    const auto expression =
        parse_expression(*options_.expression, is_fortran ? Syntax::kFortran : Syntax::kC);
    if (!expression)
      return note_reason("it is no expression of that frame's language: " + expression.reason());
    if (scope.native) return read(Evaluator(*scope.native, reach), *expression);
    auto variable = python_.variables().read(*scope.python, *expression);
    return variable ? variable : note_reason(NotInScope(root_of(*expression)).what());
  }

  // A thread may be in no code with debug information, while the program has some.
  std::optional<Printed> print_global(ThreadStack& stack) {
    const LoadedModule* first = find_first(process().modules(), [](const LoadedModule& each) {
      return !each.is_ours() && debug_information(each) != nullptr;
    });
    if (first == nullptr || stack.frames.empty()) return std::nullopt;
    for (const Syntax syntax : {Syntax::kC, Syntax::kFortran}) {
      const auto expression = parse_expression(*options_.expression, syntax);
      const Activation call{&stack, 0, first, std::nullopt, syntax == Syntax::kFortran};
      const auto look_up = [&](std::string_view name) {
        const auto value = find_global(name, Reach::kAnywhere, call);
        if (!value || value->call().is_fortran != call.is_fortran) throw NotInScope(name);
        return *value;
      };
      if (auto variable = expression ? read(Evaluator(call, look_up), *expression) : std::nullopt)
        return Printed{std::move(*variable)};
    }
    return std::nullopt;
  }

  std::optional<Variable> read(const Evaluator& evaluator, const Expression& expression) {
    try {
      return read_expression(evaluator, expression, Thoroughness::kWhole);
    } catch (const NotInScope& error) {
      return note_reason(error.what());
    }
  }

  std::nullopt_t note_reason(std::string reason) {
    if (unknown_because_.empty()) unknown_because_ = std::move(reason);
    return std::nullopt;
  }

  Target& target_;
  Code& code_;
  const std::vector<UnwoundStack>& stacks_;
  PythonInspection& python_;
  const ValueOptions& options_;
  const Snapshot& snapshot_;
  Values values_;
  std::string unknown_because_;
  bool has_seen_scope_ = false;
};

}  // namespace

void inspect_values(Target& target, Code& code, const std::vector<UnwoundStack>& stacks,
                    PythonInspection& python, const ValueOptions& options, Snapshot& snapshot) {
  const auto has_lines = [](const Thread& thread) { return any_of(thread.frames, &Frame::line); };
  if (snapshot.threads.empty() || (!options.expression && !any_of(snapshot.threads, has_lines)))
    return;
  try {
    Values values = ValueInspection(target, code, stacks, python, options, snapshot).run();
    if (values.printed || !values.frames.empty()) snapshot.values = std::move(values);
  } catch (const std::exception& error) {
    // Damaged debug information must not cost the rest of the report.
    snapshot.unread.push_back({"variables", fmt::format("are unknown: {}", error.what())});
  }
}

}  // namespace mpiwhy
