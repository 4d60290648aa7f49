// Keeps our variables in what srun exports, and changes nothing else that the tasks get. Both
// `mpiwhy run` and its library use this, the latter after vfork: so it allocates only on the stack.
#pragma once

#include <alloca.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "known/launchers.h"
#include "preload/hold/protocol.h"
#include "preload/hold/string_lists.h"

namespace mpiwhy::preload {

namespace srun {

// A user's variable, and the value that we put in front of the user's.
struct Prefixed {
  std::string_view name;
  std::string_view ours;
};
using Variables = std::array<Prefixed, 2>;

// Whether the next word is the option's value. An unknown long option is taken to have one.
inline bool takes_next_word(std::string_view option) {
  constexpr std::string_view kShortWithValue = "AaBbCcDdeGiJLMmNnopqrSTtWwx";
  constexpr std::string_view kLongWithout =
      " bcast compress contiguous disable-status exact exclusive external-launcher hold immediate "
      "kill-on-bad-exit label multi-prog nice no-allocate no-kill overcommit overlap oversubscribe "
      "preserve-env propagate pty quiet quit-on-interrupt reboot resv-ports send-libs spread-job "
      "test-only unbuffered use-min-nodes verbose wait-for-children whole x11 ";
  if (!option.starts_with("--")) return option.find_first_of(kShortWithValue) == option.size() - 1;
  const std::string_view name = after(option, 2);
  for (std::size_t at = 0; (at = kLongWithout.find(name, at + 1)) != std::string_view::npos;) {
    if (kLongWithout[at - 1] == ' ' && after(kLongWithout, at + name.size()).starts_with(' '))
      return false;
  }
  return name.find('=') == std::string_view::npos;
}

// Calls visit(index, offset) for the list of each --export, but not in a program's own arguments.
template <typename Visit>
void each_list(Strings words, Visit visit) {
  bool is_in_options = true;
  for (std::size_t i = 1; words[i] != nullptr; ++i) {
    const std::string_view word = words[i];
    is_in_options = word == ":" || (is_in_options && word.starts_with('-') && word != "--");
    if (!is_in_options || word == ":") continue;
    const std::string_view name(word.data(), std::min(word.find('='), word.size()));
    const bool is_export =
        name.starts_with("--exp") && std::string_view("--export").starts_with(name);
    if (is_export && name != word) visit(i, name.size() + 1);
    if (!takes_next_word(word) || words[i + 1] == nullptr || words[i + 1][0] == '-') continue;
    ++i;
    if (is_export) visit(i, 0);
  }
}

inline bool is_keyword(std::string_view item, std::string_view keyword) {
  return item.size() == keyword.size() &&
         strncasecmp(item.data(), keyword.data(), item.size()) == 0;
}

// Calls visit(opening quote, rest) for each item. As for srun, NONE ends the list.
template <typename Visit>
void each_item(std::string_view list, Visit visit) {
  while (!list.empty()) {
    std::size_t end = 0;
    for (char quote = 0; end < list.size() && (quote != 0 || list[end] != ','); ++end) {
      if (list[end] == quote || (quote == 0 && (list[end] == '"' || list[end] == '\'')))
        quote = quote == 0 ? list[end] : '\0';
    }
    const std::string_view item(list.data(), end);
    if (is_keyword(item, "NONE")) return;
    const std::size_t quotes = item.starts_with('"') || item.starts_with('\'') ? 1 : 0;
    if (!item.empty()) visit(std::string_view(item.data(), quotes), after(item, quotes));
    list = after(list, end + 1);
  }
}

inline bool assigns(std::string_view item, std::string_view name) {
  return item.starts_with(name) && after(item, name.size()).starts_with('=');
}

inline bool names(std::string_view list, std::string_view name) {
  bool found = false;
  each_item(list, [&](auto, auto item) { found = found || item == name || assigns(item, name); });
  return found;
}

inline bool has_all(std::string_view list) {
  bool found = false;
  each_item(list, [&](auto, auto item) { found = found || is_keyword(item, "ALL"); });
  return found;
}

// Gives append() the pieces of the new list. A variable that the list lacked is added with only our
// value, since the user did not want theirs exported.
template <typename Append>
void write_list(std::string_view list, const Variables& variables, Append append) {
  std::string_view comma;
  const auto start_item = [&] {
    append(comma);
    comma = ",";
  };
  const auto assign = [&](const Prefixed& variable) {
    for (const std::string_view part : {variable.name, std::string_view("="), variable.ours})
      append(part);
  };
  each_item(list, [&](std::string_view quote, std::string_view item) {
    start_item();
    append(quote);
    for (const Prefixed& each : variables) {
      const std::string_view value = after(item, each.name.size() + 1);
      if (!assigns(item, each.name) || value.starts_with(each.ours)) continue;
      assign(each);
      append(":");
      return append(value);
    }
    append(item);
  });
  if (has_all(list)) return;
  for (const Prefixed& each : variables) {
    if (names(list, each.name)) continue;
    start_item();
    assign(each);
  }
  start_item();
  append(kVariable);
}

// With ALL, a variable in srun's own environment overrides the list's assignment. Returns whether
// the entry would do so, although only we have set it.
inline bool would_hide(std::string_view entry, std::string_view list, const Variables& variables) {
  bool hides = false;
  for (const Prefixed& each : variables) {
    if (!assigns(entry, each.name) || after(entry, each.name.size() + 1) != each.ours) continue;
    each_item(list, [&](auto, auto item) { hides = hides || assigns(item, each.name); });
  }
  return hides && has_all(list);
}

}  // namespace srun

// Returns call(arguments, environment), with both as they are unless the program is srun.
template <typename Call>
int with_srun_exports(std::string_view program, Strings arguments, Strings environment,
                      std::string_view libraries, Call call) {
  const std::size_t count = count_of(arguments);
  const Launcher& launcher = launcher_of_program(after(program, program.rfind('/') + 1));
  if (launcher.exports.kind != Exports::Kind::kSrunOption || count == 0 || libraries.empty() ||
      libraries.find_first_of(",'\"") != std::string_view::npos ||
      value_in(environment, kVariable) == nullptr)
    return call(arguments, environment);

  const srun::Variables variables = {{{"LD_PRELOAD", libraries}, {"ASAN_OPTIONS", kAsanOption}}};
  std::size_t lists = 0;
  std::size_t room = 0;
  const auto measure = [&](std::string_view start, std::string_view list) {
    ++lists;
    room += start.size() + 1;
    srun::write_list(list, variables, [&](std::string_view part) { room += part.size(); });
  };
  srun::each_list(arguments, [&](std::size_t index, std::size_t offset) {
    measure({arguments[index], offset}, arguments[index] + offset);
  });
  // sbatch --export=NONE leaves this to the job's steps.
  const char* inherited = value_in(environment, "SRUN_EXPORT_ENV");
  if (inherited == nullptr) inherited = value_in(environment, "SLURM_EXPORT_ENV");
  constexpr std::string_view kOption = "--export=";
  const bool adds_option = lists == 0 && inherited != nullptr && *inherited != '\0';
  if (adds_option) measure(kOption, inherited);
  if (lists == 0) return call(arguments, environment);

  auto* text = static_cast<char*>(alloca(room));
  auto** words = static_cast<char**>(alloca((count + 2) * sizeof(char*)));
  std::size_t entries = count_of(environment);
  auto** kept = static_cast<char**>(alloca((entries + 1) * sizeof(char*)));
  std::copy_n(environment, entries, kept);
  words[0] = arguments[0];
  std::copy_n(arguments + 1, count, words + (adds_option ? 2 : 1));
  const auto rewrite = [&](std::size_t index, std::string_view start, std::string_view list) {
    const auto append = [&](std::string_view part) {
      text = std::copy(part.begin(), part.end(), text);
    };
    words[index] = text;
    append(start);
    srun::write_list(list, variables, append);
    *text++ = '\0';
    const auto hides = [&](const char* entry) { return srun::would_hide(entry, list, variables); };
    entries = std::remove_if(kept, kept + entries, hides) - kept;
  };
  if (adds_option) rewrite(1, kOption, inherited);
  srun::each_list(arguments, [&](std::size_t index, std::size_t offset) {
    rewrite(index, {arguments[index], offset}, arguments[index] + offset);
  });
  kept[entries] = nullptr;
  return call(words, kept);
}

}  // namespace mpiwhy::preload
