// The names that are visible at a place in a function, by the rules of its language.
#pragma once

#include "values/value.h"

namespace mpiwhy {

class NotInScope : public Error {
 public:
  explicit NotInScope(std::string_view name) : Error("no variable `{}` is in scope", name) {}
};

// Where a name is looked for, besides its scope. Debug information leaves out many declarations.
enum class Reach : std::uint8_t {
  kScope,
  kExternal,  // also among the variables that any unit may refer to
  kAnywhere,  // also among those that other units keep to themselves
};

struct LocalName {
  std::string_view name;
  Dwarf_Die die;
  bool is_parameter = false;
  bool is_artificial = false;
  bool is_static = false;
  int line = 0;  // of its declaration
};

// One function at one place in its code. It is the same in every process that loads the file.
struct ScopeShape {
  SourcePlace place;
  int first_line = 0;             // of the function
  std::vector<LocalName> locals;  // innermost first
  std::vector<Dwarf_Die> blocks;  // innermost first, ending with the function
  std::vector<Dwarf_Die> outer;   // what the function is declared in, ending with its unit
  bool is_optimized = false;
  std::string qualifier;  // "solver::Mesh::"
};

class Scope {
 public:
  // Innermost first: one for each inlined call, and then the real function's.
  static std::vector<Scope> at(const Activation& call);

  const Activation& call() const { return call_; }
  const ScopeShape& shape() const { return *shape_; }

  // Between two calls, optimized code may keep a variable's newest value in a register, and the
  // debug information still gives its memory.
  bool may_lag() const { return shape_->is_optimized && call_.frame().interrupted; }

  // The name may be qualified. Throws NotInScope if there is none.
  Value look_up(std::string_view name, Reach reach) const;

 private:
  Scope(const Activation& call, const ScopeShape& shape) : call_(call), shape_(&shape) {}

  Value value_of_local(const LocalName& local) const;
  std::optional<Value> find_in_object(std::string_view name) const;
  std::optional<Value> find_in_hosts(std::string_view name) const;
  Value value_in_host(const LocalName& local) const;
  std::optional<Dwarf_Die> find_in_unit(std::string_view name) const;

  Activation call_;
  const ScopeShape* shape_;
};

// In any module that has debug information, the activation's first. Throws if several have the
// name.
std::optional<Value> find_global(std::string_view name, Reach reach, const Activation& call);

}  // namespace mpiwhy
