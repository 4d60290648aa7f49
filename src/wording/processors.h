// Phrases for processors, and for a process's share of them.
#pragma once

#include <string>
#include <vector>

namespace mpiwhy {

// "processor 0", "processors 0-3,8".
std::string processors_in_words(const std::vector<int>& processors);

// "33% of a processor", "3.9 processors".
std::string share_in_words(int percent);

}  // namespace mpiwhy
