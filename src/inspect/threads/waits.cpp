#include "inspect/threads/waits.h"

#include <linux/futex.h>

#include <array>
#include <map>
#include <set>

#include "base/containers.h"
#include "inspect/loader/thread_storage.h"
#include "inspect/threads/condition_variable.h"
#include "inspect/threads/entered_call.h"
#include "inspect/threads/system_call.h"
#include "known/allocator_family.h"
#include "known/glibc.h"

namespace mpiwhy {
namespace {

using Kind = Wait::Kind;

// glibc's 64-bit layouts, from the start of each object. Its ABI has kept them since 2.17.
constexpr std::uint64_t kMutexOwner = 8;
constexpr std::uint64_t kMutexKind = 16;
constexpr std::uint32_t kMutexIsShared = 128;
constexpr std::uint64_t kRwlockFutexes = 8;
constexpr std::uint64_t kRwlockWriter = 24;
constexpr std::uint64_t kFileLockOwner = 8;  // a pthread_t
constexpr std::uint64_t kFileToItsLock = 136;

// pthread_barrier_t since glibc 2.23, and before. Waiters sleep on the round.
struct Barrier {
  std::uint32_t entered, round, total;
};
struct LockedBarrier {
  std::uint32_t round, lock, missing, total;
};

constexpr std::size_t kMaxEntranceDepth = 8;

struct Entrance {
  std::string_view prefix;
  Kind kind;
};

constexpr auto kEntrances = std::to_array<Entrance>({
    {"pthread_mutex_", Kind::kMutex},
    {"mtx_", Kind::kMutex},
    {"pthread_rwlock_", Kind::kRwlock},
    {"pthread_cond_", Kind::kCondition},
    {"cnd_", Kind::kCondition},
    {"pthread_join", Kind::kJoin},
    {"pthread_timedjoin", Kind::kJoin},
    {"pthread_clockjoin", Kind::kJoin},
    {"thrd_join", Kind::kJoin},
    {"pthread_barrier_", Kind::kBarrier},
    {"pthread_once", Kind::kOnce},
    {"call_once", Kind::kOnce},
    {"cxa_guard_acquire", Kind::kOnce},
    {"sem_", Kind::kSemaphore},
    {"mallinfo", Kind::kArena},
    {"malloc_", Kind::kArena},
});

std::optional<Kind> kind_entered_by(std::string_view name) {
  if (is_family_symbol(name)) return Kind::kArena;
  name.remove_prefix(std::min(name.find_first_not_of('_'), name.size()));
  const auto* entrance =
      find_first(kEntrances, [&](const Entrance& each) { return name.starts_with(each.prefix); });
  return entrance != nullptr ? std::optional(entrance->kind) : std::nullopt;
}

bool is_entrance(std::string_view name) { return kind_entered_by(name).has_value(); }

const UnwoundFrame* first_signal_frame(std::span<const UnwoundFrame> frames) {
  return find_first(frames, [](const UnwoundFrame& each) { return each.is_signal_return; });
}

class WaitFinder {
 public:
  WaitFinder(Code& code, const std::vector<UnwoundStack>& stacks)
      : code_(code),
        process_(code.process()),
        memory_(process_.memory()),
        threads_(process_.state().threads),
        stacks_(stacks),
        tids_(tids_by_own_number(process_)) {}

  std::optional<Wait> find(std::size_t index) {
    const ThreadState& thread = threads_[index];
    const auto call = system_call_of(code_, thread);
    if (!call) return std::nullopt;
    auto futex = futex_wait_in(*call);
    if (!futex) return describe_system_call(process_, thread.tid, *call);
    futex->word = memory_.without_tag(futex->word);
    Wait wait;
    wait.kind = classify(stacks_[index].frames, *futex, wait.destroys);
    wait.address = futex->word;
    wait.timed = futex->timed;
    wait.shared = !futex->is_private;
    read_object(index, *futex, wait);
    if (wait.address && !wait.symbol) wait.symbol = symbol_of(*wait.address);
    return wait;
  }

 private:
  const LoadedModule* module_of(const UnwoundFrame& frame) const {
    return process_.module_at(frame.site());
  }

  Kind classify(std::span<const UnwoundFrame> frames, const Futex& futex, bool& destroys) {
    const LoadedModule* holder = process_.module_at(futex.word);
    // The loader hands out the rest of its last page, as for the main thread's descriptor.
    if (holder != nullptr && holder->is_loader() &&
        (!holder->head || holder->load_at(futex.word) != nullptr))
      return Kind::kLoader;
    // The caller of syscall() is in another module, and may have a lock of the same shape.
    if (futex.is_plain_lock() && futex.word.is_aligned(kWordSize) &&
        (frames.size() == 1 || !is_outermost_in_module(frames, 0)) && file_lock_owner(futex.word))
      return Kind::kFile;
    for (std::size_t i = 0;
         i < std::min(frames.size(), kMaxEntranceDepth) && !frames[i].is_signal_return; ++i) {
      const bool in_libc = module_of(frames[i]) == module_of(frames[0]);
      // libstdc++ and the like make their own futex calls, through syscall().
      if (!in_libc && i != 1) break;
      const auto entered = find_entered_call(code_, frames, i, is_entrance,
                                             in_libc && is_outermost_in_module(frames, i));
      if (!entered) continue;
      const Kind kind = *kind_entered_by(entered->name);
      destroys = kind == Kind::kCondition && entered->name.ends_with("_destroy");
      if (destroys) return kind;
      // On its way out, a condition's wait takes its mutex again.
      const bool wants_mutex = futex.is_plain_lock() && number_at(futex.word + kMutexOwner) > 0 &&
                               futex.word.is_aligned(kWordSize);
      return kind == Kind::kCondition && (wants_mutex || futex.operation == FUTEX_LOCK_PI)
                 ? Kind::kMutex
                 : kind;
    }
    return Kind::kFutex;
  }

