// The sections of the page. Each is empty if the job has nothing to show there.
#pragma once

#include <string>
#include <vector>

#include "report/html/markup.h"
#include "report/html/members.h"

namespace mpiwhy::html {

// The answer in one sentence.
std::string verdict_title(const Diagnosis& job);

Markup verdict_section(const Diagnosis& job);
Markup waits_section(const Diagnosis& job, const std::vector<Member>& members);
Markup stacks_section(const Diagnosis& job, const std::vector<Member>& members);
Markup map_section(const Diagnosis& job, const std::vector<Member>& members);
Markup allocators_section(const Diagnosis& job);
Markup gpus_section(const Diagnosis& job);

}  // namespace mpiwhy::html
