// The views of what job logs tell. Each says what a log cannot show, and how to get that.
#pragma once

#include <string>

#include "diagnose/log/logged_part.h"
#include "report/text/page.h"

namespace mpiwhy {

enum class View : std::uint8_t { kWhy, kVerdict, kRanks, kThreads, kAlloc, kCuda };

// "Rank 1 (pid 4711 on n1) crashed with SIGSEGV in solve()", for processes that ended alike.
std::string logged_headline(const Diagnosis& job, const std::vector<std::size_t>& indexes);

// "Rank 1 on n1", "A process" or "3 processes, among them rank 2,".
std::string logged_subject(const Diagnosis& job, const std::vector<std::size_t>& indexes);

// For a job that has logs. What else it has is shown first, by `render_read`.
std::string render_with_logs(View view, const Diagnosis& job, const TextStyle& style,
                             std::string (*render_read)(const Diagnosis&, const TextStyle&));

}  // namespace mpiwhy
