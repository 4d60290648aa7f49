#include "inspect/values/frame_plan.h"

#include <set>

#include "base/containers.h"
#include "base/text.h"
#include "values/tokens.h"

namespace mpiwhy {
namespace {

constexpr int kMaxLinesBefore = 2000;
constexpr int kLinesNearBefore = 40;
constexpr int kLinesNearAfter = 6;
constexpr std::size_t kMaxNonLocals = 48;

constexpr auto kConditionWords = std::to_array<std::string_view>(
    {"if", "elif", "elseif", "while", "for", "do", "switch", "select"});

// What follows each word such as "if": its brackets, or else the rest of the statement.
std::string conditions_in(std::string_view line) {
  const std::vector<Token> tokens = tokens_in(line);
  std::string conditions;
  for (const Token* word = tokens.data(); word->kind != Token::Kind::kEnd; ++word) {
    if (!contains(kConditionWords, lower_case(word->text))) continue;
    if (lower_case(word[1].text) == "while" || lower_case(word[1].text) == "case") ++word;
    const Token* end = word + 1;
    for (int open = 0; end->kind != Token::Kind::kEnd; ++end) {
      open += end->text == "(" ? 1 : end->text == ")" ? -1 : 0;
      if (open == 0 && (word[1].text == "(" || end->text == ";" || end->text == "{")) break;
    }
    conditions.append(word[1].text.data(), end->text.data()).append(";");
  }
  return conditions;
}

// The part of a path before its first subscript or call, whose value does not depend on others.
const Expression* fixed_part(const Expression* path) {
  if (path->kind == Expression::Kind::kName) return path;
  const Expression* inner = fixed_part(path->operands.data());
  return path->kind == Expression::Kind::kMember && inner == path->operands.data() ? path : inner;
}

// What is read of a path: `mesh->cells.size()` gives `mesh->cells` and `mesh`.
std::vector<const Expression*> parts_worth_reading(const Expression& path) {
  std::vector<const Expression*> parts;
  for (const Expression* part = fixed_part(&path);; part = part->operands.data()) {
    parts.push_back(part);
    if (part->operands.empty()) return parts;
  }
}

class FramePlanner {
 public:
  FramePlanner(const FunctionPlace& function, const SourceFile* file)
      : function_(function), file_(file) {}

  FramePlan run() {
    if (file_ != nullptr) read_statement();
    for (int distance = 0; file_ != nullptr && distance <= kLinesNearBefore; ++distance) {
      if (function_.line - distance >= function_.first_line) read_line(function_.line - distance);
      if (distance > 0 && distance <= kLinesNearAfter) read_line(function_.line + distance);
    }
    for (const DeclaredName& local : function_.locals)
      add({Expression::Kind::kName, local.name, local.name});
    mark_unset();
    return std::move(plan_);
  }

 private:
  const DeclaredName* local_named(const std::string& name) const {
    return find_first(function_.locals,
                      [&](const DeclaredName& each) { return each.name == name; });
  }

  // Null if there is no room for it.
  PlannedVariable* add(const Expression& expression) {
    const auto is_it = [&](const PlannedVariable& each) {
      return expression.kind == Expression::Kind::kName
                 ? each.expression.word == expression.word && each.expression.operands.empty()
                 : each.expression.source == expression.source;
    };
    if (PlannedVariable* known = find_first(plan_.variables, is_it)) return known;
    if (expression.source.starts_with("MPI_")) return nullptr;
    const DeclaredName* local = local_named(root_of(expression));
    if ((local == nullptr || !expression.operands.empty()) && ++non_locals_ > kMaxNonLocals)
      return nullptr;
    return &plan_.variables.emplace_back(PlannedVariable{expression, Variable::Role::kInUse, false,
                                                         local != nullptr ? local->line : 0});
  }

  void read_statement() {
    plan_.source = file_->statement_at(function_.line);
    plan_.on_line = mentions_in(plan_.source, function_.syntax);
    plan_.divisors = divisors_in(plan_.source, function_.syntax);
    // In Fortran, MPI's constants are variables too, and a call's last argument is only its result.
    std::string result;
    for (const Mention& mention : plan_.on_line) {
      if (function_.syntax == Syntax::kFortran && root_of(mention.path).starts_with("mpi_")) {
        if (mention.path.kind == Expression::Kind::kCall)
          result = mention.path.operands.back().source;
        continue;
      }
      if (mention.path.source == result && mention.path.operands.empty()) continue;
      // An element is worth reading only here, where its subscripts are known to be current.
      std::vector<const Expression*> parts = parts_worth_reading(mention.path);
      if (parts.front() != &mention.path) parts.insert(parts.begin(), &mention.path);
      for (const Expression* part : parts) {
        PlannedVariable* variable = add(*part);
        if (variable != nullptr &&
            !(part == &mention.path && (mention.is_assigned || mention.has_its_address_taken)))
          variable->is_on_line = true;
      }
    }
  }

  void read_line(int number) {
    for (const Mention& mention : mentions_in(file_->line(number), function_.syntax)) {
      for (const Expression* part : parts_worth_reading(mention.path)) add(*part);
      for (PlannedVariable& each : plan_.variables)
        each.is_changed_nearby =
            each.is_changed_nearby ||
            (mention.is_changed && each.expression.source == mention.path.source);
    }
    for (const Mention& mention :
         mentions_in(conditions_in(file_->line(number)), function_.syntax)) {
      for (const Expression* part : parts_worth_reading(mention.path)) {
        if (PlannedVariable* variable = add(*part)) variable->role = Variable::Role::kInCondition;
      }
    }
  }

  // The names that the function has used before this line, apart from declaring them.
  std::set<std::string> names_used() const {
    std::set<std::string> used;
    const auto note = [&](std::string_view code, int number) {
      std::set<std::string> declared;
      for (const Mention& mention : mentions_in(code, function_.syntax)) {
        const std::string& name = root_of(mention.path);
        const DeclaredName* local = local_named(name);
        const bool is_constructed =
            function_.syntax == Syntax::kC && (mention.path.kind == Expression::Kind::kCall ||
                                               code.find(name + "{") != std::string_view::npos);
        if (local != nullptr && number >= local->line &&
            (number > local->line || mention.is_assigned || is_constructed ||
             !declared.insert(name).second))
          used.insert(name);
      }
    };
    for (int number = std::max(function_.first_line, function_.line - kMaxLinesBefore);
         number < function_.line; ++number)
      note(file_->line(number), number);
    for (const Mention& mention :
         mentions_in(conditions_in(file_->line(function_.line)), function_.syntax))
      used.insert(root_of(mention.path));
    return used;
  }

  void mark_unset() {
    const std::set<std::string> used = file_ != nullptr ? names_used() : std::set<std::string>();
    for (PlannedVariable& variable : plan_.variables) {
      const DeclaredName* local = local_named(root_of(variable.expression));
      if (local == nullptr || local->is_set) continue;
      if (file_ != nullptr ? !used.contains(local->name) : local->line >= function_.line)
        variable.role = Variable::Role::kUnset;
    }
  }

  const FunctionPlace& function_;
  const SourceFile* file_;
  FramePlan plan_;
  std::size_t non_locals_ = 0;
};

}  // namespace

FramePlan plan_frame(const FunctionPlace& function, const Known<SourceFile>& file) {
  FramePlan plan = FramePlanner(function, file ? &*file : nullptr).run();
  plan.unquoted_because = file.reason();
  return plan;
}

}  // namespace mpiwhy
