// Prints a document as terminal text: wrapped, coloured, and safe whatever a target's strings hold.
#pragma once

#include <string>

#include "report/document.h"
#include "report/text/style.h"

namespace mpiwhy {

std::string print_text(const Document& document, const TextStyle& style = {});

}  // namespace mpiwhy
