// What only a job log tells of a process. It gives hints, where a core gives proof.
#pragma once

namespace mpiwhy {

struct LogFacts {};

}  // namespace mpiwhy
