// The text of a log, block by block: unpacked, and in UTF-8.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace mpiwhy::logs {

inline constexpr std::size_t kBlockSize = 256 * 1024;

// `start` has been read from the descriptor already. Throws if the content is not text. Returns
// why the end is missing, if it is.
std::optional<std::string> read_text(int descriptor, std::string_view start,
                                     const std::function<void(std::string_view)>& take);

}  // namespace mpiwhy::logs
