#include "inspect/mpi/x86_patches.h"

#include <array>
#include <span>

#include "process/x86_instruction.h"

namespace mpiwhy {
namespace {

using namespace std::string_view_literals;

struct Replacement {
  std::string_view function;
  std::string_view code;
};

constexpr auto kReturnZero = "\x31\xc0\xc3"sv;  // xor eax, eax; ret

// The copy has one thread, so the locks that the others hold mean nothing there.
constexpr auto kWithoutLocks = std::to_array<Replacement>({
    {"pthread_mutex_lock", kReturnZero},
    {"pthread_mutex_trylock", kReturnZero},
    {"pthread_mutex_unlock", kReturnZero},
    {"pthread_spin_lock", kReturnZero},
    {"pthread_spin_unlock", kReturnZero},
});

// MPICH keeps an owner and a count after its mutex, and asserts that it is not the owner and that
// the count is 0.
constexpr auto kWithoutMpichLocks = std::to_array<Replacement>({
    {"pthread_self", "\xb8\x40\x00\x00\x00\xc3"sv},  // mov eax, 64; ret
    // xor eax, eax; cmp [rdi], eax; je done; mov [rdi+48], eax; done: ret
    {"pthread_mutex_lock", "\x31\xc0\x39\x07\x74\x03\x89\x47\x30\xc3"sv},
});

// A probe that finds nothing would go on to the network, or to memory that a core lacks.
constexpr auto kWithoutProgress = std::to_array<Replacement>({
    {"opal_progress", kReturnZero},
    {"ucp_worker_progress", kReturnZero},
});

void replace_all(const Process& process, std::span<const Replacement> replacements,
                 Replica& replica) {
  for (const auto& [function, code] : replacements) {
    for (const LoadedModule& module : process.modules()) {
      if (const auto address = module.exported(function))
        replica.replace(*address, std::string(code));
    }
  }
}

}  // namespace

void disarm_locks(const Process& process, const MpiAbi& abi, Replica& replica) {
  replace_all(process, kWithoutLocks, replica);
  if (!abi.handles_are_pointers) replace_all(process, kWithoutMpichLocks, replica);
}

void disarm_progress(const Process& process, Replica& replica) {
  replace_all(process, kWithoutProgress, replica);
}

// UCX may be built to assert that its progress function is not entered twice, and the copy was
// taken inside it. That check starts with "mov eax, [counter]; lea edx, [rax+1]".
void allow_ucx_to_be_entered_again(const Process& process, Replica& replica) {
  constexpr int kLongestPrologue = 32;
  for (const LoadedModule& module : process.modules()) {
    std::optional<Address> at = module.exported("ucp_worker_progress");
    for (int i = 0; at && i < kLongestPrologue; ++i) {
      const auto load = decode_instruction(*at, process.constant_bytes(*at));
      if (!load) break;
      at = load->next();
      if (load->operation != Opcode::kMove || load->operands[0].base != kRax ||
          !load->operands[1].is_memory() ||
          !as_text(process.constant_bytes(*at)).starts_with("\x8d\x50\x01"sv)) {
        continue;
      }
      std::string zero = "\x31\xc0";  // xor eax, eax, and then no-ops
      zero.resize(load->length, '\x90');
      replica.replace(load->address, zero);
    }
  }
}

}  // namespace mpiwhy
