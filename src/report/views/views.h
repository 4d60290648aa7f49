// The views. Each adds its blocks to a document.
#pragma once

#include "diagnose/diagnosis.h"
#include "report/document.h"

namespace mpiwhy {

using View = void(Document& document, const Diagnosis& job);
View why_view, verdict_view, ranks_view, threads_view, alloc_view, heap_view, cuda_view, check_view,
    print_view;

}  // namespace mpiwhy
