// The whole report as one page that needs no other file.
#pragma once

#include <string>

#include "diagnose/diagnosis.h"

namespace mpiwhy {

std::string render_html(const Diagnosis& job);

}  // namespace mpiwhy
