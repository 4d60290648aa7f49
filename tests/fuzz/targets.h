// What the fuzzers feed. Each may refuse its input with an Error, and nothing else.
#pragma once

#include <string_view>

#include "snapshot/job.h"

namespace mpiwhy::fuzz {

void core(std::string_view input);
void elf(std::string_view input);
void expression(std::string_view input);
void log(std::string_view input);
void protocol(std::string_view input);
void snapshot(std::string_view input);
// The input is a list of changes to words of a real core, from the folder MPIWHY_FUZZ_CORES.
void memory(std::string_view input);

// Diagnoses it, and makes every view of it.
void report(Job read);

}  // namespace mpiwhy::fuzz
