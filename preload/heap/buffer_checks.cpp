#include "preload/heap/buffer_checks.h"

#include <optional>

#include "preload/common/loaded_modules.h"
#include "preload/heap/block_map.h"
#include "preload/heap/hooks.h"

namespace mpiwhy::heap {
namespace {

// Its public functions, past any hook. A handle is a pointer or an int; either fits a word.
struct MpiLibrary {
  int (*initialized)(int*);
  int (*finalized)(int*);
  int (*extent)(Word, std::int64_t*, std::int64_t*);
  int (*true_extent)(Word, std::int64_t*, std::int64_t*);
  int (*type_name)(Word, char*, int*);
  int (*envelope)(Word, int*, int*, int*, int*);
  int (*large_envelope)(Word, std::int64_t*, std::int64_t*, std::int64_t*, std::int64_t*, int*);
  int (*is_inter)(Word, int*);
  int (*size)(Word, int*);
  int (*rank)(Word, int*);
  // Open MPI's objects start with their class. For the MPICH family these are 0.
  Word datatype_class;
  Word predefined_datatype_class;
  Word communicator_class;
  Word null_datatype;
  Word null_communicator;
};

constinit MpiLibrary mpi{};
constinit bool has_notes = false;

// A handle that is wrong is for MPI to complain of, in the program's own call.
bool is_handle(Word handle, Word of_class, Word mpich_kind) {
  if (of_class == 0) return (handle >> 26U & 0xfU) == mpich_kind && (handle >> 30U & 3U) != 0;
  return handle >= kPage && handle % sizeof(Word) == 0 && handle >> host::kAddressBits == 0 &&
         *pointer_to<Word>(handle) == of_class;
}

bool is_datatype(Word handle) {
  return (is_handle(handle, mpi.datatype_class, 3) ||
          is_handle(handle, mpi.predefined_datatype_class, 3)) &&
         handle != mpi.null_datatype;
}

bool is_communicator(Word handle) {
  return is_handle(handle, mpi.communicator_class, 1) && handle != mpi.null_communicator;
}

bool is_mpi_running() {
  int has_started = 0;
  int has_ended = 0;
  mpi.initialized(&has_started);
  mpi.finalized(&has_ended);
  return has_started != 0 && has_ended == 0;
}

// What elements_of() asks of a call.
struct LiveCall {
  std::span<const Word> arguments;

