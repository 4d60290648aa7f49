// A function that the recorder exports in place of another library's.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>

namespace mpiwhy::recorder {

using Word = std::uint64_t;

// The exported hook calls the next definition. A later interposer that looks up the driver's own
// function is given the second wrapper, since the exported hook would call that interposer forever.
struct Hook {
  std::string_view name;
  void* (*exported)() =
      nullptr;  // Both give an address; a constant table cannot hold one as a void*.
  void* (*other)() = nullptr;
  std::atomic<void*> next = nullptr;
  std::atomic<void*> other_target = nullptr;

  // Null if no other library defines it.
  void* real() {
    void* known = next.load(std::memory_order_relaxed);
    return known != nullptr ? known : find_real();
  }
  void* find_real();

  // What to hand out for this definition of it.
  void* in_place_of(void* function);
};

template <auto Function>
void* address_of() {
  return reinterpret_cast<void*>(Function);
}

std::span<Hook> cuda_hooks();
std::span<Hook> mpi_hooks();

// As the loader would have done.
[[noreturn]] void fail_to_bind(std::string_view name);

}  // namespace mpiwhy::recorder
