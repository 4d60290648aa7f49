// How much room a scratch folder has, and what dead launchers have left in it.
#pragma once

#include <optional>
#include <string>

#include "snapshot/surroundings.h"

namespace mpiwhy {

// `root` goes in front of the path, to see it as another process does. Nothing if the folder is
// missing, or its file system does not answer within a second.
std::optional<ScratchFolder> survey_folder(ScratchFolder::Use use, const std::string& root,
                                           const std::string& path);

}  // namespace mpiwhy
