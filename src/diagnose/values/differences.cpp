#include "diagnose/values/differences.h"

#include <cstdlib>
#include <set>

#include "base/containers.h"
#include "base/rank_set.h"
#include "base/text.h"
#include "wording/values.h"

namespace mpiwhy {
namespace {

constexpr std::size_t kMaxDifferences = 3;
// A number that differs in all ranks stands out only this many of their spreads away from them.
constexpr double kSpreadsOfOutlier = 3;

struct RankFrame {
  int rank = 0;
  bool is_blamed = false;
  const FrameValues* frame = nullptr;
};

struct RankValue {
  int rank = 0;
  bool is_blamed = false;
  const Variable* variable = nullptr;
};

// Each rank's innermost frame of the same function.
std::vector<RankFrame> frames_like(const Job& job, const std::vector<std::size_t>& blamed,
                                   const FrameValues& model) {
  std::vector<bool> is_blamed(job.processes.size());
  for (const std::size_t index : blamed) is_blamed.at(index) = true;
  const Snapshot& first = job.processes.at(blamed.front());
  std::vector<RankFrame> found = {{first.rank.value_or(0), true, &model}};
  for (std::size_t index = 0; first.rank && index < job.processes.size(); ++index) {
    const Snapshot& process = job.processes[index];
    if (&process == &first || !process.values || !process.rank || process.job != first.job)
      continue;
    const FrameValues* frame = find_first(process.values->frames, [&](const FrameValues& each) {
      return each.function == model.function && each.file == model.file;
    });
    if (frame != nullptr) found.push_back({*process.rank, is_blamed[index], frame});
  }
  return found;
}

bool is_comparable(const Variable& variable) {
  return variable.role != Variable::Role::kUnset && !brief_value(variable).empty();
}

std::vector<RankValue> values_like(const std::vector<RankFrame>& frames, const Variable& model) {
  std::vector<RankValue> found;
  for (const RankFrame& each : frames) {
    const Variable* variable = find_first(each.frame->variables, [&](const Variable& other) {
      return other.declared_at == model.declared_at && other.name == model.name;
    });
    if (variable != nullptr && is_comparable(*variable))
      found.push_back({each.rank, each.is_blamed, variable});
  }
  return found;
}

template <typename Test>
std::vector<RankValue> those_where(std::vector<RankValue> values, Test test) {
  std::erase_if(values, std::not_fn(test));
  return values;
}

std::string ranks_phrase(const std::vector<RankValue>& values) {
  std::vector<int> ranks;
  ranks.reserve(values.size());
  for (const RankValue& each : values) ranks.push_back(each.rank);
  std::sort(ranks.begin(), ranks.end());
  return ranks_in_words(ranks);
}

bool is_number(const RankValue& value) {
  return value.variable->kind == Variable::Kind::kInteger ||
         (value.variable->kind == Variable::Kind::kReal && !value.variable->first_nan);
}

double number_of(const RankValue& value) {
  return std::strtod(value.variable->text.c_str(), nullptr);
}

std::size_t count_distinct(const std::vector<RankValue>& values) {
  std::set<std::string> distinct;
  for (const RankValue& each : values) distinct.insert(brief_value(*each.variable));
  return distinct.size();
}

std::pair<RankValue, RankValue> extremes_of(const std::vector<RankValue>& values) {
  const auto [low, high] =
      std::minmax_element(values.begin(), values.end(),
                          [](const auto& a, const auto& b) { return number_of(a) < number_of(b); });
  return {*low, *high};
}

// "8 on ranks 1-3", "8 to 9 on ranks 1-3".
std::string others_phrase(const std::vector<RankValue>& others) {
  std::string value = brief_value(*others.front().variable);
  if (count_distinct(others) > 1) {
    const auto [low, high] = extremes_of(others);
    value = all_of(others, is_number)
                ? fmt::format("{} to {}", low.variable->text, high.variable->text)
                : "not";
  }
  return fmt::format("{} on {}", value, ranks_phrase(others));
}

bool stands_out(const RankValue& own, const std::vector<RankValue>& others) {
  const std::size_t distinct = count_distinct(others);
  const Variable& variable = *own.variable;
  // Two ranks' results differ as a matter of course.
  const bool is_result = variable.kind == Variable::Kind::kReal &&
                         variable.role != Variable::Role::kInCondition &&
                         !variable.text.ends_with("inf");
  if (distinct == 1) return !is_result || others.size() > 1;
  if (!is_number(own) || !all_of(others, is_number)) return false;
  const auto [low, high] = extremes_of(others);
  const double distance =
      std::max(number_of(low) - number_of(own), number_of(own) - number_of(high));
  if (variable.kind == Variable::Kind::kInteger && distinct * 2 <= others.size())
    return distance > 0;
  return distance > kSpreadsOfOutlier * (number_of(high) - number_of(low));
}

std::string nan_phrase(const std::vector<RankValue>& values, bool is_rank) {
  const auto has_nan = [](const RankValue& each) { return each.variable->first_nan.has_value(); };
  const Variable& own = *values.front().variable;
  const bool is_array = !own.first_nan->empty();
  std::string text =
      is_array ? fmt::format("`{}` holds a NaN", own.name) : value_phrase(own.name, "NaN");
  if (is_rank) text += " on " + ranks_phrase(those_where(values, has_nan));
  const std::vector<RankValue> others = those_where(values, std::not_fn(has_nan));
  if (is_array) {
    const bool is_alone = others.size() + 1 == values.size();
    return text + fmt::format(", the first at `{}{}`{}", own.name, *own.first_nan,
                              is_alone ? "" : fmt::format(" on rank {}", values.front().rank));
  }
  return others.empty() ? text : text + ", and " + others_phrase(others);
}

// The first value is that of the rank that the report shows.
std::optional<std::string> difference_phrase(const std::vector<RankValue>& values) {
  const auto is_own_rank = [](const RankValue& each) {
    return each.variable->text == std::to_string(each.rank);
  };
  if (all_of(values, is_own_rank)) return std::nullopt;
  const std::string own = brief_value(*values.front().variable);
  const auto is_alike = [&](const RankValue& each) { return brief_value(*each.variable) == own; };
  const std::vector<RankValue> alike = those_where(values, is_alike);
  const std::vector<RankValue> others = those_where(values, std::not_fn(is_alike));
  if (others.empty() || !all_of(alike, &RankValue::is_blamed) ||
      !stands_out(values.front(), others))
    return std::nullopt;
  return fmt::format("{} on {}, and {}", value_phrase(values.front().variable->name, own),
                     ranks_phrase(alike), others_phrase(others));
}

// The lower, the more it tells.
int order_of(const Variable& variable) {
  if (variable.first_nan) return variable.first_nan->empty() ? 0 : 1;
  return (variable.kind == Variable::Kind::kReal ? 4 : 2) +
         (variable.role == Variable::Role::kInCondition || variable.is_on_line ? 0 : 1);
}

}  // namespace

std::vector<std::string> differences_of(const Job& job, const std::vector<std::size_t>& blamed,
                                        std::span<const FrameValues> frames) {
  std::vector<std::pair<int, std::string>> found;
  std::set<std::pair<std::string, std::string>> seen;  // A caller often has it under the same name.
  const bool is_rank = job.processes.at(blamed.front()).rank.has_value();
  for (const FrameValues& frame : frames) {
    const std::vector<RankFrame> alike = frames_like(job, blamed, frame);
    for (const Variable& variable : frame.variables) {
      if (!is_comparable(variable)) continue;
      const std::vector<RankValue> values = values_like(alike, variable);
      const auto phrase =
          variable.first_nan ? nan_phrase(values, is_rank) : difference_phrase(values);
      const std::string member = variable.name.substr(variable.name.find_last_of(".>%") + 1);
      if (!phrase || !seen.emplace(member, variable.text).second) continue;
      found.emplace_back(
          order_of(variable),
          &frame == frames.data() ? *phrase : fmt::format("in {}, {}", frame.function, *phrase));
    }
  }
  sort_by(found, &std::pair<int, std::string>::first);
  std::vector<std::string> lines;
  for (auto& [order, line] : std::span(found).first(std::min(found.size(), kMaxDifferences)))
    lines.push_back(std::move(line));
  return lines;
}

bool is_tested_nan(const Variable& variable) {
  return variable.first_nan && variable.first_nan->empty() &&
         variable.role == Variable::Role::kInCondition;
}

std::optional<std::string> find_nan_in_condition(const Job& job) {
  for (std::size_t index = 0; index < job.processes.size(); ++index) {
    const Snapshot& process = job.processes[index];
    if (!process.values) continue;
    for (const FrameValues& frame : process.values->frames) {
      const Variable* variable = find_first(frame.variables, is_tested_nan);
      if (variable == nullptr) continue;
      return fmt::format(
          "In {} ({}), {}. A condition there tests it, and every comparison with a NaN but != is "
          "false: a loop may never end.",
          frame.function, place_of(frame),
          nan_phrase(values_like(frames_like(job, {index}, frame), *variable),
                     process.rank.has_value()));
    }
  }
  return std::nullopt;
}

}  // namespace mpiwhy
