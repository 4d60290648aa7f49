// Finds cores: those in a folder, and those of the same job as another.
#pragma once

#include <string>
#include <vector>

namespace mpiwhy {

// Sorted. `depth` counts the levels of subfolders. Throws if the folder cannot be listed.
std::vector<std::string> cores_in(const std::string& folder, int depth);

// The other ranks' cores: beside this one, or else in the folders beside its folder.
std::vector<std::string> sibling_cores(const std::string& core);

}  // namespace mpiwhy
