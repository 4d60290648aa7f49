#include "job/local/malloc_tuning.h"

#include <malloc.h>
#include <sys/mman.h>

#include <cstdlib>
#include <memory>

namespace mpiwhy {
namespace {

constexpr int kHugePage = 2 << 20;
constexpr int kStep = 4 * kHugePage;

}  // namespace

// Each time that a heap grows or shrinks, all our threads stall.
void tune_malloc() {
  mallopt(M_TOP_PAD, kStep);
  mallopt(M_MMAP_THRESHOLD, kStep);
  mallopt(M_TRIM_THRESHOLD, 2 * kStep);
  mallopt(M_MXFAST, 0);  // Fast bins would only be merged again, at each large request.
}

// A new heap has touched its first 2 MiB, so that part has small pages. An untouched filler block
// uses it up, and later blocks get huge pages.
void use_huge_pages() {
  thread_local std::unique_ptr<char, decltype(&std::free)> filler(nullptr, &std::free);
  if (filler) return;
  filler.reset(static_cast<char*>(std::malloc(kHugePage)));
  void* start = filler.get();
  std::size_t room = kStep;
  if (start != nullptr && std::align(kHugePage, 1, start, room) != nullptr)
    madvise(start, kStep - kHugePage, MADV_HUGEPAGE);
}

}  // namespace mpiwhy
