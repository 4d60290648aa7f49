#include "values/location.h"

#include "base/containers.h"
#include "values/call_sites.h"
#include "values/stack_entry.h"
#include "values/type.h"

namespace mpiwhy {
namespace {

constexpr int kMaxSteps = 4096;
constexpr int kMaxNestedExpressions = 16;
constexpr std::string_view kMalformed = "its debug information is damaged";

Place nested_place_of(Dwarf_Die variable, const Activation& call, int nesting);

std::span<Dwarf_Op> operations_of(Dwarf_Attribute& attribute, const Activation& call) {
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  const int found = dwarf_getlocation_addr(&attribute, call.site(), &operations, &count, 1);
  if (found < 0) throw Error("libdw cannot read its location: {}", dwarf_errmsg(-1));
  if (found == 0 || count == 0) throw Error("{}", kOptimizedOut);
  return {operations, count};
}

std::int64_t number_in_variable(Dwarf_Die& variable, const Activation& call, int nesting) {
  const Type type = Type::of(variable);
  const std::uint64_t bits =
      nested_place_of(variable, call, nesting).read_number(call.process(), type.size);
  return sign_extended(bits, type.is_signed ? 8 * type.size : 64);
}

class LocationMachine {
 public:
  LocationMachine(Dwarf_Attribute attribute, const Activation& call, const Place& object,
                  int nesting)
      : attribute_(attribute), call_(call), object_(object), nesting_(nesting) {}

  void push(std::uint64_t number) { stack_.push_back({number}); }

  Place place() {
    if (nesting_ > kMaxNestedExpressions) throw Error("{}", kMalformed);
    operations_ = operations_of(attribute_, call_);
    std::vector<Piece> pieces;
    while (next_ < operations_.size()) {
      Piece piece;
      try {
        piece = run_piece();
      } catch (const Error& error) {
        piece.unknown_because = error.what();
        while (next_ < operations_.size() && !is_at_end_of_piece()) ++next_;
      }
      piece.size = Place::kWhole;
      if (next_ < operations_.size()) {
        const Dwarf_Op& end = operations_[next_++];
        const bool is_in_bits = end.atom == DW_OP_bit_piece;
        if (is_in_bits && (end.number % 8 != 0 || end.number2 != 0)) break;
        piece.size = is_in_bits ? end.number / 8 : end.number;
      }
      pieces.push_back(std::move(piece));
    }
    return Place(std::move(pieces));
  }

  // For an expression that gives a value, and no place.
  std::uint64_t number() {
    const Place result = place();
    const auto address = result.address();
    return address ? address->value() : result.read_number(call_.process(), kWordSize);
  }

 private:
  bool is_at_end_of_piece() const {
    return operations_[next_].atom == DW_OP_piece || operations_[next_].atom == DW_OP_bit_piece;
  }

  Piece run_piece() {
    std::optional<Piece> result;
    while (next_ < operations_.size() && !is_at_end_of_piece()) {
      if (++steps_ > kMaxSteps || result) throw Error("{}", kMalformed);
      const Dwarf_Op& operation = operations_[next_++];
      result = ending_of(operation);
      if (!result) step(operation);
    }
    if (!result && stack_.empty()) throw Error("{}", kOptimizedOut);
    if (!result) result = {0, Address(pop().bits)};
    stack_.clear();
    return *result;
  }

  static Piece piece_holding(std::uint64_t bits) {
    return {0, {}, std::string(as_text(bytes_of(bits)))};
  }

  // The operations that say that the value is not in memory.
  std::optional<Piece> ending_of(const Dwarf_Op& operation) {
    if (operation.atom >= DW_OP_reg0 && operation.atom <= DW_OP_reg31)
      return piece_holding(call_.read_register(operation.atom - DW_OP_reg0));
    switch (operation.atom) {
      case DW_OP_regx: return piece_holding(call_.read_register(operation.number));
      case DW_OP_stack_value: return piece_holding(pop().bits);
      case DW_OP_implicit_value: return Piece{0, {}, std::string(block_of(operation))};
      case DW_OP_implicit_pointer:
      case DW_OP_GNU_implicit_pointer:
        return Piece{0, {}, {}, ImplicitPointer{entry_of(operation), operation.number2}};
      default: return std::nullopt;
    }
  }

  void step(const Dwarf_Op& operation) {
    const unsigned atom = operation.atom;
    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) return push(atom - DW_OP_lit0);
    if (atom >= DW_OP_const1u && atom <= DW_OP_consts) return push(operation.number);
    if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31)
      return push(call_.read_register(atom - DW_OP_breg0) + operation.number);
    if (!step_on_stack(operation) && !step_in_target(operation) && !step_with_type(operation)) {
      const StackEntry right = pop();
      stack_.push_back(pop().apply(atom, right));
    }
  }

