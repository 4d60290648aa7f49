// The status that Python is about to exit with. By the time that mpi4py calls MPI_Finalize, the
// interpreter has freed every object, and that number is the last trace of an exception.
#pragma once

#include <optional>
#include <span>

#include "process/unwinder.h"

namespace mpiwhy {

// Nothing unless the thread is in the Py_FinalizeEx that follows the main program.
std::optional<int> pending_exit_status(Code& code, const LoadedModule& interpreter,
                                       std::span<const UnwoundFrame> frames);

}  // namespace mpiwhy
