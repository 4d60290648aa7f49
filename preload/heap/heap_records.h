// What `mpiwhy run --heap` keeps in a process, as the engine reads it. This is a stored format,
// since cores hold it: any change of layout needs a new version, and a reader for the old one.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace mpiwhy::heap {

using Word = std::uint64_t;

inline constexpr std::string_view kLibrary = "libmpiwhy-heap.so";
inline constexpr std::string_view kSymbol = "mpiwhy_heap_records";
inline constexpr Word kMagic = 0x504859485749504d;  // "MPIWHYHP"
inline constexpr std::uint32_t kVersion = 1;

// These follow the settings in MPIWHY_RUN, or are the value of MPIWHY_HEAP.
inline constexpr std::string_view kGuardWord = "guard";
inline constexpr std::string_view kWatchWord = "-watch-";  // and a size in bytes

inline constexpr Word kPage = 4096;  // the smallest that there is
inline constexpr Word kAlignment = 16;

// As a pointer each of these words is invalid, and as a double it is a NaN. A freed block is filled
// with its own address under the tag, so a pointer that was read from it tells which block it was.
inline constexpr Word kRedZoneWord = 0xfffb'fbfb'fbfb'fbfb;
inline constexpr Word kFreedTag = 0xfffd'0000'0000'0000;
inline constexpr Word kTagMask = 0xffff'0000'0000'0000;
inline constexpr Word kFrontZone = 16;
inline constexpr Word kMaxBackZone = 256;
inline constexpr Word kPartlyFilled = 256;  // how much of a kPartlyFilled block is filled

enum class BlockState : std::uint8_t { kNone, kLive, kFilled, kPartlyFilled };

// The last two states are those of a freed block in quarantine.
struct BlockEntry {
  Word size : 37;
  Word site : 17;
  Word front_shift : 4;  // the allocator's block starts 8 << this before it; 0 if it is guarded
  Word heap : 2;
  Word state : 2;
  Word is_in_upper_half : 1;  // of its granule
  Word was_in_request : 1;
};
inline constexpr Word kMaxBlockSize = (Word{1} << 37U) - 1;

struct Block {
  Word start = 0;
  BlockEntry entry = {};

  explicit operator bool() const { return entry.state != 0; }
  BlockState state() const { return static_cast<BlockState>(entry.state); }
  bool is_live() const { return state() == BlockState::kLive; }
  bool is_guarded() const { return entry.front_shift == 0; }
  Word size() const { return entry.size; }
  Word end() const { return start + size(); }
  Word guard_page() const { return (end() + kPage - 1) & ~(kPage - 1); }
  Word back_zone() const {
    return is_guarded() ? std::min(guard_page() - end(), kMaxBackZone)
                        : std::clamp((size() / 8) & ~(kAlignment - 1), kAlignment, kMaxBackZone);
  }
  // The bytes that hold kFreedTag. A guarded block is made inaccessible instead.
  Word filled() const {
    if (is_live() || is_guarded()) return 0;
    return state() == BlockState::kFilled ? size() : std::min(size(), kPartlyFilled);
  }
};

// The block map has three levels: regions, chunks and granules. No two blocks start in one granule.
inline constexpr unsigned kRegionShift = 30;
inline constexpr unsigned kChunkShift = 14;
inline constexpr unsigned kGranuleShift = 5;
inline constexpr Word kChunksInRegion = Word{1} << (kRegionShift - kChunkShift);
inline constexpr Word kGranulesInChunk = Word{1} << (kChunkShift - kGranuleShift);

struct Chunk {
  Word entries;  // the address of one BlockEntry for each granule, or 0
  Word cover;    // the start of the latest block that reached into it from below
};

// `Read` gives the word at an address, so the library and the engine share these searches.
template <typename Read>
struct BlockMap {
  Word regions;
  Word region_count;  // enough for all of the architecture's addresses
  Read read;

  // The address of its Chunk, or 0.
  Word chunk_of(Word address) const {
    const Word index = address >> kRegionShift;
    const Word chunks = index < region_count ? read(regions + index * sizeof(Word)) : 0;
    return chunks == 0 ? 0 : chunks + (address >> kChunkShift) % kChunksInRegion * sizeof(Chunk);
  }

  // The address of its BlockEntry, or 0.
  Word entry_of(Word address) const {
    const Word chunk = chunk_of(address);
    const Word entries = chunk != 0 ? read(chunk) : 0;
    return entries == 0 ? 0
                        : entries + (address >> kGranuleShift) % kGranulesInChunk * sizeof(Word);
  }

  static Block block_in(Word granule, Word bits) {
    const auto entry = std::bit_cast<BlockEntry>(bits);
    return {(granule << kGranuleShift) + entry.is_in_upper_half * kAlignment, entry};
  }

  Block starting_at(Word address) const {
    const Word entry = entry_of(address);
    const Block block = block_in(address >> kGranuleShift, entry != 0 ? read(entry) : 0);
    return block.start == address ? block : Block();
  }

