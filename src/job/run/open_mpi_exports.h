// Over ssh, Open MPI passes on only the variables that it is told to. It has two ways to be told,
// -x and mca_base_env_list, and refuses to start if both are used.
#pragma once

#include "job/run/launch_line.h"

namespace mpiwhy {

// Adds the line's variables in the way that the user's settings allow. It does nothing if the
// launcher is not Open MPI's, or if those settings cannot be learned.
void export_through_open_mpi(LaunchLine& line);

}  // namespace mpiwhy
