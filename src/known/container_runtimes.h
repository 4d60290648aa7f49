// The processes that stand between a launcher and a rank in a container.
#pragma once

#include "known/launchers.h"

namespace mpiwhy {

// Those of Apptainer and Singularity. Their starter overwrites its environment, and so shows no
// rank.
constexpr bool is_container_runtime(std::string_view program) {
  return lists_word("apptainer singularity starter starter-suid appinit sinit", program);
}

}  // namespace mpiwhy
