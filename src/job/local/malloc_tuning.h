// Tunes glibc's allocator for our own threads. Page faults are a fifth of a large reading
// otherwise.
#pragma once

namespace mpiwhy {

// Once, before any thread is started.
void tune_malloc();

// For a thread that is about to read many processes.
void use_huge_pages();

}  // namespace mpiwhy
