// Work that may block for ever, as a read of a process on a hung file system does.
#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

namespace mpiwhy {

// Runs items 0 to count - 1 in turn, on another thread. One that takes too long has no result: its
// thread is abandoned, and `make_worker` is asked for a new worker for the rest. So a worker must
// own all that it uses, and must not throw.
template <typename Result, typename MakeWorker>
std::vector<std::optional<Result>> run_with_deadline(std::size_t count,
                                                     std::chrono::milliseconds each,
                                                     MakeWorker make_worker) {
  struct Shared {
    std::mutex mutex;
    std::condition_variable finished;
    std::vector<std::optional<Result>> results;
    std::chrono::steady_clock::time_point started;  // the item that is running
  };
  const auto shared = std::make_shared<Shared>();
  std::unique_lock lock(shared->mutex);
  while (shared->results.size() < count) {
    shared->started = std::chrono::steady_clock::now();
    std::thread thread([shared, count, first = shared->results.size(), work = make_worker()] {
      for (std::size_t item = first; item < count; ++item) {
        Result result = work(item);
        const std::lock_guard guard(shared->mutex);
        if (shared->results.size() != item) return;  // It was given up on.
        shared->results.emplace_back(std::move(result));
        shared->started = std::chrono::steady_clock::now();
      }
      shared->finished.notify_one();
    });
    while (shared->results.size() < count &&
           std::chrono::steady_clock::now() < shared->started + each) {
      const auto deadline = shared->started + each;
      shared->finished.wait_until(lock, deadline);
    }
    if (shared->results.size() == count) {
      lock.unlock();
      thread.join();
      lock.lock();
    } else {
      thread.detach();
      shared->results.emplace_back();
    }
  }
  return std::exchange(shared->results, std::vector<std::optional<Result>>(count));
}

}  // namespace mpiwhy
