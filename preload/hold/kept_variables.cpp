#include "preload/hold/kept_variables.h"

#include <linux/limits.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>

#include "known/launchers.h"
#include "preload/hold/library_files.h"
#include "preload/hold/protocol.h"

namespace mpiwhy::preload {
namespace {

constexpr std::size_t kMaxKept = 48;

// A program that sets its title overwrites the original strings.
constinit std::array<char, 8 * PATH_MAX> kept_text{};
constinit std::size_t text_size = 0;
constinit std::array<char*, kMaxKept + 1> kept{};
constinit std::size_t kept_size = 0;
constinit bool is_hidden = false;

// Null if there is no room.
char* store(EnvironmentCopy::Parts parts) {
  std::size_t size = 1;
  for (const std::string_view part : parts) size += part.size();
  if (size > kept_text.size() - text_size) return nullptr;
  char* start = &kept_text[text_size];
  char* end = start;
  for (const std::string_view part : parts) end = std::copy(part.begin(), part.end(), end);
  text_size += size;
  return start;
}

void keep(EnvironmentCopy::Parts parts) {
  const std::size_t count = count_of(kept.data());
  if (count < kMaxKept) kept[count] = store(parts);
  kept_size = text_size;
}

const char* outer_value(Strings environment, std::string_view name) {
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    if (std::strncmp(*environment, kOuterPrefix.data(), kOuterPrefix.size()) != 0) continue;
    const std::array<char*, 2> one = {*environment + kOuterPrefix.size(), nullptr};
    if (const char* value = value_in(one.data(), name)) return value;
  }
  return nullptr;
}

void keep_launcher_variable(std::string_view name) {
  if (name.empty() || outer_value(kept.data(), name) != nullptr) return;
  const char* value = value_in(environ, name);
  if (value == nullptr) value = outer_value(environ, name);
  if (value != nullptr) keep({kOuterPrefix, name, "=", value});
}

// A launcher's own rank, in an outer job, is not that of the processes that it starts.
void keep_launcher_variables(bool is_in_launcher) {
  const auto keep_each = [](WordList names) {
    any_word(names, [](std::string_view name) {
      keep_launcher_variable(name);
      return false;
    });
  };
  for (const Launcher& launcher : kLaunchers) {
    const RankVariables& row = launcher.variables;
    if (launcher.has_scheduler()) keep_each(row.host);
    if (is_in_launcher) continue;
    for (const WordList names : {row.rank, row.size, row.required, row.local_size, row.node_count,
                                 row.job, row.cluster, row.host, row.launcher_port})
      keep_each(names);
  }
}

std::string_view leading_libraries(std::string_view preload) {
  std::size_t end = 0;
  while (end < preload.size()) {
    const std::size_t next = std::min(preload.find(':', end), preload.size());
    if (preload.find("/libmpiwhy-", end) >= next) break;
    end = next + 1;
  }
  return {preload.data(), end != 0 ? end - 1 : 0};
}

// The entry as the wrapper had made it: null if only we have set it.
char* without_ours(char* entry, std::string_view name, std::string_view ours) {
  const std::string_view value = after(entry, name.size() + 1);
  const std::string_view rest = after_items(value, ours);
  if (rest.empty() && !value.ends_with(':')) return nullptr;
  char* shorter = store({name, "=", rest});
  return shorter != nullptr ? shorter : entry;
}

// In place, as unsetenv does it: main() is given this same array. The strings stay, for the engine.
void hide_variables(bool leaves_exports) {
  char** next = environ;
  for (char** each = environ; *each != nullptr; ++each) {
    const std::string_view entry = *each;
    const std::string_view name(entry.data(), std::min(entry.find('='), entry.size()));
    char* shown = *each;
    if (name == kHiddenVariable || name == kContainerVariable || name.starts_with(kOuterPrefix)) {
      shown = nullptr;
    } else if (!leaves_exports) {
      if (name == kVariable) shown = nullptr;
      if (name == kPreloadVariable) shown = without_ours(shown, name, our_libraries());
      if (name == kAsanVariable && after(entry, name.size() + 1).starts_with(kAsanOption))
        shown = without_ours(shown, name, kAsanOption);
    }
    if (shown != nullptr) *next++ = shown;
  }
  while (*next != nullptr) *next++ = nullptr;
}

// A launcher copies its environment to other nodes, where only the real paths mean anything.
void show_real_paths(std::string_view preload) {
  const std::string_view rest = after_items(preload, our_libraries());
  for (char** each = environ; *each != nullptr; ++each) {
    if (*each + kPreloadVariable.size() + 1 != preload.data()) continue;
    if (char* entry =
            store({kPreloadVariable, "=", our_libraries(), rest.empty() ? "" : ":", rest}))
      *each = entry;
  }
}

}  // namespace

void keep_our_variables() {
  const char* run = value_in(environ, kVariable);
  const char* hidden = value_in(environ, kHiddenVariable);
  const std::string_view preload = or_empty(value_in(environ, kPreloadVariable));
  keep({kHiddenVariable, "=", hidden != nullptr ? hidden : leading_libraries(preload)});
  if (run == nullptr) return;
  keep({kVariable, "=", run});
  if (const char* pid = value_in(environ, kContainerVariable)) keep({kContainerVariable, "=", pid});
  const bool is_in_launcher = is_launcher(program_invocation_short_name);
  keep_launcher_variables(is_in_launcher);
  is_hidden = hidden != nullptr;
  if (!is_hidden) return;
  adopt_libraries(preload);
  const bool leaves_exports = is_in_launcher && are_library_paths_ours();
  if (leaves_exports) show_real_paths(preload);
  hide_variables(leaves_exports);
}

Strings kept_variables() { return kept.data(); }

std::size_t size_of_kept_variables() { return kept_size; }

const char* kept_value(std::string_view name) { return value_in(kept.data(), name); }

bool are_variables_hidden() { return is_hidden; }

std::string_view our_libraries() { return or_empty(kept_value(kHiddenVariable)); }

const char* launcher_value(std::string_view name) {
  if (name.empty()) return nullptr;
  const char* value = value_in(environ, name);
  return value != nullptr ? value : outer_value(kept.data(), name);
}

int container_starter() {
  const std::string_view text = or_empty(kept_value(kContainerVariable));
  int pid = 0;
  std::from_chars(text.data(), text.data() + text.size(), pid);
  return pid;
}

}  // namespace mpiwhy::preload
