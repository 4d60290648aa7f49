#include "values/format.h"

#include <cmath>

#include "base/text.h"
#include "known/names.h"
#include "values/standard_library.h"

namespace mpiwhy {
namespace {

constexpr int kMaxFormatDepth = 8;
constexpr std::size_t kMinCharactersShown = 200;
constexpr std::size_t kCharactersPerElement = 4;

__extension__ using Wide = __int128;
__extension__ using UnsignedWide = unsigned __int128;

std::string integer_text(const Value& value) {
  if (value.type().size == sizeof(Wide)) {
    const auto number = *load<Wide>(value.bytes());
    return value.type().is_signed ? fmt::format("{}", number)
                                  : fmt::format("{}", static_cast<UnsignedWide>(number));
  }
  const std::int64_t number = value.as_integer();
  return value.type().is_signed ? std::to_string(number)
                                : std::to_string(static_cast<std::uint64_t>(number));
}

std::string enumerator_text(const Value& value) {
  const std::uint64_t bits = 8 * value.type().size;
  Dwarf_Die type = *value.type().die;
  for (Dwarf_Die& each : children_of(type)) {
    const auto number = number_attribute(each, DW_AT_const_value);
    const char* name = text_attribute(each, DW_AT_name);
    if (number && name != nullptr &&
        sign_extended(*number, bits) == sign_extended(value.as_integer(), bits))
      return name;
  }
  return integer_text(value);
}

std::string truth_text(const Value& value) {
  const std::int64_t number = value.as_integer();
  if (value.call().is_fortran) return number != 0 ? ".TRUE." : ".FALSE.";
  return number == 0 ? "false" : number == 1 ? "true" : std::to_string(number);
}

std::string complex_text(const Value& value) {
  const std::string bytes = value.bytes();
  const std::size_t half = bytes.size() / 2;
  const auto part = [&](std::size_t index) {
    return real_text(real_in(slice(bytes, index * half, half), value), half);
  };
  return value.call().is_fortran ? fmt::format("({},{})", part(0), part(1))
                                 : fmt::format("{} + {}i", part(0), part(1));
}

// Such as a mutex, whose insides would fill the line.
bool is_of_system(Type type) {
  const char* file = declaring_file(*type.die);
  return file != nullptr && has_words(file, "bits") && !is_runtime_source(file);
}

class Formatter {
 public:
  explicit Formatter(std::size_t most)
      : left_(most),
        most_characters_(std::max(kMinCharactersShown, most * kCharactersPerElement)) {}

  Formatted run(const Value& value) {
    std::string text = write(value, 0);
    if (known_parts_ == 0 && !first_problem_.empty()) throw Error("{}", first_problem_);
    return {std::move(text), is_cut_};
  }

 private:
  std::string write(const Value& value, int depth) {
    if (value.presence() != Value::Presence::kPresent)
      return known(value.presence() == Value::Presence::kNotAllocated ? "<not allocated>"
                                                                      : "<not associated>");
    switch (value.kind()) {
      case Type::Kind::kInteger: return known(integer_text(value));
      case Type::Kind::kCharacter:
        return known(value.call().is_fortran
                         ? integer_text(value)
                         : integer_text(value) + " " + quoted_text(value.bytes(), '\''));
      case Type::Kind::kBoolean: return known(truth_text(value));
      case Type::Kind::kEnumeration: return known(enumerator_text(value));
      case Type::Kind::kFloat: return known(real_text(value.as_real(), value.type().size));
      case Type::Kind::kComplex: return known(complex_text(value));
      case Type::Kind::kPointer: return known(write_pointer(value));
      case Type::Kind::kString: return known(write_text(value, value.size(), '\''));
      case Type::Kind::kArray: return write_array(value, depth);
      case Type::Kind::kRecord: return write_record(value, depth);
      default: throw Error("values of its type are not read");
    }
  }

  std::string known(std::string text) {
    ++known_parts_;
    return text;
  }

  std::string cut() {
    is_cut_ = true;
    return "...";
  }

  template <typename Get>
  std::string write_part(Get get, int depth) {
    --left_;
    try {
      return write(get(), depth + 1);
    } catch (const Error& error) {
      if (first_problem_.empty()) first_problem_ = error.what();
      return std::string_view(error.what()).starts_with(kOptimizedOut) ? "<optimized out>"
                                                                       : "<unknown>";
    }
  }

  std::string write_text(const Value& start, std::uint64_t length, char quote) {
    const std::uint64_t shown = std::min<std::uint64_t>(length, most_characters_);
    return quoted_text(start.place().read(start.call().process(), shown), quote) +
           (shown < length ? cut() : "");
  }

