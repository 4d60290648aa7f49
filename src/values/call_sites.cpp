#include "values/call_sites.h"

#include "base/containers.h"
#include "values/place.h"

namespace mpiwhy {
namespace {

constexpr int kMaxBlockDepth = 128;

// DWARF 4 has these as GNU extensions, under other names.
struct DescribedCall {
  Dwarf_Die die;
  std::uint64_t return_address = 0;
  std::optional<Dwarf_Die> callee;  // none for a call through a pointer
  bool is_tail_call = false;
};

void collect_calls(Dwarf_Die& scope, int depth, std::vector<DescribedCall>& calls) {
  for (Dwarf_Die& child : children_of(scope)) {
    const int tag = dwarf_tag(&child);
    if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) && depth < kMaxBlockDepth)
      collect_calls(child, depth + 1, calls);
    if (tag != DW_TAG_call_site && tag != DW_TAG_GNU_call_site) continue;
    const bool is_standard = tag == DW_TAG_call_site;
    DescribedCall& call = calls.emplace_back(DescribedCall{child});
    Dwarf_Attribute attribute;
    dwarf_formaddr(
        dwarf_attr(&child, is_standard ? DW_AT_call_return_pc : DW_AT_low_pc, &attribute),
        &call.return_address);
    call.callee = referenced_by(child, is_standard ? DW_AT_call_origin : DW_AT_abstract_origin);
    call.is_tail_call =
        dwarf_hasattr(&child, is_standard ? DW_AT_call_tail_call : DW_AT_GNU_tail_call) != 0;
  }
}

const std::vector<DescribedCall>& calls_in(Dwarf_Die function, const LoadedModule& module) {
  auto& known = module.image->facts<std::map<void*, std::vector<DescribedCall>>>();
  const auto [entry, is_new] = known.try_emplace(function.addr);
  if (is_new) collect_calls(function, 0, entry->second);
  return entry->second;
}

std::string_view symbol_of_function(Dwarf_Die function) {
  const char* name = symbol_attribute(function);
  return name != nullptr ? name : "";
}

// A clone such as solve.constprop.0 shares its name, and has its arguments in other registers.
bool is_call_of(const DescribedCall& call, const Activation& callee) {
  if (!call.callee) return false;
  Dwarf_Die named = *call.callee;
  if (named.addr == callee.function->addr) return true;
  if (dwarf_hasattr(&named, DW_AT_low_pc) != 0 || dwarf_hasattr(&named, DW_AT_ranges) != 0)
    return false;
  return !symbol_of_function(named).empty() &&
         symbol_of_function(named) == symbol_of_function(*callee.function);
}

// Through its own tail calls, a function may have been entered again with other arguments.
bool may_have_reentered(const Activation& callee) {
  std::vector<Dwarf_Die> reached = {*callee.function};
  for (std::size_t next = 0; next < reached.size(); ++next) {
    for (const DescribedCall& call : calls_in(reached[next], *callee.module)) {
      if (!call.is_tail_call) continue;
      if (!call.callee || is_call_of(call, callee)) return true;
      const auto is_it = [&](const Dwarf_Die& each) { return each.addr == call.callee->addr; };
      if (!any_of(reached, is_it)) reached.push_back(*call.callee);
    }
  }
  return false;
}

// Clang may name the register that an argument was copied from, though the caller then reuses it.
bool is_overwritten_after_copy(const Activation& caller, std::uint64_t source,
                               std::uint64_t argument) {
  Code& code = caller.stack->code;
  const auto names = [](const Operand& operand, std::uint64_t number) {
    return operand.is_register() && operand.base == number;
  };
  const auto writes = [&](const Instruction& instruction, std::uint64_t number) {
    return any_of(instruction.operands,
                  [&](const Operand& each) { return each.written && names(each, number); });
  };
  bool is_overwritten = false;
  bool is_copy = false;
  for (const Instruction* each : code.listing(caller.frame().site())) {
    if (each->next() >= caller.frame().pc()) break;
    if (writes(*each, argument)) {
      is_copy = each->operation == Opcode::kMove && names(each->operands.at(1), source);
      is_overwritten = false;
    }
    is_overwritten = is_overwritten || writes(*each, source);
  }
  return is_copy && is_overwritten;
}

template <typename Test>
PassedValue find_argument(const Activation& callee, Test is_wanted) {
  const auto caller =
      callee.function ? Activation::at(*callee.stack, callee.depth + 1) : std::nullopt;
  const DescribedCall* call =
      caller ? find_first(calls_in(*caller->function, *caller->module),
                          [&](const DescribedCall& each) {
                            return !each.is_tail_call && each.return_address == caller->site() + 1;
                          })
             : nullptr;
  if (call != nullptr && is_call_of(*call, callee) && !may_have_reentered(callee)) {
    Dwarf_Die site = call->die;
    for (Dwarf_Die& argument : children_of(site)) {
      Dwarf_Attribute value;
      if (is_wanted(argument) &&
          (dwarf_attr(&argument, DW_AT_call_value, &value) != nullptr ||
           dwarf_attr(&argument, DW_AT_GNU_call_site_value, &value) != nullptr))
        return {value, *caller};
    }
  }
  throw Error("{}", kOptimizedOut);
}

}  // namespace

std::optional<std::uint64_t> register_named_by(const Dwarf_Op& operation) {
  if (operation.atom >= DW_OP_reg0 && operation.atom <= DW_OP_reg31)
    return operation.atom - DW_OP_reg0;
  const bool has_number = operation.atom == DW_OP_regx || operation.atom == DW_OP_regval_type ||
                          operation.atom == DW_OP_GNU_regval_type;
  return has_number ? std::optional(operation.number) : std::nullopt;
}

PassedValue find_passed(const Activation& callee, std::uint64_t register_number) {
  PassedValue passed = find_argument(callee, [&](Dwarf_Die& argument) {
    Dwarf_Attribute location;
    const Dwarf_Op* operation = only_operation(dwarf_attr(&argument, DW_AT_location, &location));
    return operation != nullptr && register_named_by(*operation) == register_number;
  });
  const Dwarf_Op* source = only_operation(&passed.value);
  if (source != nullptr && source->atom >= DW_OP_breg0 && source->atom <= DW_OP_breg31 &&
      is_overwritten_after_copy(passed.caller, source->atom - DW_OP_breg0, register_number))
    throw Error("{}", kOptimizedOut);
  return passed;
}

PassedValue find_passed(const Activation& callee, const Dwarf_Die& parameter) {
  return find_argument(callee, [&](Dwarf_Die& argument) {
    auto named = referenced_by(argument, DW_AT_call_parameter);
    if (!named) named = referenced_by(argument, DW_AT_abstract_origin);
    return named && named->addr == parameter.addr;
  });
}

}  // namespace mpiwhy
