// The whole report as one page that needs no other file.
#pragma once

#include <string>

#include "diagnose/diagnosis.h"

namespace mpiwhy {

// When the page was written, and by which release.
struct PageOrigin {
  std::string date;
  std::string version;
};

std::string render_html(const Diagnosis& job, const PageOrigin& origin = {});

}  // namespace mpiwhy
