#include "snapshot/resources.h"

#include <algorithm>

#include "base/text.h"

namespace mpiwhy {

std::vector<int> processors_in(const ProcessorList& list) {
  constexpr int kMaxProcessors = 8192;  // as in Linux
  std::vector<int> processors;
  for (const std::string_view item : split(list, ",\n")) {
    const std::size_t dash = item.find('-');
    const auto first = parse_int(item.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : parse_int(item.substr(dash + 1));
    if (!first || !last || *last >= kMaxProcessors ||
        (!processors.empty() && *first <= processors.back()))
      return {};
    for (int each = *first; each <= *last; ++each) processors.push_back(each);
  }
  return processors;
}

int ProcessorUse::queued() const {
  int sum = 0;
  for (const BusyThread& each : busy) sum += each.queued;
  return sum;
}

}  // namespace mpiwhy
