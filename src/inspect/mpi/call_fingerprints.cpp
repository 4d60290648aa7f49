#include "inspect/mpi/call_fingerprints.h"

#include <algorithm>
#include <set>

#include "base/containers.h"
#include "inspect/threads/fingerprint.h"
#include "known/runtimes.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMaxGlobalBytes = 1U << 19U;  // at each end of a module's data
constexpr std::uint64_t kMaxBytesSearched = 1U << 15U;
constexpr std::size_t kMaxBlocks = 128;
constexpr std::uint64_t kStartOfBlock = 256;

// The C library and the loader also work for MPI while it waits.
std::vector<Range> globals_of_callers(const Process& process, const CallSite& site) {
  std::vector<const LoadedModule*> modules;
  for (const UnwoundFrame& frame : site.call.frames.subspan(site.caller)) {
    const LoadedModule* module = process.module_at(frame.site());
    if (module != nullptr && !module->is_loader() && !module->is_ours() &&
        !is_c_library(module->soname()))
      add_once(modules, module);
  }
  std::vector<Range> ranges;
  for (const LoadedModule* module : modules) {
    for (const Elf64_Phdr& load :
         module->head ? module->head->loads() : std::vector<Elf64_Phdr>()) {
      if ((load.p_flags & PF_W) == 0) continue;
      const Range all{module->place(load.p_vaddr), module->place(load.p_vaddr + load.p_memsz)};
      const Address middle = all.start + std::min(all.size(), kMaxGlobalBytes);
      ranges.push_back({all.start, middle});
      ranges.push_back({all.end - std::min(all.end - middle, kMaxGlobalBytes), all.end});
    }
  }
  return ranges;
}

// A loop's state on the heap is reached from a register, a local variable or a global.
std::uint64_t hash_heap(Memory& memory, const CallSite& site, const Operation& call,
                        std::vector<Range> roots) {
  const auto callers = site.call.frames.subspan(site.caller);
  if (callers.empty()) return 0;
  const Mapping* stack = memory.mapping_at(callers.front().sp());
  std::set<Address> blocks;
  const auto add = [&](Address /*where*/, std::uint64_t value) {
    const Mapping* mapping = memory.mapping_at(Address(value));
    if (mapping != nullptr && mapping != stack && mapping->writable && mapping->path.empty())
      blocks.emplace(value);
    return blocks.size() < kMaxBlocks;
  };
  for (const Address buffer : call.buffers) add({}, buffer.value());
  for (const auto& value : callers.front().registers) add({}, value.value_or(0));
  roots.insert(roots.begin(), {callers.front().sp(), callers.back().sp()});
  for (const Range root : roots)
    memory.scan({root.start, root.start + std::min(root.size(), kMaxBytesSearched)}, add);
  Fingerprint print;
  for (const Address block : blocks) print.add_memory(memory, {block, block + kStartOfBlock});
  return print.value();
}

// A wait goes round a loop. A thread that loads a library or uses a file does not, so there each
// new place is a step forward. MPI_Init also sleeps in many places that it passes only once.
std::uint64_t hash_work(Process& process, const CallSite& site, const Thread& thread) {
  const auto frames = site.inner_frames();
  const bool is_in_loader = any_of(frames, [&](const auto& each) {
    const LoadedModule* module = process.module_at(each.site());
    return module != nullptr && module->is_loader();
  });
  const bool is_on_file = thread.waits_for_file();
  if (!is_on_file && !(thread.sleeps() && (is_in_loader || thread.mpi->kind == CallKind::kInit)))
    return 0;
  Fingerprint print;
  print.add_places(frames);
  if (is_on_file) print.add(std::hash<std::string>()(*thread.wait->file));
  if (is_on_file || is_in_loader) print.add_stack(process.memory(), frames);
  return print.value();
}

}  // namespace

CallFingerprints take_call_fingerprints(Process& process, const CallSite& site, const Requests& own,
                                        const Thread& thread, bool with_variables) {
  Memory& memory = process.memory();
  Fingerprint requests;
  for (const MpiRequest* request : own) {
    requests.add(request->address.value());
    requests.add(request->sequence);
  }
  Fingerprint stack;
  stack.add_stack(memory, site.outer_frames());
  CallFingerprints hashes{requests.value(), stack.value()};
  hashes.work = hash_work(process, site, thread);
  if (!with_variables) return hashes;
  const std::vector<Range> ranges = globals_of_callers(process, site);
  Fingerprint globals;
  for (const Range range : ranges) globals.add_memory(memory, range);
  hashes.globals = globals.value();
  hashes.heap = hash_heap(memory, site, *thread.mpi, ranges);
  return hashes;
}

bool awaits_numbered_receive(const Operation& call, const Requests& own) {
  const auto is_numbered = [](const MpiRequest* each) {
    return each->kind == MpiRequest::Kind::kReceive && each->communicator;
  };
  // In a collective, the requests may belong to an earlier, non-blocking collective.
  if (call.polls || own.empty() || (call.is_collective() && call.internal_peers.empty()))
    return false;
  return call.kind == CallKind::kWaitAny ? !call.waits_for_more && all_of(own, is_numbered)
                                         : any_of(own, is_numbered);
}

}  // namespace mpiwhy
