#include "values/standard_library.h"

#include "base/containers.h"
#include "base/text.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kGnuStringSize = 32;
constexpr std::uint64_t kLlvmStringSize = 24;
constexpr std::uint64_t kGnuShortCapacity = 15;
constexpr int kMaxWrapperDepth = 8;

bool is_class(const Value& value, std::string_view start) {
  return value.kind() == Type::Kind::kRecord && value.type().name().starts_with(start);
}

[[noreturn]] void refuse_unsound() {
  throw Error("it is not constructed yet, or has been destroyed or overwritten");
}

std::uint64_t word_in(const Value& value, std::int64_t index) {
  return value.place().from(index * 8).read_number(value.call().process(), kWordSize);
}

Value characters_at(const Place& place, std::uint64_t length, const Activation& call) {
  if (length > INT64_MAX) refuse_unsound();
  return Value::array({Type::Kind::kCharacter, 1, true}, place, {{0, length, 1}}, call);
}

// A pointer, a length, and then the capacity or the short text itself.
Value gnu_string(const Value& value) {
  const Address data(word_in(value, 0));
  const std::uint64_t length = word_in(value, 1);
  const auto self = value.place().address();
  if (self && length > (data == *self + 2 * kWordSize ? kGnuShortCapacity : word_in(value, 2)))
    refuse_unsound();
  return characters_at(Place::at(data), length, value.call());
}

// Before GCC 5's ABI: a pointer to the text, after its length, its capacity and a count.
Value old_gnu_string(const Value& value) {
  const Place text = Place::at(Address(word_in(value, 0)));
  return characters_at(text, text.from(-3 * 8).read_number(value.call().process(), kWordSize),
                       value.call());
}

// Its lowest bit says whether it is long.
Value llvm_string(const Value& value) {
  const std::uint64_t first = word_in(value, 0) & UINT8_MAX;
  if (first % 2 == 0) return characters_at(value.place().from(1), first / 2, value.call());
  return characters_at(Place::at(Address(word_in(value, 2))), word_in(value, 1), value.call());
}

// The libraries bury a member under layers of helpers, which differ between releases.
template <typename Test>
std::optional<Value> find_buried(const Value& value, Test is_wanted, int depth = 0) {
  if (value.kind() != Type::Kind::kRecord || value.type().is_only_declared() ||
      depth > kMaxWrapperDepth)
    return std::nullopt;
  for (Member member : value.members()) {
    const Type type = Type::of(member.die);
    if (is_wanted(member.name, type)) return member.in(value);
    if (type.kind != Type::Kind::kRecord) continue;
    if (auto found = find_buried(member.in(value), is_wanted, depth + 1)) return found;
  }
  return std::nullopt;
}

std::optional<Value> buried_member(const Value& value, std::string_view gnu,
                                   std::string_view llvm) {
  return find_buried(value, [&](std::string_view name, const Type& type) {
    return (name == gnu || name == llvm) && type.kind != Type::Kind::kRecord;
  });
}

std::optional<Value> vector_elements(const Value& value) {
  const auto begin = buried_member(value, "_M_start", "__begin_");
  const auto end = buried_member(value, "_M_finish", "__end_");
  if (!begin || !end || begin->kind() != Type::Kind::kPointer) return std::nullopt;
  const Address start = begin->as_address();
  const std::uint64_t bytes = end->as_address() - start;
  const std::uint64_t stride = begin->pointee().size();
  if (stride == 0 || bytes % stride != 0 || bytes > INT64_MAX || (start.is_null() && bytes != 0))
    refuse_unsound();
  return Value::array(begin->type().target(), Place::at(start),
                      {{0, bytes / stride, static_cast<std::int64_t>(stride)}}, value.call());
}

}  // namespace

std::optional<std::uint64_t> size_of_standard_string(const Value& value) {
  if (!is_class(value, "basic_string<char,")) return std::nullopt;
  if (!value.type().is_only_declared()) return value.type().size;
  struct StringSize {
    std::uint64_t bytes = 0;
  };
  Dwarf_Die die = *value.type().die;
  StringSize& size = value.call().module->image->facts<std::map<void*, StringSize>>()[die.addr];
  if (size.bytes == 0) {
    const std::string scope = qualifier_of(die);
    size.bytes = scope == "std::__cxx11::" ? kGnuStringSize
                 : scope == "std::"        ? kWordSize
                                           : kLlvmStringSize;
  }
  return size.bytes;
}

std::optional<Value> characters_of(const Value& value) {
  if (is_class(value, "basic_string_view<char,")) {
    const auto data = buried_member(value, "_M_str", "__data_");
    const auto length = buried_member(value, "_M_len", "__size_");
    if (!data || !length) return std::nullopt;
    return characters_at(data->pointee().place(), length->as_integer(), value.call());
  }
  const auto size = size_of_standard_string(value);
  if (!size) return std::nullopt;
  Value text = size == kGnuStringSize    ? gnu_string(value)
               : size == kLlvmStringSize ? llvm_string(value)
                                         : old_gnu_string(value);
  if (text.element(0, *text.dimensions()[0].count).as_integer() != 0) refuse_unsound();
  return text;
}

std::optional<Value> elements_of(const Value& value) {
  if (is_class(value, "vector<")) return vector_elements(value.completed());
  if (is_class(value, "array<")) return buried_member(value.completed(), "_M_elems", "__elems_");
  return std::nullopt;
}

std::optional<std::int64_t> count_of_nodes(const Value& value) {
  constexpr auto kClasses = std::to_array<std::string_view>(
      {"map<", "multimap<", "set<", "multiset<", "unordered_map<", "unordered_set<", "list<"});
  if (!any_of(kClasses, [&](std::string_view each) { return is_class(value, each); }))
    return std::nullopt;
  const auto count = find_buried(value, [](std::string_view name, const Type& type) {
    return type.is_integral() &&
           (name == "_M_node_count" || name == "_M_element_count" || name == "_M_size");
  });
  return count ? std::optional(count->as_integer()) : std::nullopt;
}

std::optional<Value> wrapped_in(const Value& value) {
  if (is_class(value, "shared_ptr<")) return buried_member(value.completed(), "_M_ptr", "__ptr_");
  if (is_class(value, "atomic<")) return buried_member(value.completed(), "_M_i", "__a_value");
  if (is_class(value, "complex<")) return buried_member(value, "_M_value", "_M_value");
  if (!is_class(value, "unique_ptr<")) return std::nullopt;
  // A deleter may be a pointer too, but to a function.
  return find_buried(value.completed(), [](std::string_view name, const Type& type) {
    return (name == "_M_head_impl" || name == "__value_" || name == "__ptr_") &&
           type.kind == Type::Kind::kPointer && type.target().kind != Type::Kind::kFunction;
  });
}

}  // namespace mpiwhy
