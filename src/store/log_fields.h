// The stored fields of what comes from a job log.
#pragma once

#include "snapshot/log.h"
#include "store/fields.h"

namespace mpiwhy {

MPIWHY_STORED_ENUM(
    LogClue::Kind,
    "oom-kill, allocation-failed, realloc-failed, pmix-store-full, pmix-store-failed, "
    "scratch-full, disk-full, lone-rank, wrong-launcher, missing-mpi-symbol, two-open-mps, "
    "cuda-in-use, cuda-stub, kernel-copy-failed, cancelled, time-limit, memory-limit-met, "
    "registration-failed");
MPIWHY_STORED(LogClue, kind, line, number, is_near);
MPIWHY_STORED_ENUM(
    ErrorTopic,
    "unknown, assertion, runtime-check, bounds, missing-file, file-system, descriptors, "
    "job-script, numerical, "
    "gpu-fault, gpu-assertion, gpu-memory, gpu-build, gpu-unavailable, gpu-hardware, gpu-other, "
    "missing-library, missing-version, missing-symbol, executable-stack, other-page-size, "
    "static-tls, missing-module, "
    "too-few-slots, remote-start, not-executable, refused-request, task-start, launcher, "
    "mpi-start, rendezvous, bad-buffer, too-many-requests, "
    "inside-mpi, "
    "network, network-setup, locked-memory, lost-peer, timeout, node-failure, lost-daemon, "
    "time-limit, scheduler-limit, memory-kill, allocation, overrun, use-after-free, double-free, "
    "invalid-free, mismatched-free, fault-in-allocator, "
    "stack-overflow, null-access, wild-access, leak, uninitialized, "
    "undefined-behavior, division-by-zero, preempted, clean-up, harmless");
MPIWHY_STORED_ENUM(LogPlace::Role, "error, caller, allocation, free, origin, callee");
MPIWHY_STORED(LogPlace, role, function, file, line);
MPIWHY_STORED(LogError, topic, quote, checker, places, details, awaited_ranks, are_awaited_inferred,
              is_doubtful, is_of_job, first_exception, are_in_different_collectives, script_error);
MPIWHY_STORED_ENUM(BatchSystem, "unknown, slurm, pbs, lsf, grid-engine, flux");
MPIWHY_STORED_ENUM(LogFacts::Stage, "unordered, root, symptom, survived");
MPIWHY_STORED(LogFacts, reporters, message, clues, notes, own_frame, access_was_denied,
              is_listed_twice, stack_was_dropped, adds_to_reading, error, last_lines, stage,
              batch_system, is_from_run, is_launcher);

}  // namespace mpiwhy
