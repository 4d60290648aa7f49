// What a command has to say, for the shell or a debugger to print.
#pragma once

#include <string>

#include "cli/request.h"

namespace mpiwhy {

enum ExitStatus { kNoCause = 0, kCauseFound = 1, kFailed = 2 };

struct Reply {
  int status = kNoCause;  // `run` gives the job's own
  std::string output;
  std::string errors;
  std::shared_ptr<const Diagnosis> diagnosis;  // so that the caller decides when it is freed
};

// Diagnoses the job, and renders the view that was asked for.
Reply reply_to(const Request& request, Job read, TextStyle style);

Reply usage_error(std::string_view problem);

// Whether the user's environment allows colour on a terminal.
bool colour_is_allowed();

}  // namespace mpiwhy
