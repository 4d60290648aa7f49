#include "arch/aarch64/capstone.h"

#include <dlfcn.h>

#include <memory>

#include "base/error.h"

namespace mpiwhy::aarch64 {
namespace {

static_assert(CS_API_MAJOR == 4 || CS_API_MAJOR == 5, "Capstone 6 has other names for AArch64");

class Disassembler {
 public:
  Disassembler() {
    const std::string name = fmt::format("libcapstone.so.{}", CS_API_MAJOR);
    library_ = dlopen(name.c_str(), RTLD_LAZY);
    if (library_ == nullptr ||
        function<decltype(cs_open)>("cs_open")(CS_ARCH_ARM64, CS_MODE_ARM, &handle_) != CS_ERR_OK)
      throw Error("has AArch64 code, and {} is not installed to decode that", name);
    function<decltype(cs_option)>("cs_option")(handle_, CS_OPT_DETAIL, CS_OPT_ON);
    step_ = function<decltype(cs_disasm_iter)>("cs_disasm_iter");
  }
  Disassembler(const Disassembler&) = delete;
  Disassembler& operator=(const Disassembler&) = delete;
  ~Disassembler() { function<decltype(cs_close)>("cs_close")(&handle_); }

  std::optional<Disassembly> read(std::uint64_t address, Encoding code) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(&code.word);
    std::size_t size = sizeof code.word;
    if (!step_(handle_, &bytes, &size, &address, &instruction_)) return std::nullopt;
    const cs_arm64& parts = detail_.arm64;
    return Disassembly{instruction_.mnemonic, {parts.operands, parts.op_count}, parts.writeback};
  }

 private:
  template <typename Function>
  Function* function(const char* name) {
    return reinterpret_cast<Function*>(dlsym(library_, name));
  }

  void* library_;
  csh handle_ = 0;
  decltype(cs_disasm_iter)* step_;
  cs_detail detail_{};
  cs_insn instruction_{.detail = &detail_};
};

}  // namespace

std::optional<Disassembly> disassemble(Address address, Encoding code) {
  static thread_local const auto disassembler = std::make_unique<Disassembler>();
  return disassembler->read(address.value(), code);
}

}  // namespace mpiwhy::aarch64
