// A job whose sources are logs as well as cores is judged and shown in two parts: the rules and
// views for a process that was read would take a log's silence for a fact.
#pragma once

#include "diagnose/diagnosis.h"

namespace mpiwhy {

bool has_logs(const Diagnosis& job);
bool has_only_logs(const Diagnosis& job);

// Of a process that is known from a log: the first frame that is the program's. May be null.
const Frame* own_logged_frame(const Snapshot& process);

struct JobParts {
  Diagnosis read;    // cores and live processes
  Diagnosis logged;  // it has the job's `unread`
};

// A process that was read tells all that its log would, so it is only in the first part.
JobParts split_by_source(Diagnosis job);

// In rank order again, with the findings on what was read first.
Diagnosis join(JobParts parts);

}  // namespace mpiwhy
