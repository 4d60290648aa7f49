// Makes a sparse snapshot of what the reports say of one process.
#pragma once

#include <span>

#include "logs/processes.h"
#include "logs/stacks.h"

namespace mpiwhy::logs {

Snapshot snapshot_of(const LoggedProcess& process, std::span<const LogFile> files,
                     ImageStore& images);

}  // namespace mpiwhy::logs
