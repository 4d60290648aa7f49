// What a frame is, judged by its names alone: a log has nothing else.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "logs/reports.h"
#include "snapshot/frame.h"
#include "snapshot/module.h"

namespace mpiwhy::logs {

// How many frames at the start are those of signal handlers and of the kernel's trampoline.
std::size_t count_handler_frames(const Report& report, std::span<const PrintedFrame> frames);

// The C library, with the part that was a file of its own before glibc 2.34.
bool is_libc(std::string_view path);

// A name that a stripped library gives to code that merely lies near it.
bool is_false_name(std::string_view function);
bool may_be_false_name(std::string_view function);

// Of the C, C++, Fortran or OpenMP runtime, Python, MPI or an allocator.
bool is_runtime_frame(const Frame& frame);

bool is_interpreter_frame(const Frame& frame);

// "MPI_Recv", for PMPI_Recv or pmpi_recv_.
std::optional<std::string> mpi_call_of(const Frame& frame);

// The symbol of the allocator function that it is, or is a part of.
std::optional<std::string_view> allocator_function_of(const Frame& frame);

// With what the file's name tells.
Module module_named(const std::string& path);

}  // namespace mpiwhy::logs