  // The block that holds the address, or whose red zones do.
  Block around(Word address) const {
    if (const Block next = starting_at((address | (kAlignment - 1)) + 1)) return next;
    Block below;
    Word entry = entry_of(address);
    for (Word granule = address >> kGranuleShift; entry != 0; --granule, entry -= sizeof(Word)) {
      below = block_in(granule, read(entry));
      if (below || granule % kGranulesInChunk == 0) break;
    }
    if (const Word chunk = below ? 0 : chunk_of(address))
      below = starting_at(read(chunk + sizeof(Word)));
    return below && address - below.start < below.size() + below.back_zone() ? below : Block();
  }

  // In address order, until visit() is false.
  template <typename Visit>
  void each_block(Visit visit) const {
    for (Word region = 0; region < region_count; ++region) {
      const Word chunks = read(regions + region * sizeof(Word));
      for (Word index = 0; chunks != 0 && index < kChunksInRegion; ++index) {
        const Word entries = read(chunks + index * sizeof(Chunk));
        const Word first = (region * kChunksInRegion + index) * kGranulesInChunk;
        for (Word at = 0; entries != 0 && at < kGranulesInChunk; ++at) {
          const Block block = block_in(first + at, read(entries + at * sizeof(Word)));
          if (block && !visit(block)) return;
        }
      }
    }
  }
};

// Whose code a frame is.
enum class Owner : std::uint8_t { kProgram, kLibrary, kRuntime, kMpi };

// A stack on which blocks were allocated or freed. Site 0 stands for an unknown one. Of each run of
// frames in MPI or a language's runtime, only the outermost is kept.
struct Site {
  Word hash;
  std::uint32_t depth;
  std::uint32_t owner;  // of the innermost frame that is no runtime's
  std::array<Word, 14> return_addresses;
};
inline constexpr Word kMaxSites = Word{1} << 17U;

struct SiteCounts {
  Word live_bytes;
  Word allocations;
  Word releases;        // of the blocks that were allocated here
  Word reported_bytes;  // when the monitor was last told of its growth
};

struct FreedBlock {
  Word start;
  BlockEntry entry;
  std::uint32_t site;
  std::uint32_t is_held;  // it has not gone back to its allocator
};

// The latest frees of some of the threads. The blocks from `released` on are still held back.
struct Quarantine {
  Word lock;
  Word added;
  Word released;
  Word held_bytes;
  std::array<FreedBlock, 8192> ring;
};
inline constexpr Word kQuarantines = 9;  // the last is for guarded blocks

// The memory that one MPI call uses of one of its buffers.
struct BufferNote {
  std::array<char, 24> call;  // without MPI_
  std::array<char, 16> parameter;
  std::array<char, 24> datatype;  // its name, if it has one
  Word start;
  Word end;
  Word count;
  Word ranks;  // by which the count is multiplied; 0 if the call lists counts and displacements
  Word element_bytes;
  Word site;
  // For a buffer on the stack: where its function is, its CFA, and the end of its variables.
  Word frame_pc;
  Word frame_address;
  Word frame_end;
};

struct Misuse {
  enum Kind : std::uint32_t {
    kNone,
    kDamage,   // to the block's red zones, or to its filling after it was freed
    kWatched,  // a watchpoint saw the write, at `address`
    kSecondFree,
    kInteriorFree,  // of `address`
    kFreeThroughFreed,
    kForeignFree,  // by the allocator at `address`; the call is passed on
    kBufferTooSmall,
    kBufferFreed,
    kFreedInRequest,
    kFrameLeftInRequest,
  };

  std::uint32_t kind;
  std::int32_t tid;
  Block block;
  Word address;
  Word site;  // of the call that noticed it
  BufferNote buffer;
};

// A slot or a symbol that led to `destination` now leads to `stub`.
struct Hook {
  Word stub;
  Word destination;
};

enum class Mode : std::uint8_t { kOff, kRedZones, kGuard };

struct alignas(kPage) HeapRecords {
  Word magic = kMagic;
  std::uint32_t version = kVersion;
  std::uint32_t size = sizeof(HeapRecords);

  Word mode = 0;
  Word watched_size = 0;
  Word has_watchpoints = 0;
  std::array<Word, 4> allocators = {};  // the malloc of each
  Word unfollowed_allocator = 0;        // the malloc of one that cannot be followed

  // The addresses of the tables, which `tables` spans.
  Word regions = 0;
  Word sites = 0;
  Word site_counts = 0;
  Word quarantines = 0;
  Word buffer_notes = 0;  // of the buffers outside the heap, which need debug information to judge
  std::array<Word, 2> tables = {};

  Word used_sites = 1;
  Word guarded_blocks = 0;  // so far
  Word unguarded_blocks = 0;

  Misuse misuse = {};  // for which the process was stopped
  Misuse foreign_free = {};
  std::array<Hook, 256> hooks = {};
};
inline constexpr Word kBufferNotes = 1024;

static_assert(sizeof(BlockEntry) == sizeof(Word) && sizeof(Site) == 128 && sizeof(Misuse) == 176 &&
              sizeof(HeapRecords) == 2 * kPage);
static_assert(offsetof(HeapRecords, regions) == 80 && offsetof(HeapRecords, misuse) == 160 &&
              offsetof(HeapRecords, hooks) == 512);

}  // namespace mpiwhy::heap
