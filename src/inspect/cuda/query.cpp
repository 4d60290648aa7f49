#include "inspect/cuda/query.h"

#include "base/containers.h"
#include "inspect/cuda/recorded.h"
#include "preload/recorder/ledger.h"

namespace mpiwhy {
namespace {

constexpr int kNotInitialized = 3;
constexpr int kMaxDevices = 64;
constexpr std::size_t kMaxThreads = 64;

class Query {
 public:
  Query(Target& target, const LoadedModule& driver, const std::optional<CudaRecords>& records,
        const Snapshot& snapshot, CudaState& state)
      : target_(target), driver_(driver), records_(records), snapshot_(snapshot), state_(state) {}

  // Throws when a call does not return: no further call is made then.
  void run() {
    const std::vector<const ThreadState*> threads = threads_to_ask();
    if (threads.empty()) throw Error("no thread of the program is stopped");
    const ThreadState& first = *threads.front();
    const auto count = call(first, "cuDeviceGetCount", {scratch_of(first)});
    if (count.result == kNotInitialized) {
      state_.all_shown_by = state_.all_shown_by.value_or(CudaSource::kQueried);
      return;
    }
    if (count.result != 0) throw Error("cuDeviceGetCount returned {}", count.result);
    state_.is_initialized = true;
    read_devices(first, std::clamp(static_cast<int>(count.scratch[0]), 0, kMaxDevices));

    std::vector<std::pair<int, CudaContext*>> bindings;
    bindings.reserve(threads.size());
    // The bindings point into this vector, and each thread adds at most one.
    state_.contexts.reserve(state_.contexts.size() + threads.size());
    for (const ThreadState* thread : threads)
      bindings.emplace_back(thread->tid, current_of(*thread));
    take_bindings(bindings);
  }

 private:
  // Threads outside CUDA come first: the other threads may hold the driver's lock.
  std::vector<const ThreadState*> threads_to_ask() const {
    std::vector<const ThreadState*> threads;
    for (const bool inside : {false, true}) {
      for (const Thread& thread : snapshot_.threads) {
        const auto* state = find_first(target_.state().threads,
                                       [&](const auto& each) { return each.tid == thread.tid; });
        if (thread.role == Thread::Role::kProgram &&
            state->registers[host_architecture().stack_pointer] &&
            (thread.gpu_wait() != nullptr) == inside && threads.size() < kMaxThreads)
          threads.push_back(state);
      }
    }
    return threads;
  }

  // A debugger builds its call below the red zone, so nothing else writes there meanwhile.
  static std::uint64_t scratch_of(const ThreadState& thread) {
    return (Address(*thread.registers[host_architecture().stack_pointer]) -
            host_architecture().red_zone)
        .align_up(2 * kWordSize)
        .value();
  }

  TargetCallResult call(const ThreadState& thread, std::string_view name,
                        const std::array<std::uint64_t, 3>& arguments) {
    const auto function = driver_.exported(name);
    if (!function) return {-1};
    const auto answer =
        target_.call({thread.tid, *function, Address(scratch_of(thread)), arguments});
    if (!answer) throw Error("{} failed on thread {}: {}", name, thread.tid, answer.reason());
    return *answer;
  }

  void read_devices(const ThreadState& thread, int count) {
    const std::uint64_t scratch = scratch_of(thread);
    const bool are_named = state_.visible.gpus.has_value();
    const char* uuid_call =
        driver_.exported("cuDeviceGetUuid_v2") ? "cuDeviceGetUuid_v2" : "cuDeviceGetUuid";
    std::vector<Gpu> gpus;
    for (int device = 0; device < count; ++device) {
      const auto ordinal = static_cast<std::uint64_t>(device);
      const auto active =
          call(thread, "cuDevicePrimaryCtxGetState", {ordinal, scratch, scratch + kWordSize});
      if (active.result == 0 && active.scratch[1] != 0) note_primary(device);
      const auto uuid =
          are_named ? TargetCallResult{-1} : call(thread, uuid_call, {scratch, ordinal});
      if (uuid.result == 0)
        gpus.push_back({uuid_text(*load<std::array<std::uint8_t, 16>>(bytes_of(uuid.scratch)))});
    }
    if (count != 0 && std::ssize(gpus) == count) state_.visible.gpus = std::move(gpus);
  }

