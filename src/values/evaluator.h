// Evaluates an expression by reading the target. It calls nothing there.
#pragma once

#include "values/expression.h"
#include "values/scope.h"

namespace mpiwhy {

// Throws NotInScope if there is no such name.
using NameLookUp = std::function<Value(std::string_view name)>;

class Evaluator {
 public:
  Evaluator(const Activation& call, NameLookUp look_up)
      : call_(call), look_up_(std::move(look_up)) {}
  Evaluator(const Scope& scope, Reach reach);

  // Throws an Error that says why the value is unknown.
  Value evaluate(const Expression& expression) const;
  // The same, but a container gives its elements, and a smart pointer its pointer.
  Value plain(const Expression& expression) const;

 private:
  Value unary(const Expression& expression) const;
  Value member(const Expression& expression) const;
  Value follow(const Value& pointer, const Expression& written, std::int64_t index = 0) const;
  Value subscripted(Value base, const Expression& written,
                    std::span<const Expression> subscripts) const;
  Value call(const Expression& expression) const;
  Value method(const Expression& expression) const;
  std::optional<Value> intrinsic(const Expression& expression) const;

  Activation call_;
  NameLookUp look_up_;
};

// "bounds 1:10" in Fortran, and "size 10" in C. Empty if that is unknown.
std::string extent_of(const Value& array);

}  // namespace mpiwhy
