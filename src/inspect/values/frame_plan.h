// Chooses what is worth reading in a frame, from its function's source. Ranks share the result.
#pragma once

#include "inspect/values/source_file.h"
#include "snapshot/values.h"
#include "values/expression.h"

namespace mpiwhy {

struct PlannedVariable {
  Expression expression;
  Variable::Role role = Variable::Role::kInUse;
  bool is_on_line = false;
  int declared_at = 0;
  bool is_changed_nearby = false;
};

struct FramePlan {
  std::string source;
  std::string unquoted_because;
  std::vector<Mention> on_line;
  std::vector<Expression> divisors;
  // The local variables, and the members and globals that the code nearby names. The nearest is
  // first.
  std::vector<PlannedVariable> variables;
};

struct DeclaredName {
  std::string name;
  int line = 0;
  bool is_set = false;  // as an argument is
};

struct FunctionPlace {
  Syntax syntax = Syntax::kC;
  int first_line = 0;
  int line = 0;
  std::vector<DeclaredName> locals;
};

FramePlan plan_frame(const FunctionPlace& function, const Known<SourceFile>& file);

}  // namespace mpiwhy
