// Starts following the heap, and stops the process at a misuse.
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <charconv>
#include <cstdlib>

#include "known/launchers.h"
#include "preload/common/guards.h"
#include "preload/common/loaded_modules.h"
#include "preload/heap/block_map.h"
#include "preload/heap/blocks.h"
#include "preload/heap/buffer_checks.h"
#include "preload/heap/guard_pages.h"
#include "preload/heap/hooks.h"
#include "preload/heap/quarantine.h"
#include "preload/heap/stacks.h"
#include "preload/hold/protocol.h"
#include "preload/hold/string_lists.h"

extern "C" {
[[gnu::visibility("default")]] constinit mpiwhy::heap::HeapRecords mpiwhy_heap_records;
}

namespace mpiwhy::heap {
namespace {

constexpr Word kTableBytes = 28U << 20U;  // Untouched pages cost only address space.
constexpr std::string_view kOtherHelpers = "sh bash dash ssh env timeout valgrind";

constinit Word next_table = 0;
constinit long first_process = 0;
constinit std::atomic<bool> has_told_of_growth = false;
using HoldFunction = void (*)(preload::Event::Kind);
constinit HoldFunction hold_for_monitor = nullptr;
using StartFunction = void (*)(preload::Strings);
constinit StartFunction start_watching = nullptr;
constinit preload::Strings program_arguments = nullptr;

// A launcher's or a shell's own mistakes are not the job's.
bool is_part_of_launch(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return is_launcher(path) || lists_word(kOtherHelpers, without_suffix(path));
}

void read_settings(preload::Strings environment) {
  const char* value = preload::value_in(environment, "MPIWHY_HEAP");
  if (value == nullptr) value = preload::value_in(environment, preload::kVariable);
  const std::string_view text = value != nullptr ? value : "";
  records.mode =
      static_cast<Word>(text.find(kGuardWord) != text.npos ? Mode::kGuard : Mode::kRedZones);
  if (const std::size_t at = text.find(kWatchWord); at != text.npos)
    std::from_chars(text.data() + at + kWatchWord.size(), text.end(), records.watched_size);
}

// libc's own constructor has not run yet, so `environ` is not set.
[[gnu::constructor]] void start_heap(int /*count*/, char** arguments, char** environment) {
  if (!recorder::has_glibc()) return;  // musl gives a constructor no arguments.
  const recorder::KeepErrno keep;
  recorder::note_modules_at_start();
  if (arguments[0] != nullptr && is_part_of_launch(arguments[0])) return;
  // A sanitizer has red zones of its own, and would take ours for part of a block.
  if (recorder::find_first("__sanitizer_get_allocated_size") != nullptr) return;
  next_table = map_table(kTableBytes);
  if (next_table == 0) return;
  records.tables = {next_table, next_table + kTableBytes};
  first_process = syscall(SYS_getpid);
  hold_for_monitor =
      reinterpret_cast<decltype(hold_for_monitor)>(recorder::find_first(preload::kHoldFunction));
  start_watching = reinterpret_cast<StartFunction>(recorder::find_first(preload::kStartFunction));
  program_arguments = arguments;
  read_settings(environment);
  records.regions = take_table(kRegions * sizeof(Word));
  start_stacks();
  start_quarantines();
  start_guard_pages();
  start_buffer_checks();
  hook_allocators();
  hook_mpi(recorder::find_first("PMPI_Init"));
  redirect_bound_slots();
}

[[gnu::destructor]] void end_heap() {
  if (first_process != 0) check_all_blocks();
}

void let_monitor(preload::Event::Kind kind) {
  if (hold_for_monitor != nullptr) hold_for_monitor(kind);
}

}  // namespace

Word map_table(Word bytes) {
  const recorder::KeepErrno keep;
  const long start = syscall(SYS_mmap, nullptr, bytes, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == -1) return 0;
  syscall(SYS_madvise, start, bytes, MADV_NOHUGEPAGE);
  return start;
}

void unmap_table(Word start, Word bytes) { syscall(SYS_munmap, start, bytes); }

Word take_table(Word bytes) {
  const Word start = next_table;
  next_table += (bytes + host::page_size() - 1) & ~(host::page_size() - 1);
  if (next_table > records.tables[1]) __builtin_trap();
  return start;
}

void stop(Misuse misuse) {
  static constinit std::atomic<std::int32_t> stopping_thread = 0;
  misuse.tid = static_cast<std::int32_t>(syscall(SYS_gettid));
  std::int32_t first = 0;
  if (stopping_thread.compare_exchange_strong(first, misuse.tid)) {
    records.misuse = misuse;
    // Another library's constructor may come before that of the one which holds a process.
    if (start_watching != nullptr) start_watching(program_arguments);
    constexpr std::string_view kText =
        "mpiwhy --heap: this process is stopped, since it has misused its memory\n";
    syscall(SYS_write, STDERR_FILENO, kText.data(), kText.size());
  } else if (first != misuse.tid) {
    constexpr unsigned kLongerThanAHold = 90;
    sleep(kLongerThanAHold);
  }
  std::abort();
}

void let_monitor_read_growth() {
  has_told_of_growth = true;
  let_monitor(preload::Event::kHeapGrew);
}

void let_monitor_check_at_end() { let_monitor(preload::Event::kHeapAtEnd); }

bool has_grown() { return has_told_of_growth; }

bool is_forked_child() { return syscall(SYS_getpid) != first_process; }

}  // namespace mpiwhy::heap
