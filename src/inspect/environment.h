// A process's environment.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "target/memory.h"

namespace mpiwhy {

using Environment = std::map<std::string, std::string, std::less<>>;

// Of NAME=VALUE strings, each ended by a zero byte.
Environment parse_environment(std::string_view strings);

Environment own_environment();

// As the process started with it. Nothing if the top of the main stack cannot be read.
std::optional<Environment> initial_environment(const ProcessState& state, Memory& memory);

// As setenv has left it. `environ` is the address of libc's variable of that name.
std::optional<Environment> current_environment(Memory& memory, Address environ);

std::optional<std::string> variable(const Environment& environment, std::string_view name);

// As NAME=VALUE strings.
std::vector<std::string> entries_of(const Environment& environment);

}  // namespace mpiwhy