  bool step_on_stack(const Dwarf_Op& operation) {
    switch (operation.atom) {
      case DW_OP_nop: break;
      case DW_OP_dup: stack_.push_back(pick(0)); break;
      case DW_OP_over: stack_.push_back(pick(1)); break;
      case DW_OP_pick: stack_.push_back(pick(operation.number)); break;
      case DW_OP_drop: pop(); break;
      case DW_OP_swap: std::swap(pick(0), pick(1)); break;
      case DW_OP_rot:
        std::swap(pick(0), pick(1));
        std::swap(pick(1), pick(2));
        break;
      case DW_OP_plus_uconst: pick(0) = pick(0).apply(DW_OP_plus, {operation.number}); break;
      case DW_OP_abs:
      case DW_OP_neg:
      case DW_OP_not: pick(0) = pick(0).apply(operation.atom); break;
      case DW_OP_skip: jump(operation); break;
      case DW_OP_bra:
        if (pop().bits != 0) jump(operation);
        break;
      default: return false;
    }
    return true;
  }

  bool step_in_target(const Dwarf_Op& operation) {
    switch (operation.atom) {
      case DW_OP_addr: push_static(operation.number); break;
      case DW_OP_addrx:
      case DW_OP_GNU_addr_index: push_static(indexed_number(operation)); break;
      case DW_OP_constx:
      case DW_OP_GNU_const_index: push(indexed_number(operation)); break;
      case DW_OP_bregx: push(call_.read_register(operation.number) + operation.number2); break;
      case DW_OP_fbreg: push(frame_base() + operation.number); break;
      case DW_OP_call_frame_cfa:
        if (!call_.frame().frame_address) throw Error("its frame could not be unwound");
        push(call_.frame().frame_address->value());
        break;
      case DW_OP_push_object_address: push_object(); break;
      case DW_OP_deref: push(dereference(kWordSize)); break;
      case DW_OP_deref_size: push(dereference(operation.number)); break;
      case DW_OP_form_tls_address:
      case DW_OP_GNU_push_tls_address: push(thread_local_address(pop().bits)); break;
      case DW_OP_entry_value:
      case DW_OP_GNU_entry_value: push_entry_value(operation); break;
      case DW_OP_GNU_parameter_ref:
        push(passed_value(find_passed(call_, entry_of(operation))));
        break;
      case DW_OP_call2:
      case DW_OP_call4: push_place_of(entry_of(operation)); break;
      case DW_OP_GNU_variable_value: {
        Dwarf_Die variable = entry_of(operation);
        push(number_in_variable(variable, call_, nesting_ + 1));
        break;
      }
      default: return false;
    }
    return true;
  }

  bool step_with_type(const Dwarf_Op& operation) {
    switch (operation.atom) {
      case DW_OP_regval_type:
      case DW_OP_GNU_regval_type:
        stack_.push_back(typed(operation, call_.read_register(operation.number)));
        break;
      case DW_OP_deref_type:
      case DW_OP_GNU_deref_type:
        stack_.push_back(typed(operation, dereference(operation.number)));
        break;
      case DW_OP_const_type:
      case DW_OP_GNU_const_type: {
        const Bytes bytes = block_of(operation);
        stack_.push_back(
            typed(operation, Place::holding(bytes).read_number(call_.process(), bytes.size())));
        break;
      }
      case DW_OP_convert:
      case DW_OP_GNU_convert:
        pick(0) = pick(0).converted_to(operation.number == 0 ? StackEntry() : typed(operation, 0));
        break;
      case DW_OP_reinterpret:
      case DW_OP_GNU_reinterpret:
        pick(0) = operation.number == 0 ? StackEntry{pick(0).bits} : typed(operation, pick(0).bits);
        break;
      default: return false;
    }
    return true;
  }

  StackEntry& pick(std::uint64_t index) {
    if (index >= stack_.size()) throw Error("{}", kMalformed);
    return stack_[stack_.size() - 1 - index];
  }

  StackEntry pop() {
    const StackEntry top = pick(0);
    stack_.pop_back();
    return top;
  }

  void jump(const Dwarf_Op& operation) {
    constexpr std::uint64_t kLength = 3;
    const std::uint64_t goal = operation.offset + kLength + sign_extended(operation.number, 16);
    for (next_ = 0; next_ < operations_.size() && operations_[next_].offset < goal;) ++next_;
  }

