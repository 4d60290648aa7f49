#include "inspect/values/frame_values.h"

#include "base/containers.h"
#include "target/procfs.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxVariablesInSummary = 56;
constexpr std::size_t kMaxMembersOfVariable = 16;
constexpr std::size_t kMaxPathsSearched = 400;
constexpr int kMaxMembersInPath = 3;
constexpr std::size_t kMaxVariablesKept = 200;

const Known<SourceFile>& source_file_of(const Scope& scope) {
  Image& image = *scope.call().module->image;
  auto& files = image.facts<std::map<std::string, Known<SourceFile>>>();
  const std::string path = scope.shape().place.file.value_or("");
  if (const auto known = files.find(path); known != files.end()) return known->second;
  const Language language = scope.call().is_fortran ? Language::kFortran : Language::kC;
  // A program that was replaced while it ran is read from memory, and has no time.
  const std::int64_t built = time_of_change(image.file().path()).value_or(0);
  // A container's program may have been built there, or on the host.
  const ProcessState& state = scope.call().process().state();
  const std::string inside = (state.dumped_at ? "" : procfs::foreign_root(state.pid)) + path;
  const std::string& source = path.starts_with('/') && time_of_change(inside) ? inside : path;
  return files.emplace(path, SourceFile::read(source, language, built, state.owner)).first->second;
}

FrameValues start_frame(const FrameScope& scope, const FramePlan& plan) {
  const Frame frame = scope.frame();
  return {0,           short_name(frame),    frame.file.value_or(""), frame.line.value_or(0),
          plan.source, plan.unquoted_because};
}

// Of what is unknown, only a local variable is worth keeping: on the line, or for `mpiwhy print`.
void keep_variable(Variable variable, const PlannedVariable& planned, Thoroughness thoroughness,
                   FrameValues& frame) {
  const bool is_summary = thoroughness == Thoroughness::kSummary;
  const bool is_local = planned.declared_at != 0 && planned.expression.operands.empty();
  const bool tells_nothing = variable.kind == Variable::Kind::kOther ||
                             (planned.role == Variable::Role::kUnset && !planned.is_on_line);
  if ((!variable.is_known() && (!is_local || (is_summary && !planned.is_on_line))) ||
      (is_summary && tells_nothing))
    return;
  if (variable.kind == Variable::Kind::kWord && variable.name.ends_with(variable.text))
    return;  // an enumerator
  variable.role = planned.role;
  variable.is_on_line = planned.is_on_line;
  variable.declared_at = planned.declared_at;
  frame.variables.push_back(std::move(variable));
}

// The plain members of a record of the user's, or of one that the variable points to. The ranks may
// be in different functions, which all got it from here.
std::vector<Expression> members_of(const Evaluator& evaluator, const Expression& variable) {
  std::vector<Expression> members;
  try {
    const Value value = evaluator.evaluate(variable);
    const bool is_pointer = value.kind() == Type::Kind::kPointer;
    const Value record = is_pointer ? value.pointee() : value;
    if (record.kind() != Type::Kind::kRecord || record.type().is_only_declared()) return members;
    Dwarf_Die type = *record.type().die;
    if (const char* file = declaring_file(type); file != nullptr && is_library_header(file))
      return members;
    for (const Member& member : record.members()) {
      if (member.is_base || member.name.empty() || member.name.starts_with('_') ||
          members.size() == kMaxMembersOfVariable)
        continue;
      const char* sign = value.call().is_fortran ? "%" : is_pointer ? "->" : ".";
      const std::string source = fmt::format("{}{}{}", variable.source, sign, member.name);
      members.push_back({Expression::Kind::kMember, std::string(member.name), source, {variable}});
    }
  } catch (const Error&) {
    members.clear();
  }
  return members;
}

