// The lists on which ptmalloc keeps small freed chunks, which its headers still show as in use.
#pragma once

#include <optional>
#include <string>

#include "inspect/allocator/ptmalloc_arenas.h"
#include "inspect/allocator/ptmalloc_chunks.h"

namespace mpiwhy {

// A sentence that names the tcache or fast bin that holds the chunk, if one does.
std::optional<std::string> find_in_free_lists(Process& process, const Arena* arena,
                                              const Chunk& chunk);

// A block that is on these lists twice, or on a list and in a bin: a second free that glibc
// did not notice.
std::optional<Address> find_block_freed_twice(Process& process, const Ptmalloc& allocator);

}  // namespace mpiwhy
