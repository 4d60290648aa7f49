#include "inspect/cuda/recorded.h"

#include <algorithm>
#include <filesystem>

#include "base/containers.h"
#include "base/text.h"
#include "inspect/cuda/gpu_calls.h"
#include "inspect/cuda/node_survey.h"
#include "inspect/loader/thread_storage.h"
#include "inspect/recorder.h"
#include "preload/recorder/ledger.h"

namespace mpiwhy {
namespace {

using State = records::Context::State;
using Kept = records::CudaRecords;

std::string text_of(Bytes field) { return std::string(load_string(field)); }

// The target may have written anything into a bool.
void make_valid(bool& value) { value = *load<std::uint8_t>(bytes_of(value)) != 0; }

void make_valid(Kept& kept) {
  for (bool* flag : {&kept.is_fork_of_initialized, &kept.has_devices, &kept.has_visible_devices})
    make_valid(*flag);
  for (records::Context& context : kept.contexts) {
    make_valid(context.primary);
    make_valid(context.was_used);
  }
  const auto limit = [](std::uint32_t& count, const auto& items) {
    count = std::min<std::uint32_t>(count, items.size());
  };
  limit(kept.device_count, kept.devices);
  limit(kept.module_count, kept.modules);
  limit(kept.thread_count, kept.threads);
  limit(kept.allocation_count, kept.allocations);
  limit(kept.green_count, kept.greens);
}

// Only as much of each table is read as is in use: a debugger's reads are slow.
Known<CudaRecords> read_records(Memory& memory, Address start) {
  CudaRecords result{std::make_unique<Kept>()};
  Kept& kept = *result.kept;
  const auto read = [&](const void* first, std::size_t size) {
    const std::size_t offset = static_cast<const char*>(first) - reinterpret_cast<char*>(&kept);
    return memory.read_some(start + offset, buffer_of(kept).subspan(offset, size)) == size;
  };
  const auto read_table = [&](auto& table, std::uint32_t count) {
    return read(table.data(), std::min<std::size_t>(count, table.size()) * sizeof table[0]);
  };
  bool is_whole = read(&kept, offsetof(Kept, modules)) &&
                  read_table(kept.modules, kept.module_count) &&
                  read_table(kept.threads, kept.thread_count) &&
                  read_table(kept.allocations, kept.allocation_count) &&
                  read_table(kept.greens, kept.green_count);
  for (records::Context& context : kept.contexts) {
    is_whole = is_whole && read(&context, sizeof context);
    if (context.state == State::kUnused) break;
  }
  if (!is_whole) return Unknown{"are not all in this core"};
  make_valid(kept);
  const auto shared = memory.read<records::Call>(Address(kept.call_after_fork));
  if (shared && shared->order != 0) result.call_after_fork = *shared;
  return result;
}

class Reader {
 public:
  Reader(const CudaRecords& records, Process& process, const Symbolizer& symbolizer,
         Snapshot& snapshot, CudaState& state)
      : records_(records),
        kept_(*records.kept),
        process_(process),
        symbolizer_(symbolizer),
        snapshot_(snapshot),
        state_(state),
        tids_(records.is_watched ? std::map<int, int>() : tids_by_own_number(process)) {}

  void read() {
    state_.init = records_.is_late ? std::nullopt : call(kept_.initialized);
    state_.phase = phase_of(kept_.phase);
    state_.failed_init = call(kept_.failed_init);
    state_.is_initialized = state_.is_initialized || kept_.initialized.order != 0;
    if (records_.call_after_fork) state_.call_after_fork = call(*records_.call_after_fork);
    read_driver();
    read_devices();
    read_bindings();
    for (const records::Context& context : kept_.contexts) {
      if (context.state == State::kUnused) break;
      if (context.state == State::kLive) state_.contexts.push_back(context_of(context));
      if (context.state == State::kEnded) state_.ended.push_back(context_of(context));
    }
    std::stable_sort(state_.ended.begin(), state_.ended.end(), [](const auto& a, const auto& b) {
      return a.ender.value_or(CudaCall()).order < b.ender.value_or(CudaCall()).order;
    });
    if (!records_.is_late && kept_.lost_contexts == 0 && !has_unknown_handle_)
      state_.all_shown_by = CudaSource::kRecorded;
    if (knows_all_bindings()) read_unbound_threads();
    note_lost(kept_.lost_contexts, "context");
    note_lost(kept_.lost_threads, "thread");
    note_lost(kept_.lost_allocations, "allocation");
  }

 private:
  std::span<const records::Thread> threads() const {
    return std::span(kept_.threads).first(kept_.thread_count);
  }