  Dwarf_Attribute operand_of(const Dwarf_Op& operation) {
    Dwarf_Attribute operand;
    if (dwarf_getlocation_attr(&attribute_, &operation, &operand) != 0)
      throw Error("{}", kMalformed);
    return operand;
  }

  Dwarf_Die entry_of(const Dwarf_Op& operation) {
    Dwarf_Die die;
    if (dwarf_getlocation_die(&attribute_, &operation, &die) != 0) throw Error("{}", kMalformed);
    return die;
  }

  std::string_view block_of(const Dwarf_Op& operation) {
    Dwarf_Attribute operand = operand_of(operation);
    Dwarf_Block block;
    if (dwarf_formblock(&operand, &block) != 0) throw Error("{}", kMalformed);
    return {reinterpret_cast<const char*>(block.data), block.length};
  }

  std::uint64_t indexed_number(const Dwarf_Op& operation) {
    Dwarf_Attribute operand = operand_of(operation);
    Dwarf_Word number = 0;
    if (dwarf_formaddr(&operand, &number) != 0 && dwarf_formudata(&operand, &number) != 0)
      throw Error("{}", kMalformed);
    return number;
  }

  StackEntry typed(const Dwarf_Op& operation, std::uint64_t bits) {
    Dwarf_Die type = entry_of(operation);
    return StackEntry::of_type(type, bits);
  }

  // GCC's DWARF 4 gives the length of a string so.
  void push_place_of(const Dwarf_Die& variable) {
    const auto address = nested_place_of(variable, call_, nesting_ + 1).address();
    if (!address) throw Error("{}", kOptimizedOut);
    push(address->value());
  }

  // The linker gives the address 0 to what it has discarded.
  void push_static(std::uint64_t file_address) {
    if (call_.module->head->load_at(file_address) == nullptr || file_address == 0)
      throw Error("{}", kOptimizedOut);
    push(call_.static_address(file_address).value());
  }

  // A descriptor that is in registers has no address, but its fields are read by one.
  void push_object() {
    if (object_.pieces().empty()) throw Error("{}", kOptimizedOut);
    push(object_.address().value_or(kObjectOutsideMemory).value());
  }

  std::uint64_t dereference(std::uint64_t size) {
    const Address address(pop().bits);
    const std::uint64_t offset = address - kObjectOutsideMemory;
    const Place place =
        offset < kPageSize ? object_.from(static_cast<std::int64_t>(offset)) : Place::at(address);
    return place.read_number(call_.process(), size);
  }

  std::uint64_t frame_base() {
    Dwarf_Attribute base;
    auto function = call_.function;
    if (!function || dwarf_attr_integrate(&*function, DW_AT_frame_base, &base) == nullptr)
      throw Error("its frame is not on the stack");
    return LocationMachine(base, call_, object_, nesting_ + 1).number();
  }

  std::uint64_t thread_local_address(std::uint64_t offset) {
    if (!call_.stack->thread.thread_pointer) call_.stack->lacked_register = true;
    const auto block = call_.stack->tls_block(*call_.module);
    const Elf64_Phdr* segment = call_.module->head->segment(PT_TLS);
    if (!block || segment == nullptr)
      throw Error("it is thread-local, and this thread's copy was not found");
    // With -gsplit-dwarf, GCC gives its address in the file, and not its offset in the segment.
    if (offset >= segment->p_memsz) offset -= segment->p_vaddr;
    if (offset >= segment->p_memsz) throw Error("{}", kMalformed);
    return (*block + offset).value();
  }

  std::uint64_t passed_value(const PassedValue& passed) const {
    return LocationMachine(passed.value, passed.caller, {}, nesting_ + 1).number();
  }

  // What a register held when the function was entered, which the caller may still know.
  void push_entry_value(const Dwarf_Op& operation) {
    Dwarf_Attribute operand = operand_of(operation);
    const std::span<Dwarf_Op> inner = operations_of(operand, call_);
    const auto number = inner.size() == 1 ? register_named_by(inner[0]) : std::nullopt;
    if (!number) throw Error("{}", kOptimizedOut);
    const std::uint64_t bits = passed_value(find_passed(call_, *number));
    if (inner[0].atom != DW_OP_regval_type && inner[0].atom != DW_OP_GNU_regval_type)
      return push(bits);
    stack_.push_back(typed(inner[0], bits));
  }

