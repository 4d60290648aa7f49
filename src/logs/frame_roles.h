// What a frame is, judged by its names alone: a log has nothing else.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "logs/printed_report.h"
#include "snapshot/frame.h"
#include "snapshot/module.h"

namespace mpiwhy::logs {

// How many frames at the start are those of signal handlers and of the kernel's trampoline.
std::size_t count_handler_frames(const Report& report, std::span<const PrintedFrame> frames);

// Whether a printed name is more than a placeholder such as "??".
bool is_known(std::string_view name);

// Whether the frame belongs to the C, C++, Fortran or OpenMP runtime, Python, MPI or an allocator.
bool is_runtime_frame(const Frame& frame);

// "MPI_Recv", for PMPI_Recv or pmpi_recv_.
std::optional<std::string> mpi_call_of(const Frame& frame);

// The symbol of the allocator function that the frame is in.
std::optional<std::string_view> allocator_function_of(const Frame& frame);

// A module with what its file name tells.
Module module_named(const std::string& path);

}  // namespace mpiwhy::logs