  int our_tid(int own) const { return tids_.contains(own) ? tids_.at(own) : own; }

  bool exists(int tid) const {
    return find_first(snapshot_.threads, [&](const Thread& each) { return each.tid == tid; }) !=
           nullptr;
  }

  bool knows_all_bindings() const { return !records_.is_late && kept_.lost_threads == 0; }

  bool has_ended(std::uint64_t handle) const {
    const auto has_it = [&](const auto& each) { return each.handle == handle; };
    return any_of(kept_.contexts, has_it) ||
           any_of(std::span(kept_.greens).first(kept_.green_count), has_it);
  }

  void read_bindings() {
    for (const records::Thread& thread : threads()) {
      const std::uint64_t handle = records::current_context(thread);
      if (handle == 0 || !exists(our_tid(thread.tid))) continue;
      if (const records::Context* context = records::find_context(kept_, handle)) {
        bound_[context].push_back(our_tid(thread.tid));
      } else if (!has_ended(handle)) {
        has_unknown_handle_ = true;
      }
    }
  }

  // Nothing if a block may be this context's, but is not known to be.
  std::optional<std::uint64_t> bytes_of_blocks(const records::Context& context) const {
    std::uint64_t bytes = 0;
    for (const auto& block : std::span(kept_.allocations).first(kept_.allocation_count)) {
      const records::Location location = block.location;
      if (block.context < kept_.contexts.size()) {
        if (&kept_.contexts[block.context] == &context) bytes += block.size;
      } else if (context.primary && !location.outlives_context()) {
        return std::nullopt;
      } else if (context.primary && location.kind == records::Location::Kind::kDevice &&
                 location.device == context.device) {
        bytes += block.size;
      }
    }
    return bytes;
  }

  void note_lost(std::uint32_t count, std::string_view noun) {
    if (count == 0) return;
    snapshot_.unread.push_back(
        {snapshot_.source,
         fmt::format("has {} that the recorder had no room for", counted(count, noun))});
  }

  std::vector<Frame> frames_at(Address pc, std::uint8_t index, std::size_t depth) const {
    const records::Module* then = index < kept_.module_count ? &kept_.modules[index] : nullptr;
    const LoadedModule* now = process_.module_at(pc - 1);
    if (then == nullptr || (now != nullptr && now->bias == then->bias && is_same_file(*now, *then)))
      return symbolizer_.frames_at(pc, pc - 1, depth);
    Frame unloaded{pc, std::nullopt, text_of(then->path), pc.value() - then->bias};
    unloaded.depth = depth;
    return {unloaded};
  }

  // The loader's name for a module may be a symbolic link's, and is empty for the program.
  static bool is_same_file(const LoadedModule& now, const records::Module& then) {
    const std::string path = text_of(then.path);
    const std::string_view name = base_name(path);
    const std::string_view stem = name.substr(0, name.find(".so"));
    std::error_code ignored;
    return name == now.soname() || base_name(now.path).starts_with(stem) ||
           std::filesystem::equivalent(path, now.path, ignored);
  }

  std::optional<MpiPhase> phase_of(records::MpiPhase phase) const {
    const bool uses_mpi = snapshot_.mpi || kept_.phase != records::MpiPhase::kBefore;
    if (!uses_mpi || phase > records::MpiPhase::kAfter) return std::nullopt;
    return static_cast<MpiPhase>(phase);
  }

  std::optional<CudaCall> call(const records::Call& kept) const {
    if (kept.order == 0) return std::nullopt;
    CudaCall result{text_of(kept.function), kept.order, our_tid(kept.pid), our_tid(kept.tid),
                    kept.result};
    result.phase = phase_of(kept.phase);
    std::vector<Frame> frames;
    for (std::size_t i = 0; i < std::min<std::size_t>(kept.frame_count, kept.frames.size()); ++i) {
      for (Frame& frame : frames_at(Address(kept.frames[i]), kept.modules[i], i))
        frames.push_back(std::move(frame));
    }
    auto callers = without_cuda_frames(frames);
    while (callers.size() > 1 &&
           base_name(callers.front().module.value_or("")).starts_with("libffi."))
      callers = callers.subspan(1);
    result.frames.assign(callers.begin(), callers.end());
    return result;
  }

