// Tunes glibc's allocator for our own threads. Without this, page faults take a fifth of the time
// of reading a large job.
#pragma once

namespace mpiwhy {

// Once, before any thread is started.
void tune_malloc();

// For a thread that is about to read many processes.
void use_huge_pages();

}  // namespace mpiwhy
