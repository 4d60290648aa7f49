#include "inspect/allocator/ownership.h"

#include <tuple>

#include "base/containers.h"
#include "base/text.h"
#include "inspect/allocator/heap_owner_search.h"
#include "inspect/allocator/ownership_query.h"
#include "inspect/loader/thread_storage.h"
#include "known/glibc.h"

namespace mpiwhy {
namespace {

using Place = Pointer::Place;

Pointer plain(Address address, Place place, std::string where) {
  return {.address = address, .place = place, .where = std::move(where)};
}

Pointer in_heap_of(ModuleIndex owner, Address address, Certainty certainty, std::string how) {
  return {address, Place::kHeap, owner, certainty, "in the heap", std::move(how)};
}

Pointer in_module(Address address, const LoadedModule& module) {
  const Elf64_Phdr* load = module.load_at(address);
  const std::uint32_t flags = load != nullptr ? load->p_flags : 0;
  const std::string_view kind = (flags & PF_W) != 0   ? "static data"
                                : (flags & PF_X) != 0 ? "code"
                                                      : "constants";
  const auto symbol = module.symbol_at(address);
  return {address, Place::kStaticData, module.index, Certainty::kProved,
          fmt::format("in the {} of {}{}", kind, base_name(module.path),
                      symbol ? fmt::format(" ({})", demangle(symbol->name)) : "")};
}

}  // namespace

Pointer Ownership::locate(Address address) {
  if (process_.memory().mapping_at(address) == nullptr) {
    Pointer pointer = plain(address, Place::kUnmapped, address.is_null() ? "null" : "not mapped");
    for (const Ptmalloc& each : heaps().allocators()) {
      if (each.main_heap &&
          address - each.main_heap->start < each.arenas.front().most_system_bytes) {
        pointer.state = Pointer::State::kFreed;
        pointer.state_detail = "the main heap once reached that far, and has shrunk since";
      }
    }
    return pointer;
  }
  const auto tls = find_tls_block(process_, address);
  Pointer pointer = tls && tls->is_static
                        ? plain(address, Place::kStaticTls, "in a thread's static TLS")
                        : classify(address);
  if (tls) pointer.tls = tls->block;
  if (pointer.place == Place::kHeap && pointer.owner)
    note_allocator(process_.modules()[*pointer.owner]);
  return pointer;
}

void Ownership::note_allocator(const LoadedModule& module) {
  auto& identity = snapshot_.modules.edit()[module.index].allocator;
  if (identity) return;
  const KnownAllocator* known = index_.allocator_in(module);
  identity = known != nullptr ? identify_allocator(process_, module, *known) : AllocatorIdentity();
}

Pointer Ownership::classify(Address address) {
  if (auto pointer = outside_heaps(address)) return *pointer;
  Refusals refusals;
  if (!process_.memory().read<char>(address) && process_.memory().mapping_at(address)->readable) {
    // A core leaves out a mapping that was never written, and the allocator's tables are elsewhere.
    if (auto claimed = ask_allocators(address, refusals)) return *claimed;
    Pointer pointer = plain(address, Place::kUnknown, "in memory that cannot be read");
    if (snapshot_.from_core) pointer.how = "the core lacks that page";
    return pointer;
  }
  std::optional<Pointer> pointer = heaps().in_arena(address);
  // Only a walk that reached the block rules out another allocator's run inside the same area.
  if (!pointer || pointer->state == Pointer::State::kUnknown ||
      pointer->certainty != Certainty::kProved) {
    if (auto claimed = ask_allocators(address, refusals)) pointer = std::move(claimed);
  }
  if (!pointer) pointer = heaps().in_own_mapping(address);
  if (pointer) return *pointer;

  for (const LoadedModule& module : process_.modules()) {
    if (has_lost_arenas(module)) {
      Pointer unknown = plain(address, Place::kUnknown, "in memory whose owner is unknown");
      unknown.how =
          fmt::format("the arenas of {} are damaged or cannot be read", base_name(module.path));
      return unknown;
    }
    // A ptmalloc that has no arena yet has never handed anything out.
    if (heaps().allocator_in(module.index) != nullptr || snapshot_.modules[module.index].is_glibc())
      refusals.disowned_by.push_back(module.index);
  }
  Pointer guess = guess_owner(address, refusals);
  guess.disowned_by = std::move(refusals.disowned_by);
  return guess;
}

std::optional<Pointer> Ownership::outside_heaps(Address address) {
  if (const LoadedModule* module = process_.module_at(address)) {
    Pointer pointer = in_module(address, *module);
    // Some small allocators hand out pieces of one static array.
    const auto& identity = snapshot_.modules[module->index].allocator;
    if (identity && !identity->name && module->is_in_bss(address)) {
      pointer.place = Place::kHeap;
      pointer.where = "in the static data";
      pointer.certainty = Certainty::kPossible;
    }
    return pointer;
  }
  const Mapping* mapping = process_.memory().mapping_at(address);
  for (const ThreadState& thread : process_.state().threads) {
    const auto stack = process_.stack_of(thread);
    if (!stack || !stack->contains(address)) continue;
    // A stack that the program supplied shares its mapping with other blocks; glibc's has a guard.
    const Mapping* below = process_.memory().mapping_at(stack->start - 1);
    const bool is_guarded = below != nullptr && !below->writable && below->path.empty();
    if (process_.is_on_main_stack(address) || is_guarded ||
        address.value() >=
            thread.registers[process_.architecture().stack_pointer].value_or(UINT64_MAX)) {
      return plain(address, Place::kStack, fmt::format("on the stack of thread {}", thread.tid));
    }
  }
  if (process_.is_on_main_stack(address)) return plain(address, Place::kStack, "on the main stack");
  // Shared anonymous memory and huge pages have names, but are no files.
  if (!mapping->path.empty() && mapping->path != "/dev/zero" && mapping->path != "/anon_hugepage") {
    return plain(address, Place::kMappedFile, fmt::format("in the mapped file {}", mapping->path));
  }
  return std::nullopt;
}

std::optional<Pointer> Ownership::ask_allocators(Address address, Refusals& refusals) {
  std::vector<AllocatorOracle> refusers;
  for (const LoadedModule& module : process_.modules()) {
    const KnownAllocator* known = index_.of(module.index).known;
    if (known == nullptr || known->query == OwnershipQuery::kNone || !module.defined(known->marker))
      continue;
    std::string problem = use_replica_
                              ? why_no_replica(process_).value_or("no thread's TLS was found")
                              : "--no-replica was given";
    if (replica() != nullptr) {
      AllocatorOracle oracle(*replica_, process_.memory(), module, *known);
      const auto answer = oracle.claim(address);
      if (answer && *answer) return *answer;
      if (answer) {
        // TBB also disowns the middle of its own large blocks, and has no way to find their start.
        if (known->query != OwnershipQuery::kReturnsSize) {
          refusals.disowned_by.push_back(module.index);
        } else {
          refusals.starts_no_block_of.push_back(module.index);
        }
        refusers.push_back(oracle);
        continue;
      }
      problem = answer.reason();
    }
    snapshot_.unread.push_back(
        {module.path, fmt::format("was not asked whether it owns {}: {}", address, problem)});
  }
  const Address lowest = process_.memory().mapping_at(address)->range.start;
  for (AllocatorOracle& oracle : refusers) {
    if (auto pointer = oracle.claim_middle(address, lowest)) return pointer;
  }
  return std::nullopt;
}

// An allocator has to remember its memory, so its variables point into that.
Pointer Ownership::guess_owner(Address address, const Refusals& refusals) {
  const std::vector<ModuleIndex>& disowned_by = refusals.disowned_by;
  const Range mapping = process_.memory().mapping_at(address)->range;
  struct Candidate {
    bool is_no_allocator;
    std::uint64_t distance;
    ModuleIndex module;
  };
  std::vector<Candidate> candidates;
  for (const LoadedModule& module : process_.modules()) {
    if (module.is_loader() || contains(disowned_by, module.index) || !may_have_heap(module))
      continue;
    if (const auto distance =
            nearest_reference(process_.memory(), module.searchable_data(), mapping, address)) {
      const bool is_allocator =
          snapshot_.modules[module.index].allocator || index_.allocator_in(module) != nullptr;
      if (is_allocator || *distance != kUnsureDistance)
        candidates.push_back({!is_allocator, *distance, module.index});
    }
  }
  // A module that only holds a block from one of these allocators points there too. Drop it.
  const std::vector<Candidate> all = candidates;
  std::erase_if(candidates, [&](const Candidate& user) {
    const auto is_served_by_candidate = [&](const Binding& binding) {
      const auto is_heap = [&](const Candidate& each) { return each.module == binding.heap; };
      return binding.symbol == "malloc" && find_first(all, is_heap) != nullptr;
    };
    return user.is_no_allocator &&
           find_first(snapshot_.modules[user.module].bindings, is_served_by_candidate) != nullptr;
  });
  std::sort(candidates.begin(), candidates.end(), [](const Candidate& a, const Candidate& b) {
    return std::tie(a.distance, a.is_no_allocator) < std::tie(b.distance, b.is_no_allocator);
  });
  // What mmap returns starts on a page; a block has a header or neighbours before it.
  if (candidates.empty() ||
      (candidates.front().is_no_allocator && address.is_aligned(process_.memory().page_size()))) {
    if (auto unasked = in_unasked_allocator(address)) return *unasked;
    if (auto recorded = in_records_of_a_module(address, disowned_by)) return *recorded;
    Pointer pointer =
        plain(address, Place::kAnonymous, "in mapped memory that no allocator claims");
    const bool is_like_mmap =
        candidates.empty() && address.is_aligned(process_.memory().page_size());
    pointer.certainty = is_like_mmap ? Certainty::kLikely : Certainty::kPossible;
    if (candidates.empty()) return pointer;
    pointer.how = fmt::format(
        "the variables of {} point into that mapping, so it may have an allocator of its own",
        base_name(process_.modules()[candidates.front().module].path));
    return pointer;
  }
  const ModuleIndex owner = candidates.front().module;
  const bool stands_out =
      candidates.size() == 1 || candidates[1].distance / 4 > candidates[0].distance;
  Pointer pointer =
      in_heap_of(owner, address, stands_out ? Certainty::kLikely : Certainty::kPossible,
                 fmt::format("the owner is inferred: the variables of {} point {}into that mapping",
                             base_name(process_.modules()[owner].path),
                             candidates.size() == 1 ? "" : "nearest to it, of those that point "));
  if (contains(refusals.starts_no_block_of, owner)) {
    pointer.state = Pointer::State::kInterior;
    pointer.state_detail = "that allocator was asked, and no live block of its own starts there";
  }
  return pointer;
}

// A large block has a mapping to itself, which only the allocator's tables remember.
std::optional<Pointer> Ownership::in_unasked_allocator(Address address) {
  for (const LoadedModule& module : process_.modules()) {
    const KnownAllocator* known = may_have_heap(module) ? index_.allocator_in(module) : nullptr;
    if (known == nullptr || module.defined(known->marker) ||
        !holds_system_memory(process_, module, heaps().allocators()))
      continue;
    return in_heap_of(
        module.index, address, Certainty::kPossible,
        "no other allocator claims it, and that one is in use but is stripped, so it cannot be "
        "asked");
  }
  return std::nullopt;
}

std::optional<Pointer> Ownership::in_records_of_a_module(
    Address address, const std::vector<ModuleIndex>& disowned_by) {
  if (address.is_aligned(process_.memory().page_size())) return std::nullopt;
  const Range mapping = process_.memory().mapping_at(address)->range;
  std::optional<std::pair<std::uint64_t, ModuleIndex>> nearest;
  for (const LoadedModule& module : process_.modules()) {
    if (module.is_loader() || contains(disowned_by, module.index) || !may_have_heap(module))
      continue;
    const auto distance =
        nearest_reference(process_.memory(), mapped_records(process_, module), mapping, address);
    if (distance && (!nearest || *distance < nearest->first)) nearest = {*distance, module.index};
  }
  if (!nearest) return std::nullopt;
  return in_heap_of(
      nearest->second, address, Certainty::kPossible,
      fmt::format("the owner is inferred: pages that {} keeps point into that mapping",
                  base_name(process_.modules()[nearest->second].path)));
}

HeapCheck Ownership::check_heaps(std::optional<Address> fault) {
  HeapCheck check = heaps().check(fault);
  for (const LoadedModule& module : process_.modules()) {
    const Module& described = snapshot_.modules[module.index];
    const auto allocates_there = [&](const Module& user) {
      return find_first(user.bindings, [&](const Binding& each) {
               return each.heap == module.index && each.basis == Binding::Basis::kRead;
             }) != nullptr;
    };
    if (!described.allocator || contains(check.in_use, module.index)) continue;
    if (described.is_glibc() ? has_lost_arenas(module)
                             : find_first(snapshot_.modules, allocates_there) != nullptr ||
                                   holds_system_memory(process_, module, heaps().allocators()))
      check.in_use.push_back(module.index);
  }
  return check;
}

// Whether it is a glibc whose heap we cannot place, so that any address may be in it.
bool Ownership::has_lost_arenas(const LoadedModule& module) {
  if (!snapshot_.modules[module.index].is_glibc()) return false;
  const Ptmalloc* found = heaps().allocator_in(module.index);
  if (found == nullptr) return !has_unused_arena(process_.memory(), module);
  const Address top = found->arenas.front().top;
  return !found->main_heap && !top.is_null() && !module.contains(top);
}

bool Ownership::may_have_heap(const LoadedModule& module) const {
  if (snapshot_.modules[module.index].allocator || module.image == nullptr) return true;
  if (is_part_of_glibc(module.path)) return false;  // libpthread maps only stacks.
  const bool is_static =
      snapshot_.modules[module.index].is_program && module.image->dynamic().needed().empty();
  return is_static || can_get_memory_from_kernel(module);
}

Replica* Ownership::replica() {
  if (use_replica_ && !replica_ && !why_no_replica(process_)) {
    const auto pointer = some_thread_pointer(process_, snapshot_.crash ? snapshot_.crash->tid : 0);
    if (pointer) replica_.emplace(process_, *pointer);
  }
  return replica_ ? &*replica_ : nullptr;
}

PtmallocHeaps& Ownership::heaps() {
  if (heaps_) return *heaps_;
  std::vector<Ptmalloc> found;
  for (const LoadedModule& module : process_.modules()) {
    if (!may_have_heap(module)) continue;
    auto allocator = find_ptmalloc(process_.memory(), module);
    if (!allocator) continue;
    auto& identity = snapshot_.modules.edit()[module.index].allocator;
    if (!identity || !identity->name) identity = AllocatorIdentity{"ptmalloc", std::nullopt};
    found.push_back(std::move(*allocator));
  }
  return heaps_.emplace(process_, std::move(found));
}

}  // namespace mpiwhy
