// The stored fields of a misuse of memory, of the heap's use and of a clash.
#pragma once

#include "snapshot/clash.h"
#include "snapshot/heap.h"
#include "store/crash_fields.h"

namespace mpiwhy {

MPIWHY_STORED(BufferUse, call, parameter, datatype, range, count, ranks, element_bytes, site);
MPIWHY_STORED_ENUM(
    MemoryMisuse::Kind,
    "overrun, underrun, negative-length, touched-freed, through-freed, second-free, interior-free, "
    "buffer-too-small, buffer-freed, freed-in-request, frame-left-in-request");
MPIWHY_STORED_ENUM(MemoryMisuse::Link, "none, inferred, fault, stopped");
MPIWHY_STORED(MemoryMisuse, kind, link, certainty, storage, access, touched, is_caught_in_act,
              contents, noticed, buffer, notes);

MPIWHY_STORED(AllocatorUse, path, in_use, held, unknown_because);
MPIWHY_STORED(BlockGroup, blocks, bytes, unreachable, releases, name, site);
MPIWHY_STORED(Growth, from, to, seconds, samples);
MPIWHY_STORED_ENUM(HeapUse::Mode, "plain, red-zones, guard");
MPIWHY_STORED(HeapUse, mode, guarded_blocks, unguarded_blocks, watched_size, allocators, sites,
              libraries, sizes, mpi_objects, was_searched, growth, lacks_watchpoints);

MPIWHY_STORED_ENUM(Clash::Kind, "function, variable, destroyed-twice, c++-runtime, string-abi");
MPIWHY_STORED(Clash, kind, symbols, symbol_count, user, provider, expected, difference, link,
              certainty);

}  // namespace mpiwhy
