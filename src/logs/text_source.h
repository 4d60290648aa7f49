// The text of a log, block by block, in UTF-8.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "target/unpacker.h"

namespace mpiwhy::logs {

// Throws if the content is not text. Returns why the end is missing, if it is.
std::optional<std::string> read_text(Unpacker& bytes,
                                     const std::function<void(std::string_view)>& take);

}  // namespace mpiwhy::logs
