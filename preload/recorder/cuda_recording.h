// Writes this process's CUDA records, from any thread.
#pragma once

#include "preload/recorder/ledger.h"

namespace mpiwhy::recorder {

struct ThreadLocals {
  records::Thread* entry;
  bool is_inside_driver;  // what the driver or another interposer calls there is not the program's
};
extern constinit thread_local ThreadLocals this_thread;

// None of these changes errno.
void start_recording();
records::Thread& claim_entry();
void before_call(const records::Function& function, const records::Arguments& arguments);
// `real` is the function that was called.
void after_call(const records::Function& function, const records::Arguments& arguments, int result,
                const void* real);

inline records::Thread& own_entry() {
  return this_thread.entry != nullptr ? *this_thread.entry : claim_entry();
}

}  // namespace mpiwhy::recorder