  void read_driver() {
    constexpr int kMajor = 1000;
    constexpr int kMinor = 10;
    if (kept_.driver_version > 0) {
      state_.driver_api = fmt::format("{}.{}", kept_.driver_version / kMajor,
                                      kept_.driver_version % kMajor / kMinor);
    }
    // A runtime unloads the stub again.
    const bool said_so = kept_.stub[0] != '\0' || kept_.failed_init.result == records::kStubLibrary;
    state_.stub_was_called = said_so;
    if (!said_so || kept_.initialized.order != 0 || state_.stub_because) return;
    if (!state_.driver && kept_.stub[0] != '\0') state_.driver = text_of(kept_.stub);
    state_.stub_because = "it answered a call with 34, CUDA_ERROR_STUB_LIBRARY";
  }

  void read_devices() {
    if (!kept_.has_devices) return;
    VisibleDevices& visible = state_.visible;
    if (kept_.has_visible_devices) visible.value_at_init = text_of(kept_.visible_devices);
    const auto kept_part = [&](const std::optional<std::string>& value) {
      return value ? std::optional(value->substr(0, kept_.visible_devices.size())) : value;
    };
    visible.changed_after_init =
        visible.is_known && kept_part(visible.value) != visible.value_at_init;
    std::vector<Gpu> gpus;
    for (const records::Device& device : std::span(kept_.devices).first(kept_.device_count)) {
      gpus.push_back({uuid_text(device.uuid), pci_address(text_of(device.pci)),
                      device.minor >= 0 ? std::optional(device.minor) : std::nullopt});
    }
    if (!gpus.empty() && gpus.front().is_named()) visible.gpus = std::move(gpus);
  }

  CudaContext context_of(const records::Context& kept) const {
    CudaContext context;
    context.device = kept.device;
    if (kept.handle != 0) context.handle = Address(kept.handle);
    context.primary = kept.primary;
    context.sources = {CudaSource::kRecorded};
    context.was_used = kept.was_used;
    // A retain that was seen late may have found the context there.
    if (!records_.is_late || !kept.primary) context.creator = call(kept.created);
    context.ender = call(kept.ended);
    if (kept.state != State::kLive) return context;

    if (bound_.contains(&kept)) {
      context.current_on = bound_.at(&kept);
    } else if (knows_all_bindings() && !(kept.primary && has_unknown_handle_)) {
      context.current_on.emplace();
    }
    if (!records_.is_late && kept_.lost_allocations == 0) context.allocated = bytes_of_blocks(kept);
    return context;
  }

  void read_unbound_threads() {
    std::map<int, const records::Thread*> entries;
    for (const records::Thread& entry : threads()) entries[our_tid(entry.tid)] = &entry;
    for (const Thread& thread : snapshot_.threads) {
      const records::Thread* entry = entries[thread.tid];
      if (entry == nullptr || entry->depth == 0) state_.unbound.push_back({thread.tid});
    }
    // That thread may have ended since.
    const auto failed = call(kept_.without_context);
    const records::Thread* entry = failed ? entries[failed->tid] : nullptr;
    if (entry == nullptr || entry->failed != failed->order) return;
    std::erase_if(state_.unbound,
                  [&](const UnboundThread& each) { return each.tid == failed->tid; });
    state_.unbound.push_back({failed->tid, CudaSource::kRecorded, failed});
  }

  const CudaRecords& records_;
  const Kept& kept_;
  Process& process_;
  const Symbolizer& symbolizer_;
  Snapshot& snapshot_;
  CudaState& state_;
  std::map<int, int> tids_;
  std::map<const records::Context*, std::vector<int>> bound_;
  // A thread has a context that no recorded call gave. It may stand for any primary context.
  bool has_unknown_handle_ = false;
};

}  // namespace

std::optional<Known<CudaRecords>> find_cuda_records(Process& process) {
  if (find_recorder(process) == nullptr) return std::nullopt;
  const auto start =
      find_records(process, records::kCudaMagic, records::kCudaVersion, sizeof(Kept));
  if (start) return *start ? read_records(process.memory(), **start) : Unknown{start->reason()};
  return Unknown{"were not found: it has not started yet, or the core lacks them"};
}

void add_recorded(const CudaRecords& records, Process& process, const Symbolizer& symbolizer,
                  Snapshot& snapshot, CudaState& state) {
  Reader(records, process, symbolizer, snapshot, state).read();
}

std::optional<std::string> uuid_text(const std::array<std::uint8_t, 16>& bytes) {
  if (bytes == decltype(records::Device::uuid){}) return std::nullopt;
  std::string text = "GPU";
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    constexpr std::array<std::size_t, 5> kGroups = {0, 4, 6, 8, 10};
    text += fmt::format("{}{:02x}", contains(kGroups, index) ? "-" : "", bytes[index]);
  }
  return text;
}

}  // namespace mpiwhy
