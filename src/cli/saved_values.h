// What a saved snapshot holds of the program's variables, and what `print` can find there.
#pragma once

#include "snapshot/job.h"

namespace mpiwhy {

Job without_values(Job job);

// Leaves each process with the value of this expression, or with none if there is no expression. A
// process that was not at hand gets it from the variables that were saved.
void choose_printed(Job& job, const std::optional<std::string>& expression);

}  // namespace mpiwhy
