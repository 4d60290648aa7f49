#include "inspect/crash/exception.h"

#include "base/containers.h"
#include "image/symbol_index.h"
#include "known/names.h"
#include "process/replica.h"

namespace mpiwhy {
namespace {

// These layouts are those of the Itanium C++ ABI.
constexpr std::uint64_t kTypeName = 8;
constexpr std::uint64_t kSingleBase = 16;
constexpr std::uint64_t kBaseCount = 20;
constexpr std::uint64_t kFirstBase = 24;
struct BaseClass {
  Address type;
  std::int64_t offset_and_flags;
};
constexpr std::uint64_t kWhatInVtable = 16;  // after the two destructors

// Where each runtime has the unwinder's header, which the thrown object follows. The header starts
// with the runtime's mark; its lowest byte is 1 for an exception that std::rethrow_exception threw.
struct ExceptionLayout {
  std::uint64_t mark;
  std::uint64_t header;
  std::uint64_t original;  // of a rethrown exception
};
constexpr std::array<ExceptionLayout, 2> kExceptionLayouts = {
    {{0x474e5543432b2b00, 80, 0}, {0x434c4e47432b2b00, 96, 8}}};  // "GNUCC++", "CLNGC++"
constexpr std::uint64_t kUnwinderHeaderSize = 32;

constexpr std::size_t kMaxWhatBytes = 600;
constexpr std::uint32_t kMaxBases = 16;
constexpr int kMaxInheritanceDepth = 16;

class ExceptionReader {
 public:
  ExceptionReader(Process& process, const LoadedModule& runtime, Address thread_pointer)
      : memory_(process.memory()), runtime_(runtime), replica_(process, thread_pointer) {}

  CxxException read() {
    const auto type = ask("__cxa_current_exception_type");
    if (!type) return {};
    if (type->is_null()) return {.is_absent = true};
    const std::string name = name_of_type(type);
    if (name.empty()) return {};
    constexpr std::string_view kDemangledStart = "typeinfo name for ";
    std::string plain = demangle("_ZTS" + name);
    CxxException exception{plain.starts_with(kDemangledStart) ? plain.substr(kDemangledStart.size())
                                                              : name};
    const auto object = thrown_object();
    if (!object) return exception;
    if (name == "PKc") exception.what = text_at(memory_.pointer(*object));
    const auto base = standard_base(*type, *object, 0);
    const auto vtable = base ? memory_.pointer(*base) : std::nullopt;
    if (const auto what = vtable ? memory_.pointer(*vtable + kWhatInVtable) : std::nullopt) {
      const CallResult text = replica_.call(*what, {base->value()});
      if (text.returned()) exception.what = text_at(Address(text.value));
    }
    return exception;
  }

 private:
  std::optional<Address> ask(std::string_view function) {
    const auto address = runtime_.defined(function);
    const CallResult result = address ? replica_.call(*address, {}) : CallResult();
    return result.returned() ? std::optional(Address(result.value)) : std::nullopt;
  }

  // The replica has the constants that a core lacks, and what what() has just built.
  std::optional<std::string> text_at(std::optional<Address> start) {
    std::string text;
    const std::uint64_t skipped = start ? start->value() % kWordSize : 0;
    while (start && text.size() < kMaxWhatBytes && text.find('\0', skipped) == std::string::npos) {
      const CallResult word = replica_.peek(*start - skipped + text.size());
      if (!word.returned()) break;
      text += as_text(bytes_of(word.value));
    }
    return text.empty() ? std::nullopt : std::optional(std::string(load_string(text, skipped)));
  }

  // Mangled. A star marks a type that is local to its file.
  std::string name_of_type(std::optional<Address> type) {
    const std::string name = text_at(type ? memory_.pointer(*type + kTypeName) : type).value_or("");
    return name.substr(name.starts_with('*') ? 1 : 0);
  }

  std::optional<Address> thrown_object() {
    const auto globals = ask("__cxa_get_globals");
    const auto record = globals ? memory_.pointer(*globals) : std::nullopt;
    if (!record) return std::nullopt;
    for (const auto& [mark, header, original] : kExceptionLayouts) {
      const auto found = memory_.word(*record + header);
      if (found == mark) return *record + header + kUnwinderHeaderSize;
      if (found == mark + 1) return memory_.pointer(*record + original);
    }
    return std::nullopt;
  }

  // The part of the object that is a std::exception.
  std::optional<Address> standard_base(Address type, Address object, int depth) {
    if (name_of_type(type) == "St9exception") return object;
    const auto vtable = memory_.pointer(type);
    if (!vtable || depth == kMaxInheritanceDepth || ++classes_seen_ > kMaxBases * kMaxBases)
      return std::nullopt;
    const std::string kind = name_of_type(memory_.pointer(*vtable - kWordSize));
    if (kind.ends_with("__si_class_type_infoE"))
      return standard_base(memory_.pointer(type + kSingleBase).value_or(type), object, depth + 1);
    if (!kind.ends_with("__vmi_class_type_infoE")) return std::nullopt;
    const std::uint32_t count = memory_.read<std::uint32_t>(type + kBaseCount).value_or(0);
    for (std::uint32_t index = 0; index < std::min(count, kMaxBases); ++index) {
      const auto base = memory_.read<BaseClass>(type + kFirstBase + index * sizeof(BaseClass));
      if (!base) break;
      std::optional<std::uint64_t> offset = base->offset_and_flags >> 8;
      if ((base->offset_and_flags & 1) != 0)  // A virtual base has its offset in the vtable.
        offset = memory_.word(memory_.pointer(object).value_or(Address()) + *offset);
      if (const auto found =
              offset ? standard_base(base->type, object + *offset, depth + 1) : std::nullopt)
        return found;
    }
    return std::nullopt;
  }

  Memory& memory_;
  const LoadedModule& runtime_;
  Replica replica_;
  std::uint32_t classes_seen_ = 0;
};

}  // namespace

std::optional<CxxException> read_exception(Process& process, const Thread& thread,
                                           std::optional<Address> thread_pointer) {
  const Frame* terminate = find_first(thread.frames, [](const Frame& each) {
    return each.function && is_function_of(Component::kCxxTerminate, *each.function);
  });
  if (terminate == nullptr) return std::nullopt;
  const LoadedModule* runtime = process.module_at(terminate->pc);
  if (runtime == nullptr || !thread_pointer) return CxxException();
  return ExceptionReader(process, *runtime, *thread_pointer).read();
}

}  // namespace mpiwhy
