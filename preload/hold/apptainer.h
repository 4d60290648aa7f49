// Follows a rank into a container of Apptainer or Singularity. They start the program by raw system
// calls, past our hooks, and make its environment anew.
#pragma once

#include "preload/hold/string_lists.h"

namespace mpiwhy::preload {

bool is_apptainer();

// Starts this process again without our libraries, and with variables that make Apptainer give the
// audit library to the container. It returns only on a failure.
void restart_apptainer(Strings arguments);

}  // namespace mpiwhy::preload
