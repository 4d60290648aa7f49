// The MPI functions that are recorded. Their arguments are taken as words, so no mpi.h is needed.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace mpiwhy::recorder {

// One letter for each parameter:
//   c  the communicator of a collective     o  where a new communicator is written
//   r  where a new request is written       Q  the number of requests in q
//   q  requests to wait for, test or start  f  a flag that they are complete
//   i  the index of the one that is         N  the number of those that are
//   I  their indexes                        -  anything else
// Those that start a transfer begin with its buffer, count, datatype, peer, tag and communicator.
enum class MpiEffect : std::uint8_t {
  kNone,
  kSend,
  kReceive,
  kSendLater,
  kReceiveLater,
  kStart,
  kComplete,
  kFreeRequest,
  kCollective,
  kFreeCommunicator,
};

// ROW(NAME, EFFECT, PARAMETERS). With LARGE it also has a form NAME_c, whose counts are wider.
#define MPIWHY_RECORDED_MPI(ROW, LARGE)              \
  LARGE(Send, kNone, "------")                       \
  LARGE(Ssend, kNone, "------")                      \
  LARGE(Rsend, kNone, "------")                      \
  LARGE(Recv, kNone, "-------")                      \
  LARGE(Sendrecv, kNone, "------------")             \
  LARGE(Sendrecv_replace, kNone, "---------")        \
  ROW(Probe, kNone, "----")                          \
  ROW(Mprobe, kNone, "-----")                        \
  LARGE(Isend, kSend, "------r")                     \
  LARGE(Issend, kSend, "------r")                    \
  LARGE(Irsend, kSend, "------r")                    \
  LARGE(Irecv, kReceive, "------r")                  \
  LARGE(Send_init, kSendLater, "------r")            \
  LARGE(Ssend_init, kSendLater, "------r")           \
  LARGE(Recv_init, kReceiveLater, "------r")         \
  ROW(Start, kStart, "q")                            \
  ROW(Startall, kStart, "Qq")                        \
  ROW(Wait, kComplete, "q-")                         \
  ROW(Waitall, kComplete, "Qq-")                     \
  ROW(Waitany, kComplete, "Qqi-")                    \
  ROW(Waitsome, kComplete, "QqNI-")                  \
  ROW(Test, kComplete, "qf-")                        \
  ROW(Testall, kComplete, "Qqf-")                    \
  ROW(Testany, kComplete, "Qqi--")                   \
  ROW(Testsome, kComplete, "QqNI-")                  \
  ROW(Request_free, kFreeRequest, "q")               \
  ROW(Barrier, kCollective, "c")                     \
  LARGE(Bcast, kCollective, "----c")                 \
  LARGE(Reduce, kCollective, "------c")              \
  LARGE(Allreduce, kCollective, "-----c")            \
  LARGE(Gather, kCollective, "-------c")             \
  LARGE(Scatter, kCollective, "-------c")            \
  LARGE(Allgather, kCollective, "------c")           \
  LARGE(Alltoall, kCollective, "------c")            \
  LARGE(Reduce_scatter_block, kCollective, "-----c") \
  LARGE(Scan, kCollective, "-----c")                 \
  LARGE(Exscan, kCollective, "-----c")               \
  ROW(Gatherv, kCollective, "--------c")             \
  ROW(Scatterv, kCollective, "--------c")            \
  ROW(Allgatherv, kCollective, "-------c")           \
  ROW(Alltoallv, kCollective, "--------c")           \
  ROW(Alltoallw, kCollective, "--------c")           \
  ROW(Reduce_scatter, kCollective, "-----c")         \
  ROW(Ibarrier, kCollective, "cr")                   \
  LARGE(Ibcast, kCollective, "----cr")               \
  LARGE(Ireduce, kCollective, "------cr")            \
  LARGE(Iallreduce, kCollective, "-----cr")          \
  LARGE(Iallgather, kCollective, "------cr")         \
  LARGE(Ialltoall, kCollective, "------cr")          \
  ROW(Comm_dup, kCollective, "co")                   \
  ROW(Comm_dup_with_info, kCollective, "c-o")        \
  ROW(Comm_create, kCollective, "c-o")               \
  ROW(Comm_split, kCollective, "c--o")               \
  ROW(Comm_split_type, kCollective, "c---o")         \
  ROW(Cart_create, kCollective, "c----o")            \
  ROW(Cart_sub, kCollective, "c-o")                  \
  ROW(Comm_free, kFreeCommunicator, "-")             \
  ROW(Comm_disconnect, kFreeCommunicator, "-")

struct MpiFunction {
  std::string_view name;
  MpiEffect effect;
  std::string_view parameters;

  constexpr std::size_t place_of(char letter) const { return parameters.find(letter); }
  constexpr bool has(char letter) const { return place_of(letter) != std::string_view::npos; }
};

#define MPIWHY_ROW(name, effect, parameters) MpiFunction{#name, MpiEffect::effect, parameters},
inline constexpr std::array kMpiFunctions = {MPIWHY_RECORDED_MPI(MPIWHY_ROW, MPIWHY_ROW)};
#undef MPIWHY_ROW

constexpr std::size_t mpi_index_of(std::string_view name) {
  std::size_t index = 0;
  while (kMpiFunctions[index].name != name) ++index;
  return index;
}

}  // namespace mpiwhy::recorder
