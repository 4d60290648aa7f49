#include "report/views/printed_values.h"

#include <map>

#include "base/containers.h"

namespace mpiwhy {

std::vector<ValueGroup> fold_printed_values(const Job& job) {
  using Key = std::tuple<bool, std::string_view, std::string_view, std::optional<std::uint64_t>>;
  std::map<Key, std::size_t> places;
  std::vector<ValueGroup> groups;
  for (std::size_t index = 0; index < job.processes.size(); ++index) {
    const Boxed<Values>& values = job.processes[index].values;
    if (!values || !values->printed) continue;
    const Variable& variable = values->printed->variable;
    const auto [place, is_new] = places.try_emplace(
        {variable.is_known(), variable.text, variable.extent, variable.digest}, groups.size());
    if (is_new) groups.push_back({variable});
    groups[place->second].processes.push_back(index);
  }
  sort_by(groups, [](const ValueGroup& each) {
    return std::tuple(!each.variable.is_known(), each.processes.size(), !each.variable.first_nan);
  });
  return groups;
}

}  // namespace mpiwhy
