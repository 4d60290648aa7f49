// A value in the target, and the steps from it to its members, its elements and what it points to.
// Each step throws an Error that says why its result is unknown.
#pragma once

#include "values/activation.h"
#include "values/place.h"
#include "values/type.h"

namespace mpiwhy {

struct Dimension {
  std::int64_t lower = 0;
  std::optional<std::int64_t> count;  // unknown for a[] and a(*)
  std::int64_t stride = 0;            // in bytes

  std::int64_t upper() const { return wrapping_sum(lower, *count - 1); }
  bool has(std::int64_t index) const { return index >= lower && (!count || index <= upper()); }
  static std::int64_t wrapping_sum(std::uint64_t a, std::uint64_t b) {
    return static_cast<std::int64_t>(a + b);
  }
};

struct Member;

class Value {
 public:
  enum class Presence : std::uint8_t { kPresent, kNotAllocated, kNotAssociated };

  // A reference, and a Fortran pointer, stand for what they refer to.
  Value(Type type, Place place, const Activation& call);
  static Value of_variable(Dwarf_Die variable, const Activation& call);
  static Value integer(std::int64_t number, const Activation& call);
  static Value real(double number, const Activation& call);
  static Value boolean(bool truth, const Activation& call);
  static Value pointer(Type pointee, Address address, const Activation& call);
  static Value array(Type element, Place place, std::vector<Dimension> dimensions,
                     const Activation& call);

  const Type& type() const { return type_; }
  Type::Kind kind() const { return type_.kind; }
  const Place& place() const { return place_; }
  const Activation& call() const { return call_; }
  Presence presence() const { return presence_; }
  std::uint64_t size() const;
  std::string bytes() const { return place_.read(call_.process(), size()); }

  std::int64_t as_integer() const;
  long double as_real() const;
  Address as_address() const;

  // What a pointer points to, or the element at that index from there.
  Value pointee(std::int64_t index = 0) const;

  // Of an array, in the order of the source's subscripts.
  const std::vector<Dimension>& dimensions() const { return dimensions_; }
  const Type& element_type() const { return element_; }
  // With fewer subscripts than dimensions, the result is an array. Bounds are not checked.
  Value element(std::size_t dimension, std::int64_t index) const;
  Value section(std::size_t dimension, std::int64_t first, std::int64_t last) const;

  // The definition, where this unit only declares the class.
  Value completed() const;
  std::vector<Member> members() const;  // of a class that is defined
  // Also looks in base classes and unnamed members.
  std::optional<Value> find_member(std::string_view name, int depth = 0) const;

 private:
  explicit Value(const Activation& call) : call_(call) {}
  void follow_reference();
  bool resolve_descriptor();
  void resolve_array();
  void resolve_string();
  Value member_at(Dwarf_Die member) const;
  Value referent(std::int64_t offset) const;

  Type type_;
  Place place_;
  Activation call_;
  Presence presence_ = Presence::kPresent;
  std::vector<Dimension> dimensions_;
  Type element_;

  friend struct Member;
};

struct Member {
  std::string_view name;  // of a base class, its type's; may be empty
  bool is_base = false;
  Dwarf_Die die;

  Value in(const Value& whole) const { return whole.member_at(die); }
};

// The number that these bytes of a floating-point type hold.
long double real_in(Bytes bytes, const Value& value);

}  // namespace mpiwhy
