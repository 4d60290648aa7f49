// The sections that several views share.
#pragma once

#include <string>

#include "diagnose/diagnosis.h"
#include "report/document.h"

namespace mpiwhy {

// "To open rank 2 in a debugger: ..."
std::string how_to_open(const Snapshot& process);

// Who waits for whom, in `most` lines unless the document shows all.
void write_waits(Document& document, const Diagnosis& job, std::size_t most);

// Its summary as a sentence.
std::string title_of(const Finding& finding);
// With its evidence and its fix.
void write_finding(Document& document, const Diagnosis& job, const Finding& finding,
                   bool names_processes = false);
// One line each.
void write_findings_in_brief(Document& document, const Diagnosis& job);

void write_unread(Document& document, const Diagnosis& job);

// Writes `text`, which says what a log cannot show, if some process is known only from a log.
void write_limits_of_logs(Document& document, const Diagnosis& job, std::string_view text);

}  // namespace mpiwhy
