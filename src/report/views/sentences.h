// The sentences and sections that several views share.
#pragma once

#include <string>
#include <vector>

#include "diagnose/diagnosis.h"
#include "report/text/page.h"

namespace mpiwhy {

// "Rank 1 of 4 (pid 4711 on node07)", "Ranks 0-3 of 4", "Process 4711".
std::string subject(const Diagnosis& job, const std::vector<std::size_t>& processes);

// "Rank 1 of 4 (pid 4711 on node07) died of SIGSEGV inside free()".
std::string headline(const Diagnosis& job, const Death& death);

// "To open rank 2 in a debugger: ..."
std::string how_to_open(const Snapshot& process);

// Who waits for whom, in `most` lines unless the page is to show all.
void write_waits(Page& page, const Diagnosis& job, std::size_t most);

// With its evidence and its fix. `who` follows its certainty.
void write_finding(Page& page, const Finding& finding, std::string_view who);

// One line each.
void write_findings_in_brief(Page& page, const Diagnosis& job);

void write_unread(Page& page, const Diagnosis& job);

}  // namespace mpiwhy