  CudaContext& add_context(int device) {
    CudaContext& context = state_.contexts.emplace_back();
    context.device = device;
    return context;
  }

  void note_primary(int device) {
    CudaContext* context = find_first(state_.contexts, [&](const CudaContext& each) {
      return each.device == device && each.primary == true;
    });
    if (context == nullptr) context = &add_context(device);
    context->primary = true;
    add_once(context->sources, CudaSource::kQueried);
  }

  // Null unless the handle is recorded as a green context's.
  CudaContext* primary_behind(Address handle) {
    const auto* kept = records_ ? records::find_context(*records_->kept, handle.value()) : nullptr;
    return find_first(state_.contexts, [&](const CudaContext& each) {
      return kept != nullptr && each.primary == true && each.device == kept->device;
    });
  }

  // Null if the thread has none, or one that has been destroyed.
  CudaContext* current_of(const ThreadState& thread) {
    const auto current = call(thread, "cuCtxGetCurrent", {scratch_of(thread)});
    if (current.result != 0) throw Error("cuCtxGetCurrent returned {}", current.result);
    const Address handle(current.scratch[0]);
    if (handle.is_null()) return nullptr;
    const auto has_handle = [&](const CudaContext& each) { return each.handle == handle; };
    CudaContext* context = find_first(state_.contexts, has_handle);
    if (context == nullptr) context = primary_behind(handle);
    if (context == nullptr && find_first(state_.ended, has_handle) != nullptr) return nullptr;
    if (context == nullptr) {
      const auto answer = call(thread, "cuCtxGetDevice", {scratch_of(thread)});
      if (answer.result != 0) return nullptr;
      const auto device = static_cast<int>(answer.scratch[0]);
      const auto is_primary = [&](const CudaContext& each) {
        return each.device == device && each.primary != false;
      };
      // No call that only reads gives a primary context's handle. The first context found on a
      // device is taken for the primary context; a second shows that we cannot tell which is which.
      CudaContext* primary = find_first(state_.contexts, is_primary);
      context = primary != nullptr && !primary->handle ? primary : &add_context(device);
      context->handle = handle;
      if (primary == nullptr || primary->creator) context->primary = false;
      if (primary != nullptr && primary != context && !primary->creator) primary->primary.reset();
    }
    add_once(context->sources, CudaSource::kQueried);
    return context;
  }

  // The driver's answer overrides the records, which miss what a runtime binds in private.
  void take_bindings(const std::vector<std::pair<int, CudaContext*>>& bindings) {
    for (const auto& binding : bindings) {
      const int tid = binding.first;
      for (CudaContext& context : state_.contexts) {
        if (!context.current_on) context.current_on.emplace();
        std::erase(*context.current_on, tid);
        if (&context == binding.second) context.current_on->push_back(tid);
      }
      const auto is_this = [&](const UnboundThread& each) { return each.tid == tid; };
      UnboundThread* known = find_first(state_.unbound, is_this);
      if (binding.second != nullptr) {
        std::erase_if(state_.unbound, is_this);
      } else {
        (known != nullptr ? *known : state_.unbound.emplace_back(UnboundThread{tid})).source =
            CudaSource::kQueried;
      }
    }
  }

  Target& target_;
  const LoadedModule& driver_;
  const std::optional<CudaRecords>& records_;
  const Snapshot& snapshot_;
  CudaState& state_;
};

}  // namespace

void add_queried(Target& target, const LoadedModule& driver,
                 const std::optional<CudaRecords>& records, Snapshot& snapshot, CudaState& state) {
  try {
    Query(target, driver, records, snapshot, state).run();
  } catch (const Error& error) {
    snapshot.unread.push_back(
        {"the CUDA driver", fmt::format("could not be queried: {}", error.what())});
  }
}

}  // namespace mpiwhy
