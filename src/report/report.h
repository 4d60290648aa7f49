// The views of a diagnosed job.
#pragma once

#include <string>

#include "diagnose/diagnosis.h"
#include "report/text/style.h"

namespace mpiwhy {

std::string render_why(const Diagnosis& job, const TextStyle& style);
std::string render_alloc(const Diagnosis& job, const TextStyle& style);
std::string render_heap(const Diagnosis& job, const TextStyle& style);
std::string render_threads(const Diagnosis& job, const TextStyle& style);
std::string render_ranks(const Diagnosis& job, const TextStyle& style);
std::string render_cuda(const Diagnosis& job, const TextStyle& style);
std::string render_print(const Diagnosis& job, const TextStyle& style);
std::string render_verdict(const Diagnosis& job, const TextStyle& style);
std::string render_check(const Diagnosis& job, const TextStyle& style);

// docs/schema.json describes it. With `follow_selection`, a frame that the user has selected in a
// debugger stands in for the faulting one. Only the `heap` view has read what `with_heap` adds.
std::string render_json(const Diagnosis& job, bool follow_selection, bool with_heap = false);

}  // namespace mpiwhy
