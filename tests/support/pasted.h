// A log in the forms in which people send it.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace mpiwhy::test {

// The name of each form, and its bytes. The log is ASCII.
std::vector<std::pair<std::string, std::string>> pasted_forms(const std::string& log);

}  // namespace mpiwhy::test
