// The saved form of a job: for --save, and for what one node tells another. See
// docs/development.md.
#pragma once

#include <string>
#include <string_view>

#include "snapshot/deduplication.h"
#include "snapshot/job.h"

namespace mpiwhy {

inline constexpr std::string_view kSnapshotMagic = R"({"mpiwhy_snapshot":)";

// What was read. The findings are left out: they are made anew from that.
std::string encode_job(const Job& job);

// A damaged rank is listed as unread, under `source`. Throws if nothing can be read.
Job decode_job(std::string_view text, const std::string& source);
// For the answers of many nodes: ranks share what is alike with all others of that pool.
Job decode_job(std::string_view text, const std::string& source, SharingPool& pool);

}  // namespace mpiwhy
