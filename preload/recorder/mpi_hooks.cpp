// The hooks for MPI's calls. Each has MPI_ and PMPI_ names, since Fortran's bindings use the
// latter.
#include <algorithm>
#include <utility>

#include "preload/recorder/hook.h"
#include "preload/recorder/mpi_recording.h"

namespace mpiwhy::recorder {
namespace {

using enum MpiEffect;
using Kind = MpiRequest::Kind;

constexpr records::MpiRecords& kept = mpiwhy_mpi_records;
constexpr std::size_t kNamesOfEach = 4;  // MPI_X, PMPI_X, MPI_X_c and PMPI_X_c

template <std::size_t Index>
class Call {
 public:
  static constexpr const MpiFunction& kFunction = kMpiFunctions[Index];
  static constexpr std::size_t kCount = kFunction.parameters.size();
  using Arguments = std::array<Word, kCount>;

  static int make(void* real, const Arguments& arguments) {
    // A frame that is no deeper means that an error handler has jumped out of the outer call.
    const void* frame = __builtin_frame_address(0);
    if (frame < mpi_locals.outer_frame)
      return forward(real, arguments, std::make_index_sequence<kCount>());
    records::MpiThread& thread =
        mpi_locals.entry != nullptr ? *mpi_locals.entry : claim_mpi_entry();
    mpi_locals.outer_frame = frame;
    keep(arguments, thread, std::make_index_sequence<kCount>());
    ++thread.calls;
    Call call(arguments, thread);
    thread.function = Index + 1;
    const int result = forward(real, arguments, std::make_index_sequence<kCount>());
    thread.function = 0;
    call.finish(result == 0);
    mpi_locals.outer_frame = nullptr;
    return result;
  }

 private:
  // Word by word, from their registers: a wider copy would wait for the stores before it.
  template <std::size_t... Places>
  static void keep(const Arguments& arguments, records::MpiThread& thread,
                   std::index_sequence<Places...> /*all*/) {
    ((thread.arguments[Places] = arguments[Places]), ...);
  }

  template <std::size_t... Places>
  static int forward(void* real, const Arguments& arguments,
                     std::index_sequence<Places...> /*all*/) {
    return reinterpret_cast<int (*)(decltype(Places, Word())...)>(real)(arguments[Places]...);
  }

  template <char Letter>
  Word argument() const {
    constexpr std::size_t kPlace = kFunction.place_of(Letter);
    return arguments_[kPlace];
  }

  Call(const Arguments& arguments, records::MpiThread& thread) : arguments_(arguments) {
    thread.round = 0;
    if constexpr (kFunction.effect == kCollective) thread.round = begin_collective();
    if constexpr (kFunction.has('q')) take_requests();
    if constexpr (kFunction.effect == kFreeCommunicator) {
      auto* known = arguments[0] != 0 ? find_communicator(handle_in(arguments[0])) : nullptr;
      if (known != nullptr) give_up(*known);
    }
  }

  std::uint64_t begin_collective() {
    const std::uint64_t handle = as_handle(argument<'c'>());
    communicator_ = find_communicator(handle);
    if (communicator_ == nullptr) communicator_ = new_communicator(handle, 0);
    if (communicator_ == nullptr) {
      kept.lost_collectives += handle > records::kGivenUp ? 1 : 0;
      return 0;
    }
    const std::uint64_t round = ++communicator_->collectives;
    communicator_->recent[round % communicator_->recent.size()] = Index + 1;
    return round;
  }

  // The call will overwrite the handles of those that complete, so they are chained beforehand.
  void take_requests() {
    int count = 1;
    if constexpr (kFunction.has('Q')) count = static_cast<int>(argument<'Q'>());
    for (int place = 0; place < count && argument<'q'>() != 0; ++place) {
      MpiRequest* request = find_request(handle_in(argument<'q'>(), place));
      if (request == nullptr) continue;
      request->place = place + 1;
      request->next = reinterpret_cast<Word>(std::exchange(taken_, request));
    }
  }

  // A persistent request keeps its handle, so the call's results have to tell.
  bool has_completed(int place) const {
    if constexpr (kFunction.has('f')) return at<int>(argument<'f'>()) != 0;
    if constexpr (kFunction.has('i')) return at<int>(argument<'i'>()) == place;
    if constexpr (kFunction.has('I')) {
      const int* first = &at<int>(argument<'I'>());
      const int* last = first + std::max(at<int>(argument<'N'>()), 0);
      return std::find(first, last, place) != last;
    }
    return true;
  }

