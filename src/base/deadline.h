// A thread pool for work that may block for ever, such as reading a process on a hung file system.
#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

namespace mpiwhy {

struct ThreadPool {
  std::size_t size = 1;
  std::function<void(std::size_t done)> progress;  // called on the caller's thread
};

// Runs items 0 to count - 1 on other threads. An item that takes longer than `each` has no result:
// its thread is abandoned, and `make_worker(slot)` supplies a new worker for that slot of the pool.
// So a worker must own all that it uses, and must not throw.
template <typename Result, typename MakeWorker>
std::vector<std::optional<Result>> run_with_deadline(std::size_t count,
                                                     std::chrono::milliseconds each,
                                                     MakeWorker make_worker,
                                                     const ThreadPool& pool = {}) {
  using Clock = std::chrono::steady_clock;
  struct Task {
    std::size_t item;
    Clock::time_point due;
  };
  struct Shared {
    std::mutex mutex;
    std::condition_variable finished;
    std::vector<std::optional<Result>> results;
    std::vector<Task> tasks;  // by slot; an item past the last means that the slot is idle
    std::size_t next = 0;
    std::size_t done = 0;
  };
  const auto shared = std::make_shared<Shared>();
  shared->results.resize(count);
  shared->tasks.resize(std::min(pool.size, count));
  std::vector<std::thread> threads(shared->tasks.size());
  const auto assign = [shared, each](std::size_t slot) {
    return (shared->tasks[slot] = {shared->next++, Clock::now() + each}).item;
  };
  const auto start_worker = [&](std::size_t slot) {
    threads[slot] = std::thread([=, first = assign(slot), work = make_worker(slot)] {
      for (std::size_t item = first; item < count;) {
        Result result = work(item);
        const std::lock_guard guard(shared->mutex);
        if (shared->tasks[slot].item != item) return;  // abandoned
        shared->results[item] = std::move(result);
        if (++shared->done == count) shared->finished.notify_one();
        item = assign(slot);
      }
    });
  };

  std::unique_lock lock(shared->mutex);
  for (std::size_t slot = 0; slot < threads.size(); ++slot) start_worker(slot);
  while (!shared->finished.wait_for(lock, std::min(each, std::chrono::milliseconds(100)),
                                    [&] { return shared->done == count; })) {
    for (std::size_t slot = 0; slot < threads.size(); ++slot) {
      if (shared->tasks[slot].item >= count || Clock::now() < shared->tasks[slot].due) continue;
      threads[slot].detach();
      ++shared->done;
      start_worker(slot);
    }
    if (pool.progress) pool.progress(shared->done);
  }
  auto results = std::move(shared->results);
  lock.unlock();
  for (std::thread& thread : threads) thread.join();
  return results;
}

}  // namespace mpiwhy
