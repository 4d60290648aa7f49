// Reads the source line and the variables of one frame.
#pragma once

#include "inspect/python/variables.h"
#include "inspect/values/frame_plan.h"
#include "inspect/values/thread_scopes.h"
#include "values/variable.h"

namespace mpiwhy {

const FramePlan& plan_of(const Scope& scope);

FrameValues read_native_frame(const FrameScope& scope, Thoroughness thoroughness);
// For a frame without source: the null pointers that its variables lead to.
void add_nulls_in_reach(const Scope& scope, FrameValues& frame);
FrameValues read_python_frame(Process& process, PythonVariables& python, const FrameScope& scope);

}  // namespace mpiwhy
