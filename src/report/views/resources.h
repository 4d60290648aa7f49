// The table of each rank's binding, share of a processor and memory.
#pragma once

#include <vector>

#include "diagnose/diagnosis.h"
#include "report/document.h"

namespace mpiwhy {

// Writes nothing unless some of these processes were read live.
void write_resources(Document& document, const Diagnosis& job,
                     const std::vector<std::size_t>& members);

}  // namespace mpiwhy
