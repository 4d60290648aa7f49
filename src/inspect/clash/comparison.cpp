#include "inspect/clash/comparison.h"

#include <set>

#include "base/containers.h"
#include "base/text.h"
#include "image/function_shape.h"

namespace mpiwhy {
namespace {

using Level = Difference::Kind;

std::string in_both(std::string_view first, const Namesake& got, std::string_view second,
                    const Namesake& expected) {
  return fmt::format("{} in {}, but {} in {}", first, base_name(got.module->path), second,
                     base_name(expected.module->path));
}

std::optional<FunctionShape> shape_of(const Namesake& function) {
  SourceLines* lines = function.module->image->source_lines(false);
  return lines != nullptr ? function_shape(*lines, function.symbol.st_value) : std::nullopt;
}

Difference compare_shapes(const FunctionShape& ours, const Namesake& got,
                          const FunctionShape& theirs, const Namesake& expected) {
  for (const auto& [name, layout] : ours.types) {
    const auto other = theirs.types.find(name);
    if (other == theirs.types.end() || other->second == layout) continue;
    return {Level::kLayout,
            layout.bytes != other->second.bytes
                ? fmt::format("the type {} has {}", name,
                              in_both(counted(layout.bytes, "byte"), got,
                                      std::to_string(other->second.bytes), expected))
                : fmt::format("the type {} has other members in {} than in {}", name,
                              base_name(got.module->path), base_name(expected.module->path))};
  }
  // The optimizer may leave a parameter out of the debug information.
  for (std::size_t index = 0;
       ours.signature.size() == theirs.signature.size() && index < ours.signature.size(); ++index) {
    if (ours.signature[index] == theirs.signature[index]) continue;
    return {Level::kLayout,
            fmt::format("its {} is {}", index == 0 ? "result" : fmt::format("parameter {}", index),
                        in_both(ours.signature[index], got, theirs.signature[index], expected))};
  }
  if (ours.declared_at == theirs.declared_at) return {};
  return {Level::kSource,
          "it is from " + in_both(ours.declared_at, got, theirs.declared_at, expected)};
}

// Right after making its frame.
bool spills_first_argument(Code& code, Address function) {
  constexpr std::size_t kPrologue = 6;
  const Architecture& architecture = code.architecture();
  const std::span<const Instruction* const> listing = code.listing(function);
  return any_of(listing.first(std::min(listing.size(), kPrologue)), [&](const Instruction* each) {
    return each->operation == Opcode::kMove && each->operands[0].is_memory() &&
           architecture.locates_frame(each->operands[0].base) &&
           each->operands[1].base == architecture.arguments[0];
  });
}

// What survives linking: the constants of its code, and the offsets into objects among them.
struct CodeSketch {
  CodeSketch(Code& code, Address function) {
    const Architecture& architecture = code.architecture();
    const bool has_frame =
        architecture.frame_prologue(code.process().constant_bytes(function)).has_value();
    is_unoptimized =
        architecture.keeps_frame_pointer ? spills_first_argument(code, function) : has_frame;
    for (const Instruction* instruction : code.listing(function)) {
      const auto is_frame = [&](const Operand& each) {
        return each.base == architecture.stack_pointer ||
               (has_frame && each.base == architecture.frame_pointer);
      };
      if (instruction->transfers_control() && instruction->operands.front().is_immediate())
        continue;
      if (instruction->operation == Opcode::kNothing || code.fixed_base(*instruction)) continue;
      for (const Operand& operand : instruction->operands) {
        const bool is_offset = operand.is_memory() ? operand.base && !is_frame(operand)
                                                   : operand.is_immediate() &&
                                                         instruction->operation == Opcode::kAdd &&
                                                         !is_frame(instruction->operands.front());
        if (is_offset && operand.number != 0) offsets.insert(operand.number);
        if (operand.is_immediate() && !code.process().module_at(Address(operand.number)))
          constants.insert(operand.number);
      }
    }
  }

  bool is_unoptimized = false;
  std::set<std::uint64_t> offsets;
  std::set<std::uint64_t> constants;
};

}  // namespace

Difference compare_namesakes(Code& code, const Namesake& got, const Namesake& expected) {
  const auto kind_of = [](const Namesake& each) {
    return each.is_variable() ? "a variable" : "a function";
  };
  if (got.is_variable() != expected.is_variable())
    return {Level::kLayout, "it is " + in_both(kind_of(got), got, kind_of(expected), expected)};
  const std::string sizes = in_both(counted(got.symbol.st_size, "byte"), got,
                                    std::to_string(expected.symbol.st_size), expected);
  const bool has_same_size = got.symbol.st_size == expected.symbol.st_size;
  if (got.is_variable())
    return has_same_size ? Difference() : Difference{Level::kLayout, "it has " + sizes};
  if (ELF64_ST_TYPE(got.symbol.st_info) != STT_FUNC) return {};
  const auto ours = shape_of(got);
  const auto theirs = ours ? shape_of(expected) : std::nullopt;
  Difference in_source = theirs ? compare_shapes(*ours, got, *theirs, expected) : Difference();
  if (in_source.kind == Level::kLayout) return in_source;
  const CodeSketch first(code, got.address());
  const CodeSketch second(code, expected.address());
  if (has_same_size && first.offsets == second.offsets && first.constants == second.constants)
    return {};
  if (theirs) return in_source;
  const bool has_other_offsets =
      first.is_unoptimized == second.is_unoptimized && first.offsets != second.offsets;
  return {has_other_offsets ? Level::kCode : Level::kBuild,
          has_other_offsets ? "the two use different offsets into their objects"
          : has_same_size   ? "the code of the two differs"
                            : "its code has " + sizes};
}

}  // namespace mpiwhy
