#include "preload/recorder/cuda_recording.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unwind.h>

#include <atomic>
#include <cstdlib>

#include "preload/common/guards.h"
#include "preload/common/loaded_modules.h"
#include "preload/recorder/block_properties.h"
#include "preload/recorder/devices.h"
#include "preload/recorder/thread_table.h"

// Readers find it by its magic, on a page of this library's data.
[[gnu::visibility("default")]] constinit mpiwhy::records::CudaRecords mpiwhy_cuda_records{};

namespace mpiwhy::recorder {

constinit thread_local ThreadLocals this_thread{};

namespace {

using records::Call;
using records::Effect;

constexpr records::CudaRecords& kept = mpiwhy_cuda_records;
constinit thread_local records::Thread unlisted_entry{};

template <typename T>
T* at(std::uint64_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

void in_child() {
  Lock::release();
  records::after_fork(kept);
  this_thread.entry = nullptr;
}

template <std::size_t Size>
std::string_view end_of(std::string_view path, const records::Text<Size>& /*field*/) {
  path.remove_prefix(path.size() > Size ? path.size() - Size : 0);
  return path;
}

std::uint8_t module_index(const Place& place) {
  if (!place.found) return records::kNoModule;
  records::Module module{place.bias};
  records::set_text(module.path, end_of(place.path, module.path));
  const Lock lock;
  for (std::uint32_t index = 0; index < kept.module_count; ++index) {
    if (kept.modules[index].bias == module.bias && kept.modules[index].path == module.path)
      return index;
  }
  if (kept.module_count == kept.modules.size()) return records::kNoModule;
  kept.modules[kept.module_count] = module;
  return kept.module_count++;
}

// The unwinder is linked in: backtrace() would load libgcc_s, and allocate.
void capture_stack(Call& call) {
  _Unwind_Backtrace(
      [](_Unwind_Context* frame, void* data) {
        Call& call = *static_cast<Call*>(data);
        const std::uint64_t pc = _Unwind_GetIP(frame);
        if (pc == 0 || call.frame_count == call.frames.size()) return _URC_END_OF_STACK;
        if (is_own(at<void>(pc - 1))) return _URC_NO_REASON;
        call.modules[call.frame_count] = module_index(place_of(at<void>(pc - 1)));
        call.frames[call.frame_count++] = pc;
        return _URC_NO_REASON;
      },
      &call);
}

// Children write here, so that the rank's own records show what they did.
void share_with_children() {
  void* page =
      mmap(nullptr, sizeof(Call), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return;       // NOLINT(performance-no-int-to-ptr)
  static_cast<Call*>(page)->order = 0;  // A page that was never touched is left out of a core.
  kept.call_after_fork = reinterpret_cast<std::uint64_t>(page);
}

void note_first_init(const void* driver) {
  {
    const Lock lock;
    if (kept.has_devices) return;
    kept.has_devices = true;
  }
  share_with_children();
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    kept.has_visible_devices = true;
    records::set_text(kept.visible_devices, visible);
  }
  ask_for_devices(driver, kept);
}

Call* unwritten_call_after_fork(const records::Function& function) {
  Call* shared = at<Call>(kept.call_after_fork);
  const bool is_first =
      records::is_misuse_after_fork(kept, function) && shared != nullptr && shared->order == 0;
  return is_first ? shared : nullptr;
}

// This is written before the call, which may never return.
void note_call_after_fork(const records::Function& function, Call& shared) {
  records::Event event{function};
  event.call.pid = getpid();
  event.call.tid = own_tid();
  capture_stack(event.call);
  event.call.modules.fill(records::kNoModule);  // The parent's list differs.
  const Lock lock;
  const Call call = records::stamped(kept, event);
  if (__sync_bool_compare_and_swap(&shared.order, 0, call.order)) shared = call;
}

}  // namespace

void start_recording() {
  // Other libraries' constructors may make calls before ours has run.
  if (std::atomic_ref(kept.magic).load(std::memory_order_acquire) != 0) return;
  const KeepErrno keep;
  {
    const Lock lock;
    if (kept.magic != 0) return;
    kept.version = records::kCudaVersion;
    kept.size = sizeof kept;
    std::atomic_ref(kept.magic).store(records::kCudaMagic, std::memory_order_release);
  }
  pthread_atfork(nullptr, nullptr, in_child);
}

records::Thread& claim_entry() {
  const KeepErrno keep;
  const Lock lock;
  this_thread.entry = entry_for_this_thread(kept.threads, kept.thread_count);
  if (this_thread.entry != nullptr) return *this_thread.entry;
  ++kept.lost_threads;
  return *(this_thread.entry = &(unlisted_entry = {own_tid()}));
}

void before_call(const records::Function& function, const records::Arguments& arguments) {
  start_recording();
  const KeepErrno keep;
  if (Call* shared = unwritten_call_after_fork(function)) note_call_after_fork(function, *shared);
  if (!function.is_mpi() && !function.frees()) return;
  const Lock lock;
  records::enter(kept, function, arguments);
}

void after_call(const records::Function& function, const records::Arguments& arguments, int result,
                const void* real) {
  if (result == 0 && (function.only_uses() || function.frees())) return;
  const KeepErrno keep;
  if (result == records::kStubLibrary && !function.is_mpi() && kept.stub[0] == '\0')
    records::set_text(kept.stub, end_of(place_of(real).path, kept.stub));
  if (function.effect == Effect::kLookUp) return;
  if (result == 0 && function.effect == Effect::kInit) note_first_init(real);

  records::Thread& thread = own_entry();
  records::Event event{function, arguments};
  for (int index = 0; result == 0 && index < function.outputs(); ++index)
    event.outputs[index] = arguments[index] != 0 ? *at<std::uint64_t>(arguments[index]) : 0;
  if (result == 0) event.block = ask_about_block(real, event);
  event.call.tid = thread.tid;
  event.call.result = result;
  {
    const Lock lock;
    if (!records::keeps_stack(kept, function, arguments, result))
      return records::leave(kept, thread, event);
  }
  event.call.pid = getpid();
  capture_stack(event.call);
  const Lock lock;
  records::leave(kept, thread, event);
}

}  // namespace mpiwhy::recorder
