// The sections of the page. Each is empty if the job has nothing to show there.
#pragma once

#include <string>
#include <vector>

#include "report/document.h"
#include "report/html/markup.h"
#include "report/views/rank_state.h"

namespace mpiwhy::html {

// The first row has the headings.
void add_table(Markup& markup, const std::vector<std::vector<std::string>>& rows);

Markup verdict_section(const Document& document, std::string_view as_text);
Markup waits_section(const Diagnosis& job, const std::vector<RankEntry>& entries);
Markup stacks_section(const Diagnosis& job, const std::vector<RankEntry>& entries);
Markup map_section(const Diagnosis& job, const std::vector<RankEntry>& entries);
Markup allocators_section(const Diagnosis& job);
Markup gpus_section(const Diagnosis& job);

}  // namespace mpiwhy::html