  bool is_outermost_in_module(std::span<const UnwoundFrame> frames, std::size_t i) const {
    return i + 1 == frames.size() || frames[i + 1].is_signal_return ||
           module_of(frames[i + 1]) != module_of(frames[i]);
  }

  void read_object(std::size_t index, const Futex& futex, Wait& wait) {
    const Address word = futex.word;
    switch (wait.kind) {
      case Kind::kMutex:
      case Kind::kLoader:
        // Robust and priority-inheriting mutexes use shared futexes even in private memory.
        wait.shared = wait.shared && (number_at(word + kMutexKind) & kMutexIsShared) != 0 &&
                      is_in_shared_memory(word);
        if (number_at(word) != 0) set_owner(wait, number_at(word + kMutexOwner));
        break;
      case Kind::kRwlock:
        wait.address = (word - kRwlockFutexes).align_down(kWordSize);
        set_owner(wait, number_at(*wait.address + kRwlockWriter));
        if (!wait.owner) wait.detail = "held by readers, who are not recorded";
        break;
      case Kind::kCondition: read_condition(stacks_[index].frames.front(), word, wait); break;
      case Kind::kJoin:
        wait.shared = false;
        wait.address.reset();
        // The futex is in the joined thread's descriptor: its tid, or from glibc 2.43 its state.
        if (const auto tid = tid_of_descriptor_around(memory_, word); tid && tids_.contains(*tid))
          set_owner(wait, *tid);
        break;
      case Kind::kBarrier: read_barrier(word, wait); break;
      case Kind::kFile:
        set_owner(wait, file_lock_owner(word).value_or(0));
        wait.symbol = standard_stream(word);
        break;
      case Kind::kOnce:
      case Kind::kArena: infer_owner(index, wait); break;
      case Kind::kFutex:
        if (!futex.is_plain_lock() || !interrupts_own_holder(stacks_[index].frames, word)) break;
        wait.owner = threads_[index].tid;
        wait.owner_inferred = true;
        break;
      default: break;
    }
    wait.in_signal_handler = first_signal_frame(stacks_[index].frames) != nullptr;
  }

  // glibc guards localtime, syslog, random and others by locks that record no owner. A signal
  // handler that waits for one, and has interrupted glibc's own code, most likely waits for itself.
  bool interrupts_own_holder(std::span<const UnwoundFrame> frames, Address lock) {
    const LoadedModule* libc = process_.module_at(lock);
    const UnwoundFrame* signal = first_signal_frame(frames);
    if (libc == nullptr || !is_libc(libc->path) || signal == nullptr || signal == &frames.back())
      return false;
    const std::span<const UnwoundFrame> outer(signal + 1, frames.data() + frames.size());
    const auto is_reentered = [&](const UnwoundFrame& inner) {
      const auto function = code_.function_at(inner.site());
      return function && any_of(outer, [&](const UnwoundFrame& each) {
               return function->contains(each.site());
             });
    };
    // Code that was itself waiting for a lock does not hold this one.
    if (module_of(outer.front()) != libc || is_reentered(frames[0])) return false;
    // An idle thread takes signals too, in any system call.
    return is_reentered(frames[1]) || system_call_at(code_, outer.front().pc()) == nullptr;
  }

  void read_condition(const UnwoundFrame& innermost, Address futex, Wait& wait) {
    const LoadedModule* library = module_of(innermost);
    const auto start = library != nullptr
                           ? condition_variable_around(code_, *library, futex, wait.destroys)
                           : std::nullopt;
    if (start) {
      wait.address = start;
    } else {
      wait.detail = "that address is inside it: its layout is not one that is known";
    }
  }

  void read_barrier(Address futex, Wait& wait) {
    wait.address = futex.align_down(kWordSize);
    std::uint32_t arrived = 0;
    std::uint32_t total = 0;
    if (const auto locked = memory_.read<LockedBarrier>(futex); locked && wait.address == futex) {
      arrived = locked->total - locked->missing;
      total = locked->total;
    } else if (const auto barrier = memory_.read<Barrier>(*wait.address)) {
      arrived = barrier->entered - barrier->round;
      total = barrier->total;
    }
    if (arrived > 0 && arrived < total)
      wait.detail = fmt::format("{} of {} have arrived", arrived, total);
  }

