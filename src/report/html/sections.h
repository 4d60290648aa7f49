// The sections of the page. Each is empty if the job has nothing to show there.
#pragma once

#include <string>
#include <vector>

#include "report/html/markup.h"
#include "report/html/members.h"

namespace mpiwhy::html {

// The answer in one sentence.
std::string verdict_title(const Job& job);

Markup verdict_section(const Job& job);
Markup waits_section(const Job& job, const std::vector<Member>& members);
Markup stacks_section(const Job& job, const std::vector<Member>& members);
Markup map_section(const Job& job, const std::vector<Member>& members);
Markup allocators_section(const Job& job);
Markup gpus_section(const Job& job);

}  // namespace mpiwhy::html
