// The part of a report that tells how a group of processes failed, and why.
#pragma once

#include "diagnose/diagnosis.h"
#include "report/document.h"

namespace mpiwhy {

// The first ones in full, the next in a line each.
void write_deaths(Document& document, const Diagnosis& job);

// The death and its cause in one line.
std::string verdict_line(const Diagnosis& job, const Death& death);

// Nothing if there is no thread, or it has no frames.
void write_stack(Document& document, const Snapshot& process, const Thread* thread);

}  // namespace mpiwhy
