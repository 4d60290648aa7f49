// Hooks the malloc family of each allocator that is loaded at the start.
#include <sys/auxv.h>

#include <cerrno>

#include "known/launchers.h"  // for WordList
#include "preload/common/loaded_modules.h"
#include "preload/heap/allocators.h"
#include "preload/heap/blocks.h"
#include "preload/heap/hooks.h"

namespace mpiwhy::heap {
namespace {

// What a function does, and with that the order of its arguments.
enum class Action : std::uint8_t {
  kMalloc,
  kCalloc,
  kMemalign,
  kPosixMemalign,
  kValloc,
  kAlignedNew,
  kRealloc,
  kReallocArray,
  kFree,
  kMeasure,
  kDlclose,
};

struct Family {
  Action action;
  WordList names;
};

// Every function that takes a block must be here, since its pointer is not the allocator's own.
constexpr auto kFamilies = std::to_array<Family>({
    {Action::kMalloc,
     "malloc __libc_malloc tc_malloc mi_malloc _Znwm _Znam _ZnwmRKSt9nothrow_t "
     "_ZnamRKSt9nothrow_t"},
    {Action::kCalloc, "calloc __libc_calloc tc_calloc mi_calloc"},
    {Action::kMemalign, "memalign aligned_alloc __libc_memalign"},
    {Action::kPosixMemalign, "posix_memalign"},
    {Action::kValloc, "valloc __libc_valloc"},
    {Action::kAlignedNew,
     "_ZnwmSt11align_val_t _ZnamSt11align_val_t _ZnwmSt11align_val_tRKSt9nothrow_t "
     "_ZnamSt11align_val_tRKSt9nothrow_t"},
    {Action::kRealloc, "realloc __libc_realloc reallocf tc_realloc mi_realloc rallocx"},
    {Action::kReallocArray, "reallocarray"},
    {Action::kFree,
     "free cfree __libc_free free_sized free_aligned_sized _ZdlPv _ZdlPvm _ZdaPv _ZdaPvm "
     "_ZdlPvRKSt9nothrow_t _ZdaPvRKSt9nothrow_t _ZdlPvSt11align_val_t _ZdaPvSt11align_val_t "
     "_ZdlPvmSt11align_val_t _ZdaPvmSt11align_val_t _ZdlPvSt11align_val_tRKSt9nothrow_t "
     "_ZdaPvSt11align_val_tRKSt9nothrow_t dallocx sdallocx tc_free tc_free_sized tc_delete "
     "tc_deletearray mi_free mi_free_size"},
    {Action::kMeasure,
     "malloc_usable_size malloc_size sallocx xallocx tc_malloc_size mi_usable_size "
     "MallocExtension_GetAllocatedSize"},
});

struct HookedFunction {
  RawFunction destination;
  Action action;
  std::uint8_t heap;
};

constexpr std::size_t kAllocatorStubs = 96;
constinit std::array<HookedFunction, kAllocatorStubs> hooked_functions{};
constinit thread_local bool was_passed_on = false;

// A profiler's malloc has no heap: it passes the call on to another, which is followed instead.
[[gnu::noinline]] Allocator::Kind test_allocator(Allocator& allocator) {
  constexpr Word kTestSize = 72;
  call_allocator(allocator.free, call_allocator(allocator.malloc, kTestSize));  // It starts up.
  was_passed_on = false;
  const Word block = call_allocator(allocator.malloc, kTestSize);
  allocator.kind = was_passed_on ? Allocator::Kind::kWrapper : Allocator::Kind::kOwnHeap;
  call_allocator(allocator.free, block);
  return allocator.kind;
}

bool follows_new_blocks(Allocator& allocator) {
  if (is_in_allocator) {
    was_passed_on = true;
    return false;
  }
  Allocator::Kind kind = allocator.kind.load(std::memory_order_relaxed);
  if (kind == Allocator::Kind::kUntested) kind = test_allocator(allocator);
  return kind == Allocator::Kind::kOwnHeap;
}

// Unless it is done, the call goes on to the real function, which also reports any failure.
struct Answer {
  Word result = 0;
  bool is_done = false;
};

Answer new_block(const HookedFunction& function, Request request, const HookFrame* hook) {
  if (!follows_new_blocks(allocators[function.heap])) return {};
  if (function.action == Action::kMemalign) request.memalign = function.destination;
  const Word start = allocate_block(function.heap, request, site_of(hook));
  return {start, start != 0};
}

Answer resize(const HookedFunction& function, Word pointer, Word size, const HookFrame* hook) {
  if (pointer == 0) return new_block(function, {size}, hook);
  const Block block = block_to_release(function.heap, pointer, hook);
  return block ? Answer{resize_block(block, size, site_of(hook)), true} : Answer();
}

Word saturated_product(Word count, Word size) {
  Word product = 0;
  return __builtin_mul_overflow(count, size, &product) ? UINT64_MAX : product;
}

[[gnu::noinline]] Answer answer_call(Word first, Word second, Word third,
                                     const HookedFunction& function, const HookFrame* hook) {
  switch (function.action) {
    case Action::kMalloc: return new_block(function, {first}, hook);
    case Action::kCalloc:
      return new_block(function, {.size = saturated_product(first, second), .is_zeroed = true},
                       hook);
    case Action::kMemalign: return new_block(function, {second, first}, hook);
    case Action::kValloc: return new_block(function, {first, host::page_size()}, hook);
    case Action::kAlignedNew: return new_block(function, {first, second}, hook);
    case Action::kPosixMemalign: {
      const Answer made =
          second >= sizeof(Word) ? new_block(function, {third, second}, hook) : Answer();
      if (made.is_done) *pointer_to<Word>(first) = made.result;
      return {0, made.is_done};
    }
    case Action::kRealloc: return resize(function, first, second, hook);
    case Action::kReallocArray:
      return resize(function, first, saturated_product(second, third), hook);
    case Action::kFree: {
      const Block block = first != 0 ? block_to_release(function.heap, first, hook) : Block();
      if (block) release_block(block, site_of(hook));
      return {0, static_cast<bool>(block)};
    }
    case Action::kMeasure: {
      const Block block = block_map().starting_at(first);
      return {block.size(), block && block.entry.heap == function.heap};
    }
    case Action::kDlclose: break;
  }
  const Word result = function.destination(first, 0, 0);
  forget_unwind_rules();
  return {result, true};
}

// A call that is passed on is a tail call, so a crash in it has the stack that it would have had.
template <std::size_t Index>
Word allocator_stub(Word first, Word second, Word third, Word fourth) {
  const Answer answer =
      answer_call(first, second, third, hooked_functions[Index], MPIWHY_HOOK_FRAME);
  if (answer.is_done) return answer.result;
  return pointer_to<Word(Word, Word, Word, Word)>(address_of(hooked_functions[Index].destination))(
      first, second, third, fourth);
}

void hook_function(const void* module, std::string_view name, Action action, std::uint8_t heap,
                   StubList& stubs) {
  const NewHook hook = add_hook(module, name, stubs);
  if (hook.destination != 0)
    hooked_functions[hook.index] = {pointer_to<Word(Word, Word, Word)>(hook.destination), action,
                                    heap};
}

// The program, or a library that holds more than an allocator, may call its own free directly.
bool can_be_followed(const void* module) {
  const recorder::Place place = recorder::place_of(module);
  std::string_view name = place.path;
  name.remove_prefix(name.rfind('/') + 1);
  return place.position != 0 && recorder::find_beside(module, "free") != nullptr &&
         (name.find("malloc") != name.npos || recorder::has_slot_for(module, "free") ||
          !any_word("strdup __strdup asprintf getline realpath __asprintf_chk",
                    [&](auto name) { return recorder::has_slot_for(module, name); }));
}

void hook_allocator(const void* module, std::uint8_t heap, StubList& stubs) {
  const auto own = [&](std::string_view name) {
    return pointer_to<Word(Word, Word, Word)>(unhooked(module, name));
  };
  Allocator& allocator = allocators[heap];
  allocator.malloc = own("malloc");
  allocator.free = own("free");
  allocator.calloc = own("calloc");
  allocator.realloc = own("realloc");
  allocator.posix_memalign = own("posix_memalign");
  records.allocators[heap] = address_of(module);
  const bool is_libc = recorder::find_beside(module, "gnu_get_libc_version") != nullptr;
  for (const Family& family : kFamilies) {
    // libc's calls whichever realloc comes first.
    if (is_libc && family.action == Action::kReallocArray) continue;
    any_word(family.names, [&](std::string_view name) {
      hook_function(module, name, family.action, heap, stubs);
      return false;
    });
  }
}

}  // namespace

void hook_allocators() {
  const auto addresses = []<std::size_t... Index>(std::index_sequence<Index...>) {
    return std::array{address_of(allocator_stub<Index>)...};
  }
  (std::make_index_sequence<kAllocatorStubs>());
  StubList stubs{addresses};
  std::array<void*, 8> definitions{};
  std::uint8_t heap = 0;
  for (void* module : recorder::find_all("malloc", definitions)) {
    // Before glibc 2.32 the loader has a malloc of its own, for its start.
    if (recorder::place_of(module).bias == getauxval(AT_BASE) && getauxval(AT_BASE) != 0) continue;
    if (heap < allocators.size() && can_be_followed(module)) {
      hook_allocator(module, heap++, stubs);
    } else {
      records.unfollowed_allocator = address_of(module);
    }
  }
  hook_function(recorder::find_first("dlclose"), "dlclose", Action::kDlclose, 0, stubs);
}

}  // namespace mpiwhy::heap
