// The views of a diagnosed job.
#pragma once

#include <string>

#include "model/finding.h"
#include "report/page.h"

namespace mpiwhy {

std::string render_why(const Job& job, const TextStyle& style);
std::string render_alloc(const Job& job, const TextStyle& style);
std::string render_threads(const Job& job, const TextStyle& style);
std::string render_ranks(const Job& job, const TextStyle& style);
std::string render_cuda(const Job& job, const TextStyle& style);
std::string render_verdict(const Job& job, const TextStyle& style);
std::string render_check(const Job& job, const TextStyle& style);

// docs/schema.json describes it. With `follow_selection`, a frame that the user has selected in a
// debugger stands in for the faulting one.
std::string render_json(const Job& job, bool follow_selection);

}  // namespace mpiwhy