  std::uint32_t number_at(Address address) {
    return memory_.read<std::uint32_t>(address).value_or(0);
  }

  bool is_in_shared_memory(Address address) const {
    const Mapping* mapping = memory_.mapping_at(address);
    return mapping != nullptr && !mapping->path.empty() && process_.module_at(address) == nullptr;
  }

  void set_owner(Wait& wait, std::uint32_t recorded) const {
    const auto tid = static_cast<int>(recorded);
    if (tid <= 0 || tid > FUTEX_TID_MASK) return;
    const auto known = tids_.find(tid);
    wait.owner = known != tids_.end() ? known->second : tid;
    wait.owner_exited = known == tids_.end() && !wait.shared;
    wait.is_after_fork = wait.owner_exited && process_.state().is_forked;
  }

  // The descriptor of a thread that has exited stays in glibc's cache, without its tid.
  std::optional<int> file_lock_owner(Address lock) {
    const auto owner = memory_.pointer(lock + kFileLockOwner);
    return owner ? tid_in_descriptor(memory_, *owner) : std::nullopt;
  }

  std::optional<std::string> standard_stream(Address lock) {
    const LoadedModule* libc = process_.module_at(lock);
    for (const char* name : {"stdin", "stdout", "stderr"}) {
      const auto file =
          libc != nullptr ? libc->exported(fmt::format("_IO_2_1_{}_", name)) : std::nullopt;
      if (file && memory_.pointer(*file + kFileToItsLock) == lock) return name;
    }
    return std::nullopt;
  }

  std::optional<std::string> symbol_of(Address address) const {
    const LoadedModule* module = process_.module_at(address);
    const auto symbol = module != nullptr ? module->symbol_at(address) : std::nullopt;
    if (!symbol) return std::nullopt;
    const std::uint64_t offset = module->file_address(address) - symbol->address;
    return demangle(symbol->name) + (offset == 0 ? "" : fmt::format("+{}", offset));
  }

  // These locks record no owner. The owner is a thread that is inside a call which takes the lock,
  // and is past waiting for it.
  void infer_owner(std::size_t waiter, Wait& wait) {
    const LoadedModule* libc = module_of(stacks_[waiter].frames.front());
    const auto [known, is_new] = holders_.try_emplace(*wait.address);
    std::set<std::size_t>& holders = known->second;
    for (std::size_t index = 0; is_new && index < threads_.size(); ++index) {
      if (may_hold(index, libc, wait)) holders.insert(index);
    }
    if (!holders.contains(waiter) && holders.size() != 1) return;
    wait.owner = threads_[holders.contains(waiter) ? waiter : *holders.begin()].tid;
    wait.owner_inferred = true;
  }

  bool may_hold(std::size_t index, const LoadedModule* libc, const Wait& wait) {
    const auto& frames = stacks_[index].frames;
    const auto call = system_call_of(code_, threads_[index]);
    bool in_own_wait = call && call->name == "futex" && call->arguments[0] == wait.address->value();
    for (std::size_t i = 0; i < frames.size(); ++i) {
      if (module_of(frames[i]) != libc || frames[i].is_signal_return) {
        in_own_wait = false;
        continue;
      }
      const auto entered = in_own_wait ? std::nullopt
                                       : find_entered_call(code_, frames, i, is_entrance,
                                                           is_outermost_in_module(frames, i));
      if (!entered || kind_entered_by(entered->name) != wait.kind) continue;
      const auto object =
          wait.kind == Kind::kOnce ? recover_first_pointer(code_, entered->call) : Unknown();
      if (!object || Address(object->value) == wait.address) return true;
    }
    return false;
  }

  Code& code_;
  Process& process_;
  Memory& memory_;
  const std::vector<ThreadState>& threads_;
  const std::vector<UnwoundStack>& stacks_;
  std::map<int, int> tids_;                           // by the tid inside the pid namespace
  std::map<Address, std::set<std::size_t>> holders_;  // by lock
};

// pthread_cond_destroy waits until every waiter has left.
void find_last_waiters(const std::vector<ThreadState>& threads,
                       std::vector<std::optional<Wait>>& waits) {
  for (std::optional<Wait>& destroyer : waits) {
    for (std::size_t index = 0; destroyer && destroyer->destroys && index < waits.size(); ++index) {
      const std::optional<Wait>& other = waits[index];
      if (other && other->kind == Kind::kCondition && !other->destroys &&
          other->address == destroyer->address && !(destroyer->owner && other->timed))
        destroyer->owner = threads[index].tid;
    }
  }
}

}  // namespace

std::vector<std::optional<Wait>> find_waits(Code& code, const std::vector<UnwoundStack>& stacks) {
  WaitFinder finder(code, stacks);
  std::vector<std::optional<Wait>> waits;
  waits.reserve(stacks.size());
  for (std::size_t index = 0; index < stacks.size(); ++index) {
    waits.push_back(stacks[index].frames.empty() ? std::nullopt : finder.find(index));
  }
  find_last_waiters(code.process().state().threads, waits);
  return waits;
}

}  // namespace mpiwhy
