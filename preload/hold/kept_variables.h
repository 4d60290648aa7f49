// The variables that a process needs in order to be monitored, kept apart from its environment,
// which it may clear. Where a wrapper did clear them, they are hidden from the program.
#pragma once

#include "preload/hold/environment_copy.h"

namespace mpiwhy::preload {

// For the constructor.
void keep_our_variables();

// As NAME=VALUE: MPIWHY_RUN, MPIWHY_HIDDEN, and the launcher's variables behind their prefix.
Strings kept_variables();
std::size_t size_of_kept_variables();

// Null if it is not kept.
const char* kept_value(std::string_view name);

// Whether our variables were taken out of this process's environment.
bool are_variables_hidden();

// The paths of our preloaded libraries on the host, separated by colons.
std::string_view our_libraries();

// From the environment, or else from before a wrapper cleared it. The name and its = come just
// before the value. Null if it was never set.
const char* launcher_value(std::string_view name);

// The pid of the apptainer that has started this process's container, or 0.
inline constexpr std::string_view kContainerVariable = "MPIWHY_CONTAINER";
int container_starter();

}  // namespace mpiwhy::preload