  static constexpr Address kObjectOutsideMemory{0xdead'0000'0000'0000};

  Dwarf_Attribute attribute_;
  const Activation& call_;
  const Place& object_;
  int nesting_;
  std::span<Dwarf_Op> operations_;
  std::size_t next_ = 0;
  int steps_ = 0;
  std::vector<StackEntry> stack_;
};

Place nested_locate(Dwarf_Attribute attribute, const Activation& call, const Place& object,
                    int nesting) {
  try {
    return LocationMachine(attribute, call, object, nesting).place();
  } catch (const Error& error) {
    return Place::unknown(error.what());
  }
}

// When Clang spills a number that it has narrowed, it may leave out the step that reads the slot.
// The expression then computes a number from the slot's address alone.
bool is_made_of_stack_pointer(Dwarf_Attribute& attribute, const Activation& call) {
  Dwarf_Op* first = nullptr;
  std::size_t count = 0;
  if (dwarf_getlocation_addr(&attribute, call.site(), &first, &count, 1) != 1 || count < 2)
    return false;
  const auto reads_target = [](const Dwarf_Op& each) {
    return (each.atom >= DW_OP_breg0 && each.atom <= DW_OP_deref_size) ||
           each.atom == DW_OP_deref || each.atom == DW_OP_deref_type ||
           each.atom == DW_OP_GNU_deref_type || each.atom == DW_OP_entry_value ||
           each.atom == DW_OP_GNU_entry_value;
  };
  return first->atom == DW_OP_breg0 + call.process().architecture().stack_pointer &&
         first[count - 1].atom == DW_OP_stack_value &&
         std::none_of(first + 1, first + count, reads_target);
}

// A reference may name the variable of an inline function, and not that of this copy of it.
std::optional<Dwarf_Die> find_concrete(Dwarf_Die& scope, const Dwarf_Die& abstract,
                                       std::uint64_t site, int depth) {
  for (Dwarf_Die& child : children_of(scope)) {
    const auto origin = referenced_by(child, DW_AT_abstract_origin);
    if (origin && origin->addr == abstract.addr) return child;
    if (depth < kMaxSteps && dwarf_haspc(&child, site) == 1) {
      if (auto found = find_concrete(child, abstract, site, depth + 1)) return found;
    }
  }
  return std::nullopt;
}

Place nested_place_of(Dwarf_Die variable, const Activation& call, int nesting) {
  Dwarf_Attribute attribute;
  if (auto function = call.function; function && dwarf_hasattr(&variable, DW_AT_location) == 0)
    variable = find_concrete(*function, variable, call.site(), 0).value_or(variable);
  if (dwarf_attr_integrate(&variable, DW_AT_location, &attribute) != nullptr) {
    return Type::of(variable).is_number() && is_made_of_stack_pointer(attribute, call)
               ? Place::unknown(kOptimizedOut)
               : nested_locate(attribute, call, {}, nesting);
  }
  if (dwarf_attr_integrate(&variable, DW_AT_const_value, &attribute) == nullptr)
    return Place::unknown(kOptimizedOut);
  if (const char* text = dwarf_formstring(&attribute))
    return Place::holding({text, std::strlen(text) + 1});
  if (Dwarf_Block block; dwarf_formblock(&attribute, &block) == 0)
    return Place::holding({reinterpret_cast<const char*>(block.data), block.length});
  const auto number = constant_in(attribute);
  return number ? Place::holding(bytes_of(*number)) : Place::unknown(kMalformed);
}

}  // namespace

Place locate(Dwarf_Attribute attribute, const Activation& call, const Place& object) {
  return nested_locate(attribute, call, object, 0);
}

Place place_of_variable(Dwarf_Die variable, const Activation& call) {
  return nested_place_of(variable, call, 0);
}

std::optional<std::int64_t> dynamic_number(Dwarf_Die& die, unsigned name, const Activation& call,
                                           const Place& object) {
  Dwarf_Attribute attribute;
  if (dwarf_attr_integrate(&die, name, &attribute) == nullptr) return std::nullopt;
  if (const auto constant = constant_in(attribute)) return constant;
  if (auto variable = referenced_by(die, name)) return number_in_variable(*variable, call, 0);
  return LocationMachine(attribute, call, object, 0).number();
}

std::int64_t member_offset(Dwarf_Die& member, const Activation& call, const Place& object) {
  Dwarf_Attribute attribute;
  if (dwarf_attr(&member, DW_AT_data_member_location, &attribute) == nullptr) return 0;
  if (const auto constant = constant_in(attribute)) return *constant;
  const std::uint64_t start = object.address().value_or(Address()).value();
  LocationMachine machine(attribute, call, object, 0);
  machine.push(start);
  return static_cast<std::int64_t>(machine.number() - start);
}

}  // namespace mpiwhy