  void give_back_requests(bool succeeded) {
    while (taken_ != nullptr) {
      MpiRequest& request = *std::exchange(
          taken_,
          reinterpret_cast<MpiRequest*>(taken_->next));  // NOLINT(performance-no-int-to-ptr)
      const int place = static_cast<int>(std::exchange(request.place, 0)) - 1;
      if (handle_in(argument<'q'>(), place) != request.handle) {
        give_up(request);
      } else if (succeeded && request.is_persistent) {
        request.is_active =
            kFunction.effect == kStart || (request.is_active && !has_completed(place));
      }
    }
  }

  void add_request() {
    MpiRequest* request = new_request(handle_in(argument<'r'>()));
    if (request == nullptr) return;
    const Arguments& all = arguments_;
    if constexpr (kFunction.effect == kCollective) {
      const Word round = communicator_ != nullptr ? communicator_->collectives : 0;
      *request = {request->handle,
                  as_handle(argument<'c'>()),
                  round,
                  0,
                  0,
                  0,
                  0,
                  Kind::kCollective,
                  Index + 1,
                  false,
                  true};
    } else {
      constexpr bool kSends = kFunction.effect == kSend || kFunction.effect == kSendLater;
      constexpr bool kIsLater = kFunction.effect == kSendLater || kFunction.effect == kReceiveLater;
      *request = {request->handle,
                  as_handle(all[5]),
                  all[0],
                  all[1],
                  as_handle(all[2]),
                  static_cast<int>(all[3]),
                  static_cast<int>(all[4]),
                  kSends ? Kind::kSend : Kind::kReceive,
                  Index + 1,
                  kIsLater,
                  !kIsLater};
    }
  }

  void finish(bool succeeded) {
    if constexpr (kFunction.has('q')) give_back_requests(succeeded);
    if (!succeeded) return;
    if constexpr (kFunction.has('r')) add_request();
    if constexpr (kFunction.has('o')) {
      // Its members all made it in the same round on the same parent.
      constexpr std::uint64_t kMixer = 1000003;
      new_communicator(handle_in(argument<'o'>()),
                       communicator_ != nullptr
                           ? communicator_->lineage * kMixer + communicator_->collectives
                           : 0);
    }
  }

  Arguments arguments_;
  records::MpiCommunicator* communicator_ = nullptr;
  MpiRequest* taken_ = nullptr;
};

// A program that tests for a large-count form finds ours, even if its MPI has none. The plain form
// takes the same registers.
template <std::size_t Index, std::size_t Name, std::size_t... Places>
int enter(const std::array<Word, 12>& all, std::index_sequence<Places...> /*those in use*/) {
  Hook* const names = &mpi_hooks()[Index * kNamesOfEach];
  void* real = names[Name].real();
  if (real == nullptr) names[Name].next = real = names[Name % 2].real();
  if (real == nullptr) fail_to_bind(names[Name].name);
  return Call<Index>::make(real, {all[Places]...});
}

}  // namespace

#define MPIWHY_HOOK(symbol, name, which)                                                      \
  extern "C" [[gnu::visibility("default"), gnu::flatten]] int symbol(                         \
      Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k, \
      Word l) {                                                                               \
    constexpr std::size_t kIndex = mpi_index_of(#name);                                       \
    return enter<kIndex, which>({a, b, c, d, e, f, g, h, i, j, k, l},                         \
                                std::make_index_sequence<Call<kIndex>::kCount>());            \
  }
#define MPIWHY_ROW(name, effect, parameters) \
  MPIWHY_HOOK(MPI_##name, name, 0) MPIWHY_HOOK(PMPI_##name, name, 1)
#define MPIWHY_LARGE(name, effect, parameters) \
  MPIWHY_ROW(name, effect, parameters)         \
  MPIWHY_HOOK(MPI_##name##_c, name, 2) MPIWHY_HOOK(PMPI_##name##_c, name, 3)
MPIWHY_RECORDED_MPI(MPIWHY_ROW, MPIWHY_LARGE)
#undef MPIWHY_HOOK
#undef MPIWHY_ROW
#undef MPIWHY_LARGE

std::span<Hook> mpi_hooks() {
#define MPIWHY_HOOK(symbol) Hook{#symbol, address_of<symbol>},
#define MPIWHY_ROW(name, effect, parameters) \
  MPIWHY_HOOK(MPI_##name) MPIWHY_HOOK(PMPI_##name) Hook(), Hook(),
#define MPIWHY_LARGE(name, effect, parameters) \
  MPIWHY_HOOK(MPI_##name)                      \
  MPIWHY_HOOK(PMPI_##name) MPIWHY_HOOK(MPI_##name##_c) MPIWHY_HOOK(PMPI_##name##_c)
  static constinit std::array<Hook, kNamesOfEach * kMpiFunctions.size()> hooks = {
      MPIWHY_RECORDED_MPI(MPIWHY_ROW, MPIWHY_LARGE)};
  return hooks;
}

}  // namespace mpiwhy::recorder
