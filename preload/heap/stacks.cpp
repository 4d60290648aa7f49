#include "preload/heap/stacks.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/common/guards.h"
#include "preload/heap/hooks.h"
#include "preload/heap/unwind_rules.h"

namespace mpiwhy::heap {
namespace {

constexpr Word kRuleBuckets = 1U << 16U;  // of two words, each a pc's upper bits and its rule
constexpr Word kRuleBytes = kRuleBuckets * 2 * sizeof(Word);
constexpr Word kSiteSlots = 2 * kMaxSites;
constexpr unsigned kMaxFramesWalked = 48;
constexpr unsigned kDepthWhenCrowded = 5;

constinit Word* cached_rules = nullptr;
constinit std::atomic<SiteIndex>* site_slots = nullptr;
constinit Word main_stack_top = 0;
// Reading a rule takes a lock of the loader's, which a forked child may find taken for good.
constinit Word rule_readers = 0;
constinit bool may_read_rules = true;

[[gnu::noinline]] UnwindRule learn_rule(Word pc, Word* bucket) {
  if (!may_read_rules) return {};
  const recorder::KeepErrno keep;
  add(rule_readers, 1);
  const UnwindRule rule = read_unwind_rule(pc);
  if (rule.owner == static_cast<std::uint32_t>(Owner::kMpi)) hook_opened_mpi(pc);
  add(rule_readers, -1);
  store(bucket[1], load(bucket[0]));
  store(bucket[0], pc / kRuleBuckets << 32U | std::bit_cast<std::uint32_t>(rule));
  return rule;
}

inline UnwindRule rule_at(Word pc) {
  Word* bucket = cached_rules + pc % kRuleBuckets * 2;
  for (const Word* way : {bucket, bucket + 1}) {
    const Word cached = load(*way);
    if (cached >> 32U == pc / kRuleBuckets)
      return std::bit_cast<UnwindRule>(static_cast<std::uint32_t>(cached));
  }
  return learn_rule(pc, bucket);
}

struct StackWalk {
  explicit StackWalk(const HookFrame* hook)
      : pc(hook->return_address),
        stack_pointer(hook->stack_pointer()),
        frame_pointer(hook->frame_pointer),
        rule(rule_at(pc)) {
    // glibc keeps a thread's descriptor at the top of its stack.
    const Word descriptor = address_of(__builtin_thread_pointer());
    top = stack_pointer < descriptor ? descriptor : main_stack_top;
  }

  // Moves to the caller.
  bool step() {
    const Word above = (rule.base == UnwindRule::kFramePointer ? frame_pointer : stack_pointer) +
                       Word{rule.frame_words} * sizeof(Word);
    if (rule.base == UnwindRule::kNone || above <= stack_pointer || above > top) return false;
    const Word* words = pointer_to<Word>(above);
    const host::SavedPlaces saved = rule.saved();
    if (saved.frame_pointer != 0) frame_pointer = *(words - saved.frame_pointer);
    pc = host::without_signature(*(words - saved.return_address));
    stack_pointer = above;
    rule = rule_at(pc);
    return true;
  }

  Word pc;
  Word stack_pointer;
  Word frame_pointer;
  UnwindRule rule;
  Word top = 0;
};

// Equal hashes count as equal stacks.
SiteIndex intern(const Site& site) {
  Site* sites = pointer_to<Site>(records.sites);
  for (Word slot = site.hash >> 32U;; ++slot) {
    std::atomic<SiteIndex>& place = site_slots[slot % kSiteSlots];
    SiteIndex index = place.load(std::memory_order_acquire);
    if (index == 0) {
      if (load(records.used_sites) >= kMaxSites) return 0;
      const Word fresh = add(records.used_sites, 1);
      if (fresh >= kMaxSites) return 0;
      sites[fresh] = site;
      if (place.compare_exchange_strong(index, fresh)) return fresh;
    }
    if (sites[index].hash == site.hash) return index;
  }
}

}  // namespace

void start_stacks() {
  main_stack_top = address_of(__builtin_frame_address(0)) + 2 * kPage;
  cached_rules = pointer_to<Word>(take_table(kRuleBytes));
  site_slots = pointer_to<std::atomic<SiteIndex>>(take_table(kSiteSlots * sizeof(SiteIndex)));
  records.sites = take_table(kMaxSites * sizeof(Site));
  records.site_counts = take_table(kMaxSites * sizeof(SiteCounts));
  pthread_atfork(nullptr, nullptr, [] { may_read_rules = load(rule_readers) == 0; });
}

SiteIndex site_of(const HookFrame* hook) {
  constexpr auto kRuntime = static_cast<std::uint32_t>(Owner::kRuntime);
  Site site;
  site.depth = 0;
  site.owner = kRuntime;
  const unsigned most =
      load(records.used_sites) < kMaxSites / 2 ? site.return_addresses.size() : kDepthWhenCrowded;
  StackWalk walk(hook);
  bool was_support = false;  // in MPI or a runtime
  for (unsigned walked = 0; walked < kMaxFramesWalked; ++walked) {
    const bool is_support = walk.rule.owner >= kRuntime;
    if (is_support && was_support) --site.depth;
    site.return_addresses[site.depth++] = walk.pc;
    if (site.owner == kRuntime) site.owner = walk.rule.owner;
    was_support = is_support;
    if (site.depth == most || !walk.step()) break;
  }
  Word hash = site.owner;
  for (unsigned index = 0; index < site.depth; ++index)
    hash = (std::rotl(hash, 23) ^ site.return_addresses[index]) * 0x9e3779b97f4a7c15;
  site.hash = hash;
  return intern(site);
}

Owner owner_of_site(SiteIndex site) {
  return site == 0 ? Owner::kLibrary
                   : static_cast<Owner>(pointer_to<Site>(records.sites)[site].owner);
}

SiteCounts& counts_of(SiteIndex site) { return pointer_to<SiteCounts>(records.site_counts)[site]; }

Owner owner_of_caller(const HookFrame* hook) {
  return static_cast<Owner>(rule_at(hook->return_address).owner);
}

StackFrame frame_around(const HookFrame* hook, Word address) {
  StackWalk walk(hook);
  if (address < walk.stack_pointer || address >= walk.top) return {};
  for (unsigned walked = 0; walked < kMaxFramesWalked; ++walked) {
    const Word pc = walk.pc;
    const host::SavedPlaces saved = walk.rule.saved();
    if (!walk.step()) break;
    if (address >= walk.stack_pointer) continue;
    // The variables may lie above the saved registers.
    const Word record =
        walk.stack_pointer - std::max(saved.frame_pointer, saved.return_address) * sizeof(Word);
    const bool is_above = saved.return_address > 1 && address >= record;
    return {pc, walk.stack_pointer, is_above ? walk.stack_pointer : record};
  }
  return {};
}

Word return_slot(Word pc, Word frame_address) {
  return frame_address - rule_at(pc).saved().return_address * sizeof(Word);
}

void forget_unwind_rules() { syscall(SYS_madvise, cached_rules, kRuleBytes, MADV_DONTNEED); }

}  // namespace mpiwhy::heap