  std::optional<int> number(int index) const { return static_cast<int>(arguments[index]); }
  std::optional<int> item(int index, int at) const {
    if (arguments[index] < kPage) return std::nullopt;
    return pointer_to<const int>(arguments[index])[at];
  }
  std::optional<PlaceInGroup> place(int index) const {
    int is_inter = 1;
    if (is_communicator(arguments[index])) mpi.is_inter(arguments[index], &is_inter);
    PlaceInGroup place;
    if (is_inter != 0 || mpi.size(arguments[index], &place.size) != 0 ||
        mpi.rank(arguments[index], &place.rank) != 0)
      return std::nullopt;
    return place;
  }
};

// Displacements in bytes may rightly lead from one block to another.
bool may_span_blocks(Word datatype) {
  int combiner = 0;
  if (mpi.large_envelope != nullptr) {
    std::array<std::int64_t, 4> counts{};
    mpi.large_envelope(datatype, counts.data(), &counts[1], &counts[2], &counts[3], &combiner);
    return counts[1] != 0 || counts[2] != 0;
  }
  std::array<int, 3> counts{};
  mpi.envelope(datatype, counts.data(), &counts[1], &counts[2], &combiner);
  return counts[1] != 0;
}

void name_datatype(Word datatype, BufferNote& note) {
  std::array<char, 256> name{};
  int length = 0;
  mpi.type_name(datatype, name.data(), &length);
  std::copy_n(name.begin(), note.datatype.size() - 1, note.datatype.begin());
}

// Of each call, it keeps the buffer that reaches furthest.
void keep_note(BufferNote note, Word datatype) {
  constexpr Word kMaxProbes = 8;
  auto* notes = pointer_to<BufferNote>(records.buffer_notes);
  for (Word probe = 0; probe < kMaxProbes; ++probe) {
    BufferNote& kept = notes[(note.site * 2 + probe) % kBufferNotes];
    if (kept.site != 0 && (kept.site != note.site || kept.parameter != note.parameter)) continue;
    if (kept.site != 0 && static_cast<std::int64_t>(kept.end - kept.frame_address) >=
                              static_cast<std::int64_t>(note.end - note.frame_address))
      return;
    name_datatype(datatype, note);
    kept = note;
    has_notes = true;
    return;
  }
}

}  // namespace

void start_buffer_checks() { records.buffer_notes = take_table(kBufferNotes * sizeof(BufferNote)); }

bool learn_mpi(const void* library) {
  const auto find = [&]<typename Function>(Function*& function, std::string_view name) {
    function = pointer_to<Function>(unhooked(library, name));
    return function != nullptr;
  };
  find(mpi.large_envelope, "PMPI_Type_get_envelope_c");
  if (unhooked(library, "ompi_mpi_comm_world") != 0) {
    mpi.datatype_class = unhooked(library, "ompi_datatype_t_class");
    mpi.communicator_class = unhooked(library, "ompi_communicator_t_class");
    // The program may hold copies of these.
    mpi.null_datatype = address_of(recorder::find_first("ompi_mpi_datatype_null"));
    mpi.null_communicator = address_of(recorder::find_first("ompi_mpi_comm_null"));
    // That class is another library's, but every predefined datatype starts with it.
    if (const Word predefined = unhooked(library, "ompi_mpi_int"))
      mpi.predefined_datatype_class = *pointer_to<Word>(predefined);
    if (mpi.datatype_class == 0 || mpi.predefined_datatype_class == 0 ||
        mpi.communicator_class == 0)
      return false;
  } else if (unhooked(library, "MPIR_Dup_fn") == 0 &&
             (unhooked(library, "MPIR_Err_create_code") == 0 ||
              unhooked(library, "PMPI_Abi_get_version") != 0)) {
    // MPICH's library for the standard ABI lacks the first, and has other handles and constants.
    return false;
  }
  return find(mpi.initialized, "PMPI_Initialized") && find(mpi.finalized, "PMPI_Finalized") &&
         find(mpi.extent, "PMPI_Type_get_extent") &&
         find(mpi.true_extent, "PMPI_Type_get_true_extent") &&
         find(mpi.type_name, "PMPI_Type_get_name") &&
         find(mpi.envelope, "PMPI_Type_get_envelope") &&
         find(mpi.is_inter, "PMPI_Comm_test_inter") && find(mpi.size, "PMPI_Comm_size") &&
         find(mpi.rank, "PMPI_Comm_rank");
}

bool has_pointer_handles() { return mpi.datatype_class != 0; }

BufferNote check_buffer(std::string_view call, const BufferParameters& parameters,
                        std::span<const Word> arguments, const HookFrame* hook) {
  const Word buffer = arguments[parameters.buffer];
  const Word datatype = arguments[parameters.datatype];
  // That leaves out MPI_BOTTOM and MPI_IN_PLACE.
  if (buffer < kPage || buffer >> host::kAddressBits != 0 || !is_mpi_running()) return {};
  // Open MPI and the MPICH family differ in MPI_PROC_NULL.
  const auto elements =
      elements_of(parameters, LiveCall{arguments}, has_pointer_handles() ? -2 : -1);
  if (!elements || !is_datatype(datatype)) return {};
  std::int64_t lower = 0;
  std::int64_t extent = 0;
  std::int64_t true_extent = 0;
  if (mpi.extent(datatype, &lower, &extent) != 0 ||
      mpi.true_extent(datatype, &lower, &true_extent) != 0 || extent <= 0 || true_extent <= 0)
    return {};

  BufferNote note{};
  std::copy_n(call.begin(), std::min(call.size(), note.call.size() - 1), note.call.begin());
  std::copy(parameters.name.begin(), parameters.name.end(), note.parameter.begin());
  note.start = buffer + lower + elements->first * extent;
  note.end = buffer + lower + (elements->end - 1) * extent + true_extent;
  note.count = elements->count;
  note.ranks = elements->ranks;
  note.element_bytes = extent;

  Block block = block_map().around(note.start);
  const StackFrame frame = block ? StackFrame() : frame_around(hook, note.start);
  const bool fits = block ? block.is_live() && note.start >= block.start && note.end <= block.end()
                          : frame.pc == 0 || note.end <= frame.end;
  if (block && fits && parameters.request < 0) return note;
  // A type that spans blocks has a first element that does not fit either.
  const bool has_first_in_block = block && note.start + true_extent <= block.end();
  if (!has_first_in_block && (!block || block.is_live()) && may_span_blocks(datatype)) return {};
  note.site = site_of(hook);
  note.frame_pc = frame.pc;
  note.frame_address = frame.address;
  note.frame_end = frame.end;
  if (!fits) {
    name_datatype(datatype, note);
    stop({block && !block.is_live() ? Misuse::kBufferFreed : Misuse::kBufferTooSmall, 0, block, 0,
          note.site, note});
  }
  if (!block) keep_note(note, datatype);
  if (block && block.entry.was_in_request == 0) {
    BlockEntry entry = block.entry;
    entry.was_in_request = 1;
    change_block(block, entry);
  }
  return note;
}

bool has_noted_buffers() { return has_notes; }

}  // namespace mpiwhy::heap
