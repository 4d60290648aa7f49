// Files by their build id, from the servers that DEBUGINFOD_URLS names.
#pragma once

#include <optional>
#include <string>

namespace mpiwhy {

enum class Served { kProgram, kDebugFile };

// The path in the client's cache. Nothing without that variable, or without libdebuginfod.
std::optional<std::string> ask_debuginfod(Served what, const std::string& build_id);

// A sentence to append to a reason, if the servers have taken too long; else empty.
std::string debuginfod_remark();

}  // namespace mpiwhy
