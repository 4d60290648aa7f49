#include "target/live_process.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <set>
#include <thread>

#include "base/containers.h"
#include "base/error.h"
#include "base/file.h"
#include "target/attach_lock.h"
#include "target/procfs.h"
#include "target/tracing_proxy.h"

namespace mpiwhy {
namespace {

constexpr std::uint64_t kMaxStackCopySize = 1U << 20U;
constexpr int kMaxListings = 16;
constexpr std::chrono::milliseconds kMaxReturnToSleep(100);

class LiveProcess final : public Target {
 public:
  explicit LiveProcess(int any_tid, const procfs::RecentMaps* maps = nullptr) {
    const auto named = procfs::status(any_tid, any_tid);
    if (!named) throw Error("does not exist on this machine: it has ended, or runs elsewhere");
    const auto tid = any_tid == named->pid && !named->has_ended()
                         ? any_tid
                         : procfs::find_live_thread(named->pid);
    if (!tid) throw Error("has ended (it is a zombie), and its memory is gone");
    const std::string memory_path = fmt::format("/proc/{}/task/{}/mem", named->pid, *tid);
    memory_ = Descriptor(open(memory_path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!memory_) {
      if (errno == ESRCH) throw Error("has no memory: it is a kernel thread, or has just ended");
      const int error = errno;
      proxy_ = TracingProxy::connect(named->pid);
      if (!proxy_) throw Error("{}", procfs::why_denied(*named, error));
      memory_ = proxy_->take_memory();
    }
    wait_for_turn(named->pid, memory_.get());
    state_ = procfs::describe(named->pid, *tid,
                              maps != nullptr && maps->size == named->size ? &maps->text : nullptr);
    state_.is_behind_yama = proxy_ != nullptr;
    note_run_state(procfs::status(state_.pid, *tid).value_or(*named));

    std::set<int> seen;
    for (int listing = 0; listing < kMaxListings; ++listing) {
      std::vector<int> tids = procfs::list_threads(state_.pid);
      std::erase_if(tids, [&](int each) { return !seen.insert(each).second; });
      if (tids.empty()) break;
      sample(tids);
    }
    if (state_.threads.empty()) throw Error("has just ended");
    std::sort(state_.threads.begin(), state_.threads.end(), [&](const auto& a, const auto& b) {
      return std::pair(a.tid != state_.pid, a.tid) < std::pair(b.tid != state_.pid, b.tid);
    });
  }

  LiveProcess(const LiveProcess&) = delete;
  LiveProcess& operator=(const LiveProcess&) = delete;

  // A stopped process that we let go runs for a moment, to stop again. The next sample must not see
  // that.
  ~LiveProcess() override {
    const auto deadline = std::chrono::steady_clock::now() + kMaxReturnToSleep;
    while (state_.run_state == RunState::kStopped && std::chrono::steady_clock::now() < deadline &&
           procfs::status_of(state_.pid).state == 'R')
      std::this_thread::sleep_for(std::chrono::microseconds(50));
  }

  void replace_thread(const ThreadState& held) {
    // The held thread gives its own tid, which differs from ours inside a pid namespace.
    ThreadState* thread = find_first(
        state_.threads, [&](const ThreadState& each) { return each.inner_tid == held.tid; });
    if (thread == nullptr) return;
    thread->registers = held.registers;
    thread->thread_pointer = held.thread_pointer;
    thread->float_registers = held.float_registers;
    thread->signal = held.signal;
    thread->system_call.reset();
    switches_.erase(thread->tid);
  }

  void take_from_debugger(const std::vector<ThreadState>& held) {
    for (ThreadState each : held) {
      each.tid = procfs::status_of(state_.pid, each.tid).inner_tid;
      replace_thread(each);
    }
    state_.run_state = RunState::kHeld;
    state_.warnings.clear();
  }

  void mark_unrelocated() { state_.is_relocated = false; }

  const ProcessState& state() const override { return state_; }

  std::size_t read(Address address, Buffer buffer) override {
    std::size_t known = read_at(memory_.get(), address.value(), buffer);
    const Address end = address + buffer.size();
    auto stack = stacks_.upper_bound(address);
    if (stack != stacks_.begin()) --stack;
    for (; stack != stacks_.end() && stack->first < end; ++stack) {
      const Address from = std::max(address, stack->first);
      const Bytes copy = slice(stack->second, from - stack->first, end - from);
      std::copy(copy.begin(), copy.end(), buffer.data() + (from - address));
      if (from - address <= known) known = std::max(known, from - address + copy.size());
    }
    return known;
  }

  bool fetch_registers(const std::vector<int>& tids) override {
    std::vector<int> wanted = tids;
    std::erase_if(wanted, [&](int tid) { return !switches_.contains(tid) || !may_stop(tid); });
    std::map<int, std::optional<std::uint64_t>> stack_pointers;
    for (const int tid : wanted)
      stack_pointers[tid] = thread_named(tid).registers[host_.stack_pointer];
    const bool has_changed = stop(wanted).size() != wanted.size();
    const auto deadline = std::chrono::steady_clock::now() + kMaxReturnToSleep;
    for (const int tid : wanted) {
      const ThreadState& thread = thread_named(tid);
      if (thread.system_call && thread.registers[host_.stack_pointer] == stack_pointers[tid])
        wait_for_same_sleep(thread, deadline);
    }
    return has_changed;
  }

  bool reread_mappings() override {
    auto mappings =
        procfs::mappings(state_.pid, procfs::find_live_thread(state_.pid).value_or(state_.pid));
    if (!mappings.empty()) state_.mappings = std::move(mappings);
    return true;
  }

  bool has_moved(int tid, const std::vector<Address>& words) override {
    const auto has_changed = [&](Address word) {
      std::uint64_t then = 0;
      std::uint64_t now = 0;
      read(word, buffer_of(then));
      read_at(memory_.get(), word.value(), buffer_of(now));
      return then != now;
    };
    if (!words.empty()) return any_of(words, has_changed);
    const auto before = switches_.find(tid);
    const auto status = procfs::status(state_.pid, tid);
    if (before == switches_.end()) return state_.run_state != RunState::kStopped;
    return !status || status->state == 'R' || status->switches != before->second;
  }

 private:
  std::optional<procfs::Sleep> sleep_of(int tid) const {
    return proxy_ ? proxy_->sleep_of(tid) : procfs::sleep_of(state_.pid, tid);
  }

  void note_run_state(const procfs::Status& status) {
    state_.parent = status.parent;
    if (status.state == 'T') state_.run_state = RunState::kStopped;
    if (status.state == 'D') state_.run_state = RunState::kUninterruptible;
    if (status.tracer == 0) return;
    state_.run_state = RunState::kTraced;
    state_.warnings.push_back(traced_by(status.tracer));
  }

  // Our stop has woken the thread. Once it is back, has_moved() can tell again whether anything
  // else does.
  void wait_for_same_sleep(const ThreadState& thread,
                           std::chrono::steady_clock::time_point deadline) {
    // Only the search for a lock's owner needs that, so other sleeps are not waited for.
    if (!contains(std::array{SYS_futex, SYS_restart_syscall}, thread.system_call)) return;
    while (!switches_.contains(thread.tid) && std::chrono::steady_clock::now() < deadline) {
      const auto sleep = sleep_of(thread.tid);
      const auto status = procfs::status(state_.pid, thread.tid);
      if (!status) return;
      if (!sleep || status->state != 'S') {
        std::this_thread::sleep_for(std::chrono::microseconds(50));
      } else if (sleep->registers[host_.stack_pointer] == thread.registers[host_.stack_pointer] &&
                 sleep->first_argument() == thread.registers[host_.system_call_arguments[0]]) {
        switches_[thread.tid] = status->switches;
      } else {
        return;
      }
    }
  }

  bool may_stop(int tid) const {
    const auto status = procfs::status(state_.pid, tid);
    if (!status || status->tracer != 0 || status->state == 'D') return false;
    const auto sleep = sleep_of(tid);
    return status->state == 'T' || !sleep || !would_be_disturbed(tid, *sleep);
  }

  void sample(const std::vector<int>& tids) {
    std::vector<int> running;
    for (const int tid : tids) {
      const auto sleep = sleep_of(tid);
      const auto status = procfs::status(state_.pid, tid);
      if (!status || status->has_ended()) continue;
      ThreadState& thread = state_.threads.emplace_back();
      thread.tid = tid;
      thread.name = status->name;
      thread.inner_tid = status->inner_tid;
      const bool slept = status->state != 'T' && read_asleep(thread, sleep, *status);
      if (!slept && status->tracer == 0) running.push_back(tid);
    }
    for (const auto& [tid, error] : stop(running)) note_failure(tid, error);
  }

  // The status must have been read after the sleep.
  bool read_asleep(ThreadState& thread, const std::optional<procfs::Sleep>& sleep,
                   const procfs::Status& status) {
    if (!sleep) return false;
    thread.registers = sleep->registers;
    thread.system_call = sleep->system_call;
    copy_stack(thread);
    switches_[thread.tid] = status.switches;
    return sleep_of(thread.tid) == sleep || !may_stop(thread.tid);
  }

  std::map<int, int> stop(const std::vector<int>& tids) {
    const auto copy = [&](ThreadState stopped) {
      ThreadState& thread = thread_named(stopped.tid);
      stopped.name = std::move(thread.name);
      stopped.inner_tid = thread.inner_tid;
      thread = std::move(stopped);
      copy_stack(thread);
      switches_.erase(thread.tid);
    };
    return proxy_ ? proxy_->stop_briefly(tids, copy) : stop_briefly(tids, copy);
  }

  void note_failure(int tid, int error_number) {
    const auto sleep = sleep_of(tid);
    const auto status = procfs::status(state_.pid, tid);
    if (procfs::read_task(state_.pid, tid, "auxv").value_or("").empty() || !status) {
      // It ended meanwhile, and has given up its memory.
      std::erase_if(state_.threads, [&](const ThreadState& each) { return each.tid == tid; });
    } else if (!read_asleep(thread_named(tid), sleep, *status)) {
      add_once(state_.warnings,
               error_number == ETIMEDOUT
                   ? fmt::format("has a thread, {}, that did not stop in time", tid)
                   : procfs::why_denied(*status, error_number));
    }
  }

  ThreadState& thread_named(int tid) {
    std::vector<ThreadState>& threads = state_.threads;
    // The list grows, shrinks and is sorted, so a place may be out of date.
    if (places_[tid] >= threads.size() || threads[places_[tid]].tid != tid) {
      for (std::size_t place = 0; place < threads.size(); ++place)
        places_[threads[place].tid] = place;
    }
    return threads[places_[tid]];
  }

  void copy_stack(const ThreadState& thread) {
    const Address pointer(thread.registers[host_.stack_pointer].value_or(0));
    const Mapping* mapping = find_mapping(state_.mappings, pointer);
    if (mapping == nullptr || !mapping->readable) {  // The thread is new, or its stack has grown.
      auto mappings = procfs::mappings(state_.pid, thread.tid);
      if (!mappings.empty()) state_.mappings = std::move(mappings);
      mapping = find_mapping(state_.mappings, pointer);
      if (mapping == nullptr) return;
    }
    if (const auto earlier = copied_from_.find(thread.tid); earlier != copied_from_.end()) {
      stacks_.erase(earlier->second);
    }
    const Address start = std::max(mapping->range.start, pointer - host_.red_zone);
    std::string copy(std::min(mapping->range.end - start, kMaxStackCopySize), '\0');
    copy.resize(read_at(memory_.get(), start.value(), copy));
    stacks_[start] = std::move(copy);
    copied_from_[thread.tid] = start;
  }

  const Architecture& host_ = host_architecture();
  Descriptor memory_;
  std::unique_ptr<TracingProxy> proxy_;  // set if Yama lets only the monitor trace it
  ProcessState state_;
  std::map<Address, std::string> stacks_;
  std::map<int, Address> copied_from_;
  std::map<int, std::uint64_t> switches_;  // of the threads that were read without a stop
  std::map<int, std::size_t> places_;      // in the list of threads, by tid
};

}  // namespace

std::unique_ptr<Target> sample_process(int pid, const ThreadState* held,
                                       const procfs::RecentMaps* maps) {
  auto process = std::make_unique<LiveProcess>(pid, maps);
  if (held != nullptr) process->replace_thread(*held);
  return process;
}

std::unique_ptr<Target> sample_held_process(int pid, const std::vector<ThreadState>& threads) {
  auto process = std::make_unique<LiveProcess>(pid);
  process->take_from_debugger(threads);
  return process;
}

std::unique_ptr<Target> sample_unstarted_process(int pid) {
  auto process = std::make_unique<LiveProcess>(pid);
  process->mark_unrelocated();
  return process;
}

std::string traced_by(int tracer) {
  return fmt::format("is already traced by pid {} ({}): run mpiwhy in that debugger, or detach it",
                     tracer, procfs::status_of(tracer).name);
}

}  // namespace mpiwhy