// Whether it is a number in memory that running, optimized code has been changing.
bool may_be_stale(const Scope& scope, const FramePlan& plan, const Expression& expression) {
  const auto is_changed = [&](const PlannedVariable& each) {
    return each.is_changed_nearby && (each.expression.source == expression.source ||
                                      "this->" + each.expression.source == expression.source);
  };
  if (!scope.may_lag() || !any_of(plan.variables, is_changed)) return false;
  const auto is_local = [&](const LocalName& each) {
    return each.name == expression.source && !each.is_static && !each.is_parameter;
  };
  try {
    const Value value = Evaluator(scope, Reach::kExternal).evaluate(expression);
    // The compiler does follow a local variable into registers.
    return value.type().is_number() && value.place().address() &&
           !any_of(scope.shape().locals, is_local);
  } catch (const Error&) {
    return false;
  }
}

int depth_of(const Expression& path) {
  return path.operands.empty() ? 0 : 1 + depth_of(path.operands.front());
}

// Python reads a file once, at some time after its start. A core does not say when that was.
Known<SourceFile> python_source(const ProcessState& state, std::string path) {
  const auto started = state.dumped_at ? std::nullopt : procfs::start_time(state.pid);
  if (!started) return Unknown{"may have changed since the process started"};
  path.insert(0, path.starts_with('/') ? procfs::foreign_root(state.pid)
                                       : fmt::format("/proc/{}/cwd/", state.pid));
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
      function.locals.push_back(
          {std::string(local.name), local.line,
           local.is_parameter || local.is_static || local.line < shape.first_line});
  }
  return plans[&shape] = plan_frame(function, source_file_of(scope));
}

FrameValues read_native_frame(const FrameScope& scope, Thoroughness thoroughness) {
  const FramePlan& plan = plan_of(*scope.native);
  FrameValues frame = start_frame(scope, plan);
  const Evaluator evaluator(*scope.native, Reach::kExternal);
  const std::size_t most =
      thoroughness == Thoroughness::kSummary ? kMaxVariablesInSummary : kMaxVariablesKept;
  const auto read = [&](const PlannedVariable& planned) {
    const auto is_it = [&](const Variable& each) { return each.name == planned.expression.source; };
    if (frame.variables.size() == most || any_of(frame.variables, is_it) ||
        may_be_stale(*scope.native, plan, planned.expression))
      return;
    try {
      keep_variable(read_expression(evaluator, planned.expression, thoroughness), planned,
                    thoroughness, frame);
    } catch (const NotInScope&) {
      return;  // The word names a function, a type or a macro.
    }
  };
  for (const PlannedVariable& planned : plan.variables) read(planned);
  for (const PlannedVariable& planned : plan.variables) {
    if (frame.variables.size() == most || planned.role == Variable::Role::kUnset ||
        !planned.expression.operands.empty())
      continue;
    for (Expression& member : members_of(evaluator, planned.expression)) {
      // A method may have named it already, without `this`.
      const auto is_bare = [&](const Variable& each) {
        return each.name == member.word && each.declared_at == 0;
      };
      if (planned.expression.word != "this" || !any_of(frame.variables, is_bare))
        read({std::move(member), Variable::Role::kInUse, false, planned.declared_at});
    }
  }
  return frame;
}

void add_nulls_in_reach(const Scope& scope, FrameValues& frame) {
  const Evaluator evaluator(scope, Reach::kScope);
  std::vector<Expression> paths;
  for (const PlannedVariable& each : plan_of(scope).variables) {
    if (each.role != Variable::Role::kUnset) paths.push_back(each.expression);
  }
  for (std::size_t next = 0; next < std::min(paths.size(), kMaxPathsSearched); ++next) {
    const Expression path = paths[next];
    const auto is_it = [&](const Variable& each) { return each.name == path.source; };
    const Variable variable = read_expression(evaluator, path, Thoroughness::kSummary);
    if (variable.kind == Variable::Kind::kNull && !any_of(frame.variables, is_it))
      frame.variables.push_back(variable);
    if (depth_of(path) < kMaxMembersInPath) append(paths, members_of(evaluator, path));
  }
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
