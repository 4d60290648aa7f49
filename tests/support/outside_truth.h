// Stacks as other tools see them.
#pragma once

#include <set>
#include <string>

#include "support/fronts.h"

namespace mpiwhy::test {

// Each thread's Python frames as "FUNCTION:LINE ...", innermost first.
using PythonStacks = std::multiset<std::string>;
PythonStacks faulthandler_stacks(const std::string& output);
PythonStacks python_stacks(const Json& rank);

// Each thread's native pcs must be those that eu-stack prints for this stopped process.
void expect_frames_of_eu_stack(const Json& rank);

// The folders of build/matrix whose names begin so, if scripts/matrix.sh runs the tests.
Words from_matrix(const std::string& start);

}  // namespace mpiwhy::test
