// The rules for CUDA. As with the others, a summary holds nothing that differs between ranks.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "diagnose/diagnosis.h"

namespace mpiwhy {

// Causes. Both need a process that has crashed.
std::optional<Finding> device_pointer_on_host(const Snapshot& process);
std::optional<Finding> cuda_misuse_behind_crash(const Snapshot& process);

// Hazards of one process.
std::optional<Finding> device_buffer_in_call(const Snapshot& process);
std::vector<Finding> cuda_misuses(const Snapshot& process);

// The context that MPI_Init made on another GPU than the program then chose. May be null.
const CudaContext* misplaced_by_mpi_init(const CudaState& cuda);

// Hazards in how a job's ranks are spread over the GPUs, each with the index of a process.
std::vector<std::pair<std::size_t, Finding>> misplaced_contexts(const Diagnosis& job);

// Where a rank has aborted in MPI, a buffer that it could not fetch from another one is the cause.
void blame_device_buffers(Diagnosis& job);

}  // namespace mpiwhy
