#include "values/value.h"

#include "values/globals.h"
#include "values/location.h"
#include "values/standard_library.h"

namespace mpiwhy {
namespace {

constexpr int kMaxBaseDepth = 32;
constexpr int kMaxTypeNesting = 64;

std::int64_t wrapping_product(std::uint64_t a, std::uint64_t b) {
  return static_cast<std::int64_t>(a * b);
}

// Damaged debug information may describe an array of itself.
class TypeNesting {
 public:
  TypeNesting() {
    if (depth() >= kMaxTypeNesting) throw Error("its type nests without end");
    ++depth();
  }
  TypeNesting(const TypeNesting&) = delete;
  TypeNesting& operator=(const TypeNesting&) = delete;
  ~TypeNesting() { --depth(); }

 private:
  static int& depth() {
    thread_local int count = 0;
    return count;
  }
};

// A bound that is optimized out still leaves the elements.
std::optional<std::int64_t> count_in(Dwarf_Die& range, std::int64_t lower, const Activation& call,
                                     const Place& descriptor) {
  try {
    auto count = dynamic_number(range, DW_AT_count, call, descriptor);
    if (const auto upper = dynamic_number(range, DW_AT_upper_bound, call, descriptor))
      count = Dimension::wrapping_sum(*upper, 1 - static_cast<std::uint64_t>(lower));
    return count ? std::optional(std::max<std::int64_t>(*count, 0)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

long double real_in(Bytes bytes, const Value& value) {
  if (bytes.size() == sizeof(float)) return *load<float>(bytes);
  if (bytes.size() == sizeof(double)) return *load<double>(bytes);
  // Quadruple precision and the x87's format have the same size.
  const std::string_view name = value.type().name();
  const bool is_quadruple =
      name.find("128") != std::string_view::npos || name.find("=16") != std::string_view::npos;
  if (bytes.size() != sizeof(long double) || is_quadruple)
    throw Error("numbers of the type {} are not read", name);
  return value.call().process().architecture().parse_long_double(bytes);
}

Value::Value(Type type, Place place, const Activation& call)
    : type_(std::move(type)), place_(std::move(place)), call_(call) {
  const TypeNesting nesting;
  if (kind() == Type::Kind::kArray) {
    resolve_array();
  } else if (kind() == Type::Kind::kString) {
    resolve_string();
  } else if (kind() == Type::Kind::kReference ||
             (kind() == Type::Kind::kPointer && call.is_fortran)) {
    follow_reference();
  }
}

Value Value::of_variable(Dwarf_Die variable, const Activation& call) {
  return {Type::of(variable), place_of_variable(variable, call), call};
}

Value Value::integer(std::int64_t number, const Activation& call) {
  return {{Type::Kind::kInteger, sizeof number, true}, Place::holding(bytes_of(number)), call};
}

Value Value::real(double number, const Activation& call) {
  return {{Type::Kind::kFloat, sizeof number}, Place::holding(bytes_of(number)), call};
}

Value Value::boolean(bool truth, const Activation& call) {
  return {{Type::Kind::kBoolean, sizeof truth}, Place::holding(bytes_of(truth)), call};
}

Value Value::pointer(Type pointee, Address address, const Activation& call) {
  Value result(call);
  result.type_ = Type::pointer_to(std::move(pointee));
  result.place_ = Place::holding(bytes_of(address));
  return result;
}

Value Value::array(Type element, Place place, std::vector<Dimension> dimensions,
                   const Activation& call) {
  Value result(call);
  result.type_.kind = Type::Kind::kArray;
  result.place_ = std::move(place);
  result.dimensions_ = std::move(dimensions);
  result.element_ = std::move(element);
  return result;
}

void Value::follow_reference() {
  const Type::Kind target = type_.target().kind;
  if (target == Type::Kind::kVoid || target == Type::Kind::kFunction) {
    type_.kind = Type::Kind::kPointer;
  } else if (call_.is_fortran && !place_.implicit_pointer() && as_address().is_null()) {
    presence_ = Presence::kNotAssociated;
  } else {
    *this = referent(0);
  }
}

// Moves from a Fortran descriptor to its data. False if there is none.
bool Value::resolve_descriptor() {
  Dwarf_Die& die = *type_.die;
  if (dynamic_number(die, DW_AT_allocated, call_, place_) == 0) presence_ = Presence::kNotAllocated;
  if (dynamic_number(die, DW_AT_associated, call_, place_) == 0)
    presence_ = Presence::kNotAssociated;
  if (presence_ != Presence::kPresent) return false;
  if (const auto data = dynamic_number(die, DW_AT_data_location, call_, place_))
    place_ = Place::at(Address(*data));
  return true;
}

void Value::resolve_array() {
  const Place descriptor = place_;
  element_ = type_.target();
  if (!resolve_descriptor()) return;
  std::vector<std::optional<std::int64_t>> strides;
  for (Dwarf_Die& range : children_of(*type_.die)) {
    if (dwarf_tag(&range) != DW_TAG_subrange_type) continue;
    const std::int64_t lower = dynamic_number(range, DW_AT_lower_bound, call_, descriptor)
                                   .value_or(call_.is_fortran ? 1 : 0);
    dimensions_.push_back({lower, count_in(range, lower, call_, descriptor)});
    strides.push_back(dynamic_number(range, DW_AT_byte_stride, call_, descriptor));
  }
  if (dimensions_.empty()) throw Error("it is an array whose rank is not fixed, which is not read");
  std::optional<std::int64_t> packed;
  for (std::size_t step = 0; step < dimensions_.size(); ++step) {
    const std::size_t index = call_.is_fortran ? step : dimensions_.size() - 1 - step;
    if (step == 0 && !strides[index]) packed = Value(element_, place_, call_).size();
    const auto stride = strides[index] ? strides[index] : packed;
    if (!stride) throw Error("its bounds are optimized out");
    Dimension& dimension = dimensions_[index];
    dimension.stride = *stride;
    packed =
        dimension.count ? std::optional(wrapping_product(*stride, *dimension.count)) : std::nullopt;
  }
}

void Value::resolve_string() {
  const Place descriptor = place_;
  if (!type_.die || !resolve_descriptor()) return;
  Dwarf_Die& die = *type_.die;
  Dwarf_Attribute length;
  if (dwarf_attr(&die, DW_AT_string_length, &length) == nullptr) {
    if (type_.size == 0) throw Error("its length is optimized out");
    return;
  }
  if (auto variable = referenced_by(die, DW_AT_string_length)) {
    type_.size = of_variable(*variable, call_).as_integer();
    return;
  }
  // Up to DWARF 4, the size of the length stands where that of the string would.
  const std::uint64_t width = number_attribute(die, DW_AT_string_length_byte_size)
                                  .value_or(type_.size != 0 ? type_.size : kWordSize);
  type_.size = locate(length, call_, descriptor).read_number(call_.process(), width);
}

std::uint64_t Value::size() const {
  if (kind() == Type::Kind::kArray) {
    const Dimension& outer = call_.is_fortran ? dimensions_.back() : dimensions_.front();
    if (!outer.count) throw Error("its length is unknown");
    return wrapping_product(outer.stride, *outer.count);
  }
  if (!type_.is_only_declared()) return type_.size;
  const auto known = size_of_standard_string(*this);
  return known ? *known : completed().type_.size;
}

std::int64_t Value::as_integer() const {
  if (!type_.is_integral()) throw Error("a whole number is needed there");
  return sign_extended(place_.read_number(call_.process(), type_.size),
                       type_.is_signed ? 8 * type_.size : 64);
}

long double Value::as_real() const {
  if (kind() == Type::Kind::kFloat) return real_in(bytes(), *this);
  if (!type_.is_integral()) throw Error("a number is needed there");
  const std::int64_t number = as_integer();
  return type_.is_signed ? static_cast<long double>(number) : static_cast<std::uint64_t>(number);
}

Address Value::as_address() const {
  return Address(place_.read_number(call_.process(), kWordSize));
}

Value Value::referent(std::int64_t offset) const {
  const auto implicit = place_.implicit_pointer();
  const Place start =
      implicit ? place_of_variable(implicit->variable, call_) : Place::at(as_address());
  return {type_.target(),
          start.from(Dimension::wrapping_sum(implicit ? implicit->offset : 0, offset)), call_};
}

Value Value::pointee(std::int64_t index) const {
  if (type_.target().kind == Type::Kind::kVoid) throw Error("it points to void");
  const Value first = referent(0);
  return index == 0 ? first : referent(wrapping_product(index, first.size()));
}

Value Value::element(std::size_t dimension, std::int64_t index) const {
  const Dimension& along = dimensions_.at(dimension);
  const Place start =
      place_.from(wrapping_product(static_cast<std::uint64_t>(index) - along.lower, along.stride));
  if (dimensions_.size() == 1) return {element_, start, call_};
  std::vector<Dimension> rest = dimensions_;
  rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(dimension));
  return array(element_, start, std::move(rest), call_);
}

Value Value::section(std::size_t dimension, std::int64_t first, std::int64_t last) const {
  std::vector<Dimension> dimensions = dimensions_;
  Dimension& along = dimensions.at(dimension);
  const Place start =
      place_.from(wrapping_product(static_cast<std::uint64_t>(first) - along.lower, along.stride));
  along.lower = first;
  along.count =
      last < first ? 0 : Dimension::wrapping_sum(last, 1 - static_cast<std::uint64_t>(first));
  return array(element_, start, std::move(dimensions), call_);
}

Value Value::completed() const {
  if (!type_.is_only_declared()) return *this;
  const auto definition = with_class_definition(*this);
  if (!definition) throw Error("no debug information describes its type, {}", type_.name());
  return *definition;
}

std::vector<Member> Value::members() const {
  std::vector<Member> members;
  Dwarf_Die record = *type_.die;
  for (Dwarf_Die& child : children_of(record)) {
    const bool is_base = dwarf_tag(&child) == DW_TAG_inheritance;
    if (!is_base &&
        (dwarf_tag(&child) != DW_TAG_member || dwarf_hasattr(&child, DW_AT_declaration) != 0))
      continue;
    const char* name = text_attribute(child, DW_AT_name);
    members.push_back({is_base           ? Type::of(child).name()
                       : name != nullptr ? name
                                         : "",
                       is_base, child});
  }
  return members;
}

Value Value::member_at(Dwarf_Die member) const {
  const Type type = Type::of(member);
  const std::int64_t offset = member_offset(member, call_, place_);
  const auto width = number_attribute(member, DW_AT_bit_size);
  if (!width) return {type, place_.from(offset), call_};
  std::uint64_t first = number_attribute(member, DW_AT_data_bit_offset).value_or(0);
  // The older attribute counts from the top of a unit of storage.
  if (const auto from_top = dynamic_number(member, DW_AT_bit_offset, call_))
    first = 8 * (offset + number_attribute(member, DW_AT_byte_size).value_or(type.size)) -
            *from_top - *width;
  const std::uint64_t bits = place_.from(static_cast<std::int64_t>(first / 8))
                                 .read_number(call_.process(), (first % 8 + *width + 7) / 8) >>
                             (first % 8);
  const std::int64_t number = sign_extended(*width < 64 ? bits & ((1ULL << *width) - 1) : bits,
                                            type.is_signed ? *width : 64);
  return {type, Place::holding(bytes_of(number)), call_};
}

std::optional<Value> Value::find_member(std::string_view name, int depth) const {
  if (kind() != Type::Kind::kRecord || depth > kMaxBaseDepth) return std::nullopt;
  if (type_.is_only_declared()) return completed().find_member(name, depth + 1);
  const std::vector<Member> all = members();
  for (const Member& member : all) {
    if (!member.is_base && member.name == name) return member.in(*this);
  }
  for (Member member : all) {
    // gfortran makes the parent type a component of its name, and a class a pair of pointers.
    const bool is_parent =
        call_.is_fortran && (member.name == "_data" || member.name == Type::of(member.die).name());
    if (!member.is_base && !member.name.empty() && !is_parent) continue;
    try {
      if (auto found = member.in(*this).find_member(name, depth + 1)) return found;
    } catch (const UnreadableMemory&) {
      throw;
    } catch (const Error&) {
      if (!member.is_base) throw;  // Otherwise it is a library's class, and the next may have it.
    }
  }
  return std::nullopt;
}

}  // namespace mpiwhy
