#include "report/report.h"

#include "report/text/text.h"
#include "report/views/views.h"

namespace mpiwhy {
namespace {

std::string render(View& view, const Diagnosis& job, const TextStyle& style) {
  Document document(style.all ? Detail::kAll : Detail::kScreen);
  view(document, job);
  return print_text(document, style);
}

}  // namespace

std::string render_why(const Diagnosis& job, const TextStyle& style) {
  return render(why_view, job, style);
}

std::string render_verdict(const Diagnosis& job, const TextStyle& style) {
  return render(verdict_view, job, {style.colour});
}

std::string render_ranks(const Diagnosis& job, const TextStyle& style) {
  return render(ranks_view, job, style);
}

std::string render_threads(const Diagnosis& job, const TextStyle& style) {
  return render(threads_view, job, style);
}

std::string render_alloc(const Diagnosis& job, const TextStyle& style) {
  return render(alloc_view, job, style);
}

std::string render_heap(const Diagnosis& job, const TextStyle& style) {
  return render(heap_view, job, style);
}

std::string render_cuda(const Diagnosis& job, const TextStyle& style) {
  return render(cuda_view, job, style);
}

std::string render_print(const Diagnosis& job, const TextStyle& style) {
  return render(print_view, job, style);
}

std::string render_check(const Diagnosis& job, const TextStyle& style) {
  return render(check_view, job, style);
}

}  // namespace mpiwhy
