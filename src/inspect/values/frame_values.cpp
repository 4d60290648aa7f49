#include "inspect/values/frame_values.h"

#include "base/containers.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxVariablesInSummary = 40;
constexpr std::size_t kMaxVariablesKept = 200;

const Known<SourceFile>& source_file_of(const Scope& scope) {
  Image& image = *scope.call().module->image;
  auto& files = image.facts<std::map<std::string, Known<SourceFile>>>();
  const std::string path = scope.shape().place.file.value_or("");
  if (const auto known = files.find(path); known != files.end()) return known->second;
  const Language language = scope.call().is_fortran ? Language::kFortran : Language::kC;
  // A program that was replaced while it ran is read from memory, and has no time.
  const std::int64_t built = time_of_change(image.file().path()).value_or(0);
  return files
      .emplace(path, SourceFile::read(path, language, built, scope.call().process().state().owner))
      .first->second;
}

FrameValues start_frame(const FrameScope& scope, const FramePlan& plan) {
  const Frame frame = scope.frame();
  return {0,           short_name(frame),    frame.file.value_or(""), frame.line.value_or(0),
          plan.source, plan.unquoted_because};
}

// Of what is unknown, only a local variable is worth keeping, and only for `mpiwhy print`.
void keep_variable(Variable variable, const PlannedVariable& planned, Thoroughness thoroughness,
                   FrameValues& frame) {
  const bool is_summary = thoroughness == Thoroughness::kSummary;
  const bool is_local = planned.declared_at != 0 && planned.expression.operands.empty();
  const bool tells_nothing = variable.kind == Variable::Kind::kOther ||
                             (planned.role == Variable::Role::kUnset && !planned.is_on_line);
  if ((!variable.is_known() && (is_summary || !is_local)) || (is_summary && tells_nothing)) return;
  variable.role = planned.role;
  variable.is_on_line = planned.is_on_line;
  variable.declared_at = planned.declared_at;
  frame.variables.push_back(std::move(variable));
}

// Python reads a file once, at some time after its start. A core does not say when that was.
Known<SourceFile> python_source(const ProcessState& state, std::string path) {
  const auto started = state.dumped_at ? std::nullopt : procfs::start_time(state.pid);
  if (!started) return Unknown{"may have changed since the process started"};
  if (!path.starts_with('/')) path = fmt::format("/proc/{}/cwd/{}", state.pid, path);
  return SourceFile::read(path, Language::kPython, *started, state.owner);
}

}  // namespace

const FramePlan& plan_of(const Scope& scope) {
  const ScopeShape& shape = scope.shape();
  auto& plans = scope.call().module->image->facts<std::map<const ScopeShape*, FramePlan>>();
  if (const auto known = plans.find(&shape); known != plans.end()) return known->second;
  FunctionPlace function{scope.call().is_fortran ? Syntax::kFortran : Syntax::kC, shape.first_line,
                         shape.place.line.value_or(0)};
  for (const LocalName& local : shape.locals) {
    if (!local.is_artificial || local.name == "this")
      function.locals.push_back({std::string(local.name), local.line,
                                 local.is_parameter || local.line < shape.first_line});
  }
  return plans[&shape] = plan_frame(function, source_file_of(scope));
}

FrameValues read_native_frame(const FrameScope& scope, Thoroughness thoroughness) {
  const FramePlan& plan = plan_of(*scope.native);
  FrameValues frame = start_frame(scope, plan);
  const Evaluator evaluator(*scope.native, Reach::kExternal);
  const std::size_t most =
      thoroughness == Thoroughness::kSummary ? kMaxVariablesInSummary : kMaxVariablesKept;
  for (const PlannedVariable& planned : plan.variables) {
    if (frame.variables.size() == most) break;
    try {
      keep_variable(read_expression(evaluator, planned.expression, thoroughness), planned,
                    thoroughness, frame);
    } catch (const NotInScope&) {
      continue;  // The word names a function, a type or a macro.
    }
  }
  return frame;
}

FrameValues read_python_frame(Process& process, PythonVariables& python, const FrameScope& scope) {
  const PythonFrame& own = *scope.python;
  FunctionPlace function{Syntax::kC, own.first_line, own.frame.line.value_or(0)};
  for (std::string& name : python.local_names(own))
    function.locals.push_back({std::move(name), own.first_line, true});
  const FramePlan plan = plan_frame(function, python_source(process.state(), *own.frame.file));
  FrameValues frame = start_frame(scope, plan);
  for (const PlannedVariable& planned : plan.variables) {
    if (frame.variables.size() == kMaxVariablesInSummary) break;
    if (auto variable = python.read(own, planned.expression))
      keep_variable(std::move(*variable), planned, Thoroughness::kSummary, frame);
  }
  return frame;
}

}  // namespace mpiwhy
