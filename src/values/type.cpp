#include "values/type.h"

#include "base/address.h"

namespace mpiwhy {
namespace {

Type::Kind kind_of_encoding(Dwarf_Word encoding, std::uint64_t size) {
  switch (encoding) {
    case DW_ATE_signed:
    case DW_ATE_unsigned:
    case DW_ATE_UTF: return Type::Kind::kInteger;
    case DW_ATE_signed_char:
    case DW_ATE_unsigned_char: return size == 1 ? Type::Kind::kCharacter : Type::Kind::kInteger;
    case DW_ATE_boolean: return Type::Kind::kBoolean;
    case DW_ATE_float: return Type::Kind::kFloat;
    case DW_ATE_complex_float: return Type::Kind::kComplex;
    default: return Type::Kind::kOther;
  }
}

Type::Kind kind_of_tag(int tag) {
  switch (tag) {
    case DW_TAG_enumeration_type: return Type::Kind::kEnumeration;
    case DW_TAG_pointer_type: return Type::Kind::kPointer;
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type: return Type::Kind::kReference;
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type: return Type::Kind::kRecord;
    case DW_TAG_array_type: return Type::Kind::kArray;
    case DW_TAG_string_type: return Type::Kind::kString;
    case DW_TAG_subroutine_type: return Type::Kind::kFunction;
    default: return Type::Kind::kOther;
  }
}

bool has_signed_encoding(Dwarf_Die& type) {
  const auto encoding = number_attribute(type, DW_AT_encoding);
  return encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
}

}  // namespace

Type Type::of(Dwarf_Die& typed) {
  const auto type = type_of(typed);
  return type ? from(*type) : Type();
}

Type Type::from(Dwarf_Die type) {
  if (dwarf_peel_type(&type, &type) != 0) return {};
  type = referenced_by(type, DW_AT_signature).value_or(type);
  Type result{kind_of_tag(dwarf_tag(&type)), number_attribute(type, DW_AT_byte_size).value_or(0),
              has_signed_encoding(type), type};
  if (dwarf_tag(&type) == DW_TAG_base_type)
    result.kind = kind_of_encoding(number_attribute(type, DW_AT_encoding).value_or(0), result.size);
  if (result.kind == Kind::kPointer || result.kind == Kind::kReference) result.size = kWordSize;
  if (auto base = result.kind == Kind::kEnumeration ? type_of(type) : std::nullopt)
    result.is_signed = dwarf_peel_type(&*base, &*base) == 0 && has_signed_encoding(*base);
  return result;
}

Type Type::pointer_to(Type pointee) {
  return {Kind::kPointer, kWordSize, false, std::nullopt,
          std::make_shared<const Type>(std::move(pointee))};
}

Type Type::target() const {
  if (made_pointee) return *made_pointee;
  auto copy = die;
  return copy ? of(*copy) : Type();
}

std::string_view Type::name() const {
  auto copy = die;
  const char* text = copy ? text_attribute(*copy, DW_AT_name) : nullptr;
  return text != nullptr ? text : "";
}

bool Type::is_only_declared() const {
  auto copy = die;
  return kind == Kind::kRecord && dwarf_hasattr(&*copy, DW_AT_declaration) != 0;
}

}  // namespace mpiwhy
