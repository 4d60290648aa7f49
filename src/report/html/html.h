// The whole report as one page that needs no other file.
#pragma once

#include <string>

#include "model/finding.h"

namespace mpiwhy {

std::string render_html(const Job& job);

}  // namespace mpiwhy