  // Up to its terminator.
  std::string write_c_string(const Value& start, std::uint64_t room) {
    std::uint64_t length = 0;
    while (length < room && length <= most_characters_ &&
           start.place()
                   .from(static_cast<std::int64_t>(length))
                   .read_number(start.call().process(), 1) != 0)
      ++length;
    return write_text(start, length, '"');
  }

  std::string write_pointer(const Value& pointer) {
    const Type target = pointer.type().target();
    const bool is_text = target.kind == Type::Kind::kCharacter && target.name() != "unsigned char";
    if (is_text && pointer.place().implicit_pointer())
      return write_c_string(pointer.pointee(), UINT64_MAX);
    const Address address = pointer.as_address();
    try {
      if (is_text) return write_c_string(pointer.pointee(), UINT64_MAX);
    } catch (const UnreadableMemory&) {
      return fmt::format("{}", address);
    }
    const LoadedModule* module = pointer.call().process().module_at(address);
    const auto symbol = module != nullptr && target.kind == Type::Kind::kFunction
                            ? module->symbol_at(address)
                            : std::nullopt;
    return symbol ? fmt::format("{} <{}>", address, demangle(symbol->name))
                  : fmt::format("{}", address);
  }

  static std::string enclosed(const Value& value, const std::vector<std::string>& parts) {
    const std::string inside = join(parts, ", ");
    return value.call().is_fortran ? "(" + inside + ")" : "{" + inside + "}";
  }

  // Fortran's last subscript runs slowest, and so is the outermost.
  std::string write_array(const Value& array, int depth) {
    const std::size_t outer = array.call().is_fortran ? array.dimensions().size() - 1 : 0;
    const Dimension& along = array.dimensions()[outer];
    if (!along.count) throw Error("its length is unknown: ask for an element, or a range of them");
    if (array.dimensions().size() == 1 && array.element_type().name() == "char")
      return known(write_c_string(array, *along.count));
    std::vector<std::string> parts;
    std::int64_t index = 0;
    for (; index < *along.count && left_ > 0 && depth < kMaxFormatDepth; ++index) {
      parts.push_back(write_part(
          [&] { return array.element(outer, Dimension::wrapping_sum(along.lower, index)); },
          depth));
    }
    if (index < *along.count) parts.push_back(cut());
    return enclosed(array, parts);
  }

  std::string write_record(const Value& record, int depth) {
    if (const auto text = characters_of(record)) return known(write_text(*text, text->size(), '"'));
    if (const auto inner = wrapped_in(record)) return write(*inner, depth);
    if (const auto elements = elements_of(record)) {
      return known(fmt::format("size {}: {}", elements->dimensions()[0].count.value_or(0),
                               write_array(*elements, depth)));
    }
    if (const auto count = count_of_nodes(record))
      return known(fmt::format("size {}: {{{}}}", *count, *count != 0 ? cut() : ""));
    if (depth > 0 && is_of_system(record.type())) return "{" + cut() + "}";
    const Value whole = record.completed();
    std::vector<std::string> parts;
    for (const Member& member : whole.members()) {
      if (member.name.starts_with("_vptr")) continue;
      if (left_ == 0 || depth >= kMaxFormatDepth) {
        parts.push_back(cut());
        break;
      }
      const std::string label = member.is_base        ? fmt::format("<{}> = ", member.name)
                                : member.name.empty() ? ""
                                                      : fmt::format("{} = ", member.name);
      parts.push_back(label + write_part([&] { return member.in(whole); }, depth));
    }
    return enclosed(record, parts);
  }

  std::size_t left_;
  std::size_t most_characters_;
  std::size_t known_parts_ = 0;
  std::string first_problem_;
  bool is_cut_ = false;
};

}  // namespace

Formatted format_value(const Value& value, std::size_t most) { return Formatter(most).run(value); }

std::string quoted_text(std::string_view text, char quote) {
  std::string escaped;
  for (const char letter : text) {
    if (letter == quote || letter == '\\' || letter == '\n' || letter == '\t') escaped += '\\';
    escaped += letter == '\n' ? 'n' : letter == '\t' ? 't' : letter;
  }
  return quote + printable(escaped) + quote;
}

std::string real_text(long double number, std::uint64_t size) {
  if (std::isnan(number)) return "nan";
  if (size == sizeof(float)) return fmt::format("{}", static_cast<float>(number));
  if (size == sizeof(double)) return fmt::format("{}", static_cast<double>(number));
  return fmt::format("{}", number);
}

}  // namespace mpiwhy
