// The type of a value, without its typedefs and qualifiers.
#pragma once

#include <memory>
#include <string_view>

#include "image/dwarf_scopes.h"

namespace mpiwhy {

struct Type {
  enum class Kind : std::uint8_t {
    kVoid,
    kInteger,
    kCharacter,
    kBoolean,
    kEnumeration,
    kFloat,
    kComplex,
    kPointer,
    kReference,
    kRecord,
    kArray,
    kString,  // Fortran's
    kFunction,
    kOther,
  };

  Kind kind = Kind::kVoid;
  std::uint64_t size = 0;  // 0 if it depends on the value, or is not described here
  bool is_signed = false;
  std::optional<Dwarf_Die> die;              // none for the result of an operator
  std::shared_ptr<const Type> made_pointee;  // for such a result

  // The type of a variable or a member; what a pointer points to, or an array holds.
  static Type of(Dwarf_Die& typed);
  static Type from(Dwarf_Die type);
  static Type pointer_to(Type pointee);

  Type target() const;
  std::string_view name() const;
  bool is_only_declared() const;
  bool is_integral() const { return kind >= Kind::kInteger && kind <= Kind::kEnumeration; }
  bool is_number() const { return is_integral() || kind == Kind::kFloat; }
};

}  // namespace mpiwhy
