// Finds the cores in a folder, and the cores of the same job as a given core.
#pragma once

#include <string>
#include <vector>

namespace mpiwhy {

// Sorted. `depth` counts the levels of subfolders. Throws if the folder cannot be listed.
std::vector<std::string> cores_in(const std::string& folder, int depth);

// The other ranks' cores: in the same folder as `core`, or else in that folder's siblings.
std::vector<std::string> sibling_cores(const std::string& core);

}  // namespace mpiwhy
