// Hooks the MPI calls that take a buffer, and those that complete a request.
#include <alloca.h>

#include <utility>

#include "preload/common/guards.h"
#include "preload/common/loaded_modules.h"
#include "preload/heap/blocks.h"
#include "preload/heap/buffer_checks.h"
#include "preload/heap/hooks.h"
#include "preload/heap/open_requests.h"

namespace mpiwhy::heap {
namespace {

// It passes on as many arguments as any call has. Reading too many from the stack does no harm.
using MpiFunction = int(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);
using Arguments = std::array<Word, 12>;

enum class Effect : std::uint8_t { kUsesBuffers, kCompletesAll, kCompletesSome, kFinalizes };

struct Completion {
  WordList calls;
  Effect effect;
  bool takes_list;  // a count and an array, in place of one request
};

constexpr auto kCompletions = std::to_array<Completion>({
    {"Wait Request_free", Effect::kCompletesAll, false},
    {"Waitall", Effect::kCompletesAll, true},
    {"Test", Effect::kCompletesSome, false},
    {"Testall Testany Testsome Waitany Waitsome", Effect::kCompletesSome, true},
});

struct HookedCall {
  MpiFunction* destination = nullptr;
  std::string_view name;
  Effect effect = Effect::kUsesBuffers;
  bool takes_list = false;
  bool takes_handle = false;  // and not its address
  std::array<BufferParameters, 2> buffers;
};

constexpr std::size_t kMpiStubs = 160;
constinit std::array<HookedCall, kMpiStubs> hooked_calls;
constinit std::atomic<bool> has_hooked_mpi = false;

Word handle_at(Word list, Word index) {
  return has_pointer_handles() ? pointer_to<Word>(list)[index]
                               : pointer_to<std::uint32_t>(list)[index];
}

int pass_on(const HookedCall& call, const Arguments& words) {
  return call.destination(words[0], words[1], words[2], words[3], words[4], words[5], words[6],
                          words[7], words[8], words[9], words[10], words[11]);
}

int call_with_buffers(const HookedCall& call, const Arguments& words, const HookFrame* hook) {
  // What MPI starts for itself, it may complete in ways that have no hook.
  if (owner_of_caller(hook) == Owner::kMpi) return pass_on(call, words);
  BufferNote used{};
  for (const BufferParameters& each : call.buffers) {
    if (each.buffer < 0) continue;
    if (const BufferNote note = check_buffer(call.name, each, words, hook); note.start != 0)
      used = note;
  }
  const int result = pass_on(call, words);
  const int request = call.buffers[0].request;
  if (request >= 0 && result == 0 && used.start != 0 && !call.name.ends_with("_init"))
    open_request(handle_at(words[request], 0), used);
  return result;
}

// A request that has completed has a null handle afterwards.
int call_on_requests(const HookedCall& call, const Arguments& words, const HookFrame* hook) {
  constexpr int kMaxCopied = 1024;
  const int count = call.takes_list ? static_cast<int>(words[0]) : 1;
  const Word list = call.takes_handle ? address_of(words.data()) : words[call.takes_list ? 1 : 0];
  if (!has_open_requests() || count <= 0 || list < kPage) return pass_on(call, words);
  if (call.effect == Effect::kCompletesAll || count > kMaxCopied) {
    for (int index = 0; index < count; ++index) close_request(handle_at(list, index), hook);
    return pass_on(call, words);
  }
  auto* before = static_cast<Word*>(alloca(count * sizeof(Word)));
  for (int index = 0; index < count; ++index) before[index] = handle_at(list, index);
  const int result = pass_on(call, words);
  for (int index = 0; index < count; ++index) {
    if (handle_at(list, index) != before[index]) close_request(before[index], hook);
  }
  return result;
}

[[gnu::noinline]] int answer_mpi_call(const HookedCall& call, const Arguments& words,
                                      const HookFrame* hook) {
  if (call.effect == Effect::kUsesBuffers) return call_with_buffers(call, words, hook);
  if (call.effect != Effect::kFinalizes) return call_on_requests(call, words, hook);
  check_all_blocks();
  if (has_noted_buffers() || has_grown()) let_monitor_check_at_end();
  return pass_on(call, words);
}

template <std::size_t Index>
int mpi_stub(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k,
             Word l) {
  return answer_mpi_call(hooked_calls[Index], {a, b, c, d, e, f, g, h, i, j, k, l},
                         MPIWHY_HOOK_FRAME);
}

void hook_call(const void* library, HookedCall call, StubList& stubs) {
  constexpr std::string_view kStart = "PMPI_";
  std::array<char, 48> text{};
  const char* end = std::copy(call.name.begin(), call.name.end(),
                              std::copy(kStart.begin(), kStart.end(), text.begin()));
  for (const char* start : {text.data(), text.data() + 1}) {
    const NewHook hook = add_hook(library, {start, end}, stubs);
    call.destination = pointer_to<MpiFunction>(hook.destination);
    if (hook.destination != 0) hooked_calls[hook.index] = call;
  }
}

}  // namespace

void hook_mpi(const void* library) {
  if (library == nullptr || !learn_mpi(library) || has_hooked_mpi.exchange(true)) return;
  const auto addresses = []<std::size_t... Index>(std::index_sequence<Index...>) {
    return std::array{address_of(mpi_stub<Index>)...};
  }
  (std::make_index_sequence<kMpiStubs>());
  StubList stubs{addresses};
  for (const Completion& row : kCompletions) {
    any_word(row.calls, [&](std::string_view name) {
      hook_call(library, {nullptr, name, row.effect, row.takes_list}, stubs);
      return false;
    });
  }
  // After a yes from this call the program may free the buffer, and wait later.
  hook_call(library, {nullptr, "Request_get_status", Effect::kCompletesAll, false, true}, stubs);
  hook_call(library, {nullptr, "Finalize", Effect::kFinalizes}, stubs);
  for (const MpiPrototype& prototype : kMpiPrototypes) {
    const HookedCall call{.name = prototype.name, .buffers = buffers_of(prototype)};
    if (call.buffers[0].buffer >= 0) hook_call(library, call, stubs);
  }
}

void hook_opened_mpi(Word pc) {
  if (has_hooked_mpi || recorder::find_beside(pointer_to<void>(pc), "PMPI_Init") == nullptr) return;
  hook_mpi(pointer_to<void>(pc));
  if (has_hooked_mpi) redirect_bound_slots();
}

}  // namespace mpiwhy::heap
