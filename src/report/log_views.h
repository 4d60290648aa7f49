// The views of what job logs tell. Each says what a log cannot show, and how to get that.
#pragma once

#include <string>

#include "model/logged_part.h"
#include "report/page.h"

namespace mpiwhy {

enum class View : std::uint8_t { kWhy, kVerdict, kRanks, kThreads, kAlloc, kCuda };

// For a job that has logs. What else it has is shown first, by `render_read`.
std::string render_with_logs(View view, const Job& job, const TextStyle& style,
                             std::string (*render_read)(const Job&, const TextStyle&));

}  // namespace mpiwhy
