// The `print` view: an expression's value on every rank.
#include <cstdlib>
#include <map>
#include <set>

#include "base/containers.h"
#include "base/rank_set.h"
#include "base/text.h"
#include "report/views/printed_values.h"
#include "report/views/sections.h"
#include "report/views/views.h"
#include "wording/activity.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxValueRows = 16;
constexpr std::size_t kMaxPlacesOfValues = 3;
constexpr std::size_t kMaxBytesOfValue = 200;
constexpr std::size_t kMinNumbersInRange = 3;

std::string holders_of_value(const Job& job, const std::vector<std::size_t>& processes) {
  const std::vector<int> ranks = job.ranks_of(processes);
  if (ranks.size() == processes.size()) return ranks_in_words(ranks);
  if (processes.size() > 1) return fmt::format("{} processes", processes.size());
  return process_name(job.processes.at(processes.front()));
}

std::string value_cell(const Variable& variable, bool is_whole) {
  if (!variable.is_known()) return "unknown: " + variable.text;
  std::string text = is_whole ? variable.text : shortened(variable.text, kMaxBytesOfValue);
  if (!variable.extent.empty() && !text.starts_with(variable.extent))
    text = variable.extent + ": " + text;
  if (variable.first_nan && !variable.first_nan->empty())
    text += ", with a NaN at " + *variable.first_nan;
  return text;
}

bool is_plain_number(const ValueGroup& group) {
  const Variable& variable = group.variable;
  return (variable.kind == Variable::Kind::kInteger || variable.kind == Variable::Kind::kReal) &&
         variable.text != "nan";
}

// Of more numbers than fit, the rarest and those furthest from the middle are the odd ones.
void write_range(Document& document, const Job& job, std::vector<ValueGroup>& groups) {
  const auto number_in_group = [](const ValueGroup& each) {
    return std::strtold(each.variable.text.c_str(), nullptr);
  };
  std::vector<const ValueGroup*> numbers;
  for (const ValueGroup& each : groups) {
    if (is_plain_number(each)) numbers.push_back(&each);
  }
  if (numbers.size() < kMinNumbersInRange) return;
  sort_by(numbers, [&](const ValueGroup* each) { return number_in_group(*each); });
  document.write(
      0,
      fmt::format("{} different numbers, from {} ({}) to {} ({}).", numbers.size(),
                  numbers.front()->variable.text, holders_of_value(job, numbers.front()->processes),
                  numbers.back()->variable.text, holders_of_value(job, numbers.back()->processes)));
  if (document.shown(groups.size(), kMaxValueRows, kMaxValueRows) == groups.size()) return;
  const long double middle = number_in_group(*numbers[numbers.size() / 2]);
  sort_by(groups, [&](const ValueGroup& each) {
    return std::tuple(is_plain_number(each), each.processes.size(),
                      is_plain_number(each) ? -std::abs(number_in_group(each) - middle) : 0);
  });
}

// "solve() (a.c:12)", with its ranks unless they are all there.
std::vector<std::string> places_of_values(const Job& job) {
  std::map<std::string, std::vector<std::size_t>> places;
  for (std::size_t index = 0; index < job.processes.size(); ++index) {
    const Boxed<Values>& values = job.processes[index].values;
    if (values && values->printed && !values->printed->place.empty())
      places[values->printed->place].push_back(index);
  }
  std::vector<std::string> phrases;
  phrases.reserve(places.size());
  for (const auto& [place, processes] : places)
    phrases.push_back(places.size() == 1
                          ? place
                          : fmt::format("{} on {}", place, holders_of_value(job, processes)));
  return phrases;
}

void write_lag(Document& document, const Job& job) {
  std::vector<std::size_t> processes;
  for (std::size_t index = 0; index < job.processes.size(); ++index) {
    const Boxed<Values>& values = job.processes[index].values;
    if (values && values->printed && values->printed->may_lag &&
        values->printed->variable.is_known())
      processes.push_back(index);
  }
  if (processes.empty()) return;
  document.write(0, fmt::format("Optimized code was running in {}. A value that it changes may be "
                                "newer in a register than this.",
                                holders_of_value(job, processes)));
}

void write_limits_of_folding(Document& document, const std::vector<ValueGroup>& groups) {
  const auto is_partly_compared = [](const ValueGroup& each) {
    return each.variable.digest == 0U && each.processes.size() > 1;
  };
  if (any_of(groups, is_partly_compared)) document.write(0, "Only what is shown was compared.");
  std::set<std::string> cells;
  for (const ValueGroup& each : groups)
    cells.insert(value_cell(each.variable, document.shows_all()));
  if (cells.size() < groups.size())
    document.write(
        0,
        "Values that look alike here differ further on: ask for an element, or a range of them.");
}

}  // namespace

void print_view(Document& document, const Diagnosis& job) {
  std::vector<ValueGroup> groups = fold_printed_values(job);
  if (groups.empty()) return write_unread(document, job);
  const std::vector<std::string> places = places_of_values(job);
  document.write(
      0, Tone::kStrong, groups.front().variable.name,
      places.empty() ? ":" : fmt::format(", in {}:", list_in_words(places, kMaxPlacesOfValues)));
  write_range(document, job, groups);
  const std::size_t shown = document.shown(groups.size(), kMaxValueRows, kMaxValueRows);
  Document::Table table{2, {}, false};
  for (const ValueGroup& each : std::span(groups).first(shown))
    table.rows.push_back(
        {holders_of_value(job, each.processes), value_cell(each.variable, document.shows_all())});
  document.add(std::move(table));
  if (shown < groups.size())
    document.write(
        2, fmt::format("and {}; --all lists them", counted(groups.size() - shown, "more value")));
  write_limits_of_folding(document, groups);
  write_lag(document, job);
  write_unread(document, job);
}

}  // namespace mpiwhy
