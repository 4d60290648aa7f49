// The stored fields of what comes from a job log.
#pragma once

#include "snapshot/log.h"
#include "store/fields.h"

namespace mpiwhy {

MPIWHY_STORED_ENUM(
    LogClue::Kind,
    "oom-kill, allocation-failed, realloc-failed, pmix-store-full, pmix-store-failed, "
    "scratch-full, disk-full, lone-rank, wrong-launcher, missing-mpi-symbol, two-open-mps, "
    "cuda-in-use, cuda-stub, kernel-copy-failed, cancelled, time-limit");
MPIWHY_STORED(LogClue, kind, line, number, is_near);
MPIWHY_STORED(LogFacts, reporters, message, clues, notes, own_frame, access_was_denied,
              is_listed_twice, stack_was_dropped, adds_to_reading);

}  // namespace mpiwhy
