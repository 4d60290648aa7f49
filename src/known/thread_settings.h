// The environment variables that set how many threads a rank has, and where they run.
// Each function takes NAME=VALUE.
#pragma once

#include <string_view>

namespace mpiwhy {

bool is_thread_setting(std::string_view setting);

// Of OpenMP's threads.
bool pins_threads(std::string_view setting);
bool turns_pinning_off(std::string_view setting);

// Of MPI's own thread, which spins.
bool starts_progress_thread(std::string_view setting);

}  // namespace mpiwhy
