// The parameters of MPI's C functions, by the standard's names. The engine and the library that
// `mpiwhy run` preloads both read this table.
#pragma once

#include <array>
#include <string_view>

#include "known/launchers.h"  // for WordList

namespace mpiwhy {

struct MpiPrototype {
  std::string_view name;  // without MPI_
  WordList parameters;    // a pointer has a star before its name
  // `mpiwhy run` remembers these calls, since their mistakes show only later, or in another rank.
  bool is_remembered = false;
};

// clang-format off
inline constexpr auto kMpiPrototypes = std::to_array<MpiPrototype>({
    {"Send", "*buf count datatype dest tag comm", true},
    {"Ssend", "*buf count datatype dest tag comm", true},
    {"Bsend", "*buf count datatype dest tag comm", true},
    {"Rsend", "*buf count datatype dest tag comm", true},
    {"Isend", "*buf count datatype dest tag comm *request", true},
    {"Issend", "*buf count datatype dest tag comm *request", true},
    {"Ibsend", "*buf count datatype dest tag comm *request", true},
    {"Irsend", "*buf count datatype dest tag comm *request", true},
    {"Send_init", "*buf count datatype dest tag comm *request", true},
    {"Recv", "*buf count datatype source tag comm *status", true},
    {"Irecv", "*buf count datatype source tag comm *request", true},
    {"Recv_init", "*buf count datatype source tag comm *request", true},
    {"Sendrecv", "*sendbuf sendcount sendtype dest sendtag *recvbuf recvcount recvtype source recvtag comm *status", true},
    {"Sendrecv_replace", "*buf count datatype dest sendtag source recvtag comm *status", true},
    {"Probe", "source tag comm *status"},
    {"Iprobe", "source tag comm *flag *status"},
    {"Wait", "*request *status"},
    {"Waitall", "count *requests *statuses"},
    {"Waitany", "count *requests *index *status"},
    {"Test", "*request *flag *status"},
    {"Testall", "count *requests *flag *statuses"},
    {"Start", "*request"},
    {"Cancel", "*request"},
    {"Request_free", "*request"},
    {"Get_count", "*status datatype *count"},

    {"Barrier", "comm"},
    {"Bcast", "*buffer count datatype root comm", true},
    {"Ibcast", "*buffer count datatype root comm *request", true},
    {"Reduce", "*sendbuf *recvbuf count datatype op root comm", true},
    {"Ireduce", "*sendbuf *recvbuf count datatype op root comm *request", true},
    {"Allreduce", "*sendbuf *recvbuf count datatype op comm", true},
    {"Iallreduce", "*sendbuf *recvbuf count datatype op comm *request", true},
    {"Scan", "*sendbuf *recvbuf count datatype op comm", true},
    {"Exscan", "*sendbuf *recvbuf count datatype op comm", true},
    {"Gather", "*sendbuf sendcount sendtype *recvbuf recvcount recvtype root comm", true},
    {"Scatter", "*sendbuf sendcount sendtype *recvbuf recvcount recvtype root comm", true},
    {"Allgather", "*sendbuf sendcount sendtype *recvbuf recvcount recvtype comm", true},
    {"Alltoall", "*sendbuf sendcount sendtype *recvbuf recvcount recvtype comm", true},
    {"Gatherv", "*sendbuf sendcount sendtype *recvbuf *recvcounts *displs recvtype root comm", true},
    {"Scatterv", "*sendbuf *sendcounts *displs sendtype *recvbuf recvcount recvtype root comm", true},
    {"Allgatherv", "*sendbuf sendcount sendtype *recvbuf *recvcounts *displs recvtype comm", true},
    {"Alltoallv", "*sendbuf *sendcounts *sdispls sendtype *recvbuf *recvcounts *rdispls recvtype comm", true},
    {"Reduce_scatter", "*sendbuf *recvbuf *recvcounts datatype op comm", true},

    {"Comm_rank", "comm *rank"},
    {"Comm_size", "comm *size"},
    {"Comm_dup", "comm *newcomm"},
    {"Comm_split", "comm color key *newcomm"},
    {"Comm_split_type", "comm split_type key"},
    {"Comm_create", "comm"},
    {"Comm_group", "comm *group"},
    {"Comm_free", "*comm"},
    {"Cart_create", "comm ndims *dims *periods reorder *newcomm"},
    {"Cart_coords", "comm rank maxdims *coords"},
    {"Cart_rank", "comm *coords *rank"},
    {"Cart_shift", "comm direction disp *source *dest"},
    {"Dims_create", "nnodes ndims *dims"},
    {"Type_contiguous", "count oldtype *newtype"},
    {"Type_vector", "count blocklength stride oldtype *newtype"},
    {"Type_commit", "*datatype"},
    {"Type_free", "*datatype"},
    {"Type_size", "datatype *size"},
    {"Pack", "*inbuf incount datatype *outbuf outsize *position comm"},
    {"Unpack", "*inbuf insize *position *outbuf outcount datatype comm"},

    {"Igather", "*sendbuf sendcount sendtype *recvbuf recvcount recvtype root comm *request"},
    {"Iscatter", "*sendbuf sendcount sendtype *recvbuf recvcount recvtype root comm *request"},
    {"Iallgather", "*sendbuf sendcount sendtype *recvbuf recvcount recvtype comm *request"},
    {"Ialltoall", "*sendbuf sendcount sendtype *recvbuf recvcount recvtype comm *request"},
    {"Igatherv", "*sendbuf sendcount sendtype *recvbuf *recvcounts *displs recvtype root comm *request"},
    {"Iscatterv", "*sendbuf *sendcounts *displs sendtype *recvbuf recvcount recvtype root comm *request"},
    {"Iallgatherv", "*sendbuf sendcount sendtype *recvbuf *recvcounts *displs recvtype comm *request"},
    {"Ialltoallv", "*sendbuf *sendcounts *sdispls sendtype *recvbuf *recvcounts *rdispls recvtype comm *request"},
    {"Reduce_scatter_block", "*sendbuf *recvbuf count datatype op comm"},
    {"Put", "*buf count datatype dest"},
    {"Get", "*buf count datatype source"},
    {"Accumulate", "*buf count datatype dest"},
    {"Win_lock", "lock_type target assert", true},
    {"Win_unlock", "target", true},
    {"Win_lock_all", "assert", true},
    {"Win_unlock_all", "", true},
    {"File_read", "*file *buf count datatype"},
    {"File_read_all", "*file *buf count datatype"},
    {"File_write", "*file *buf count datatype"},
    {"File_write_all", "*file *buf count datatype"},
    {"File_read_at", "*file offset *buf count datatype"},
    {"File_read_at_all", "*file offset *buf count datatype"},
    {"File_write_at", "*file offset *buf count datatype"},
    {"File_write_at_all", "*file offset *buf count datatype"},
});
// clang-format on

// For "MPI_Send". Null if it is in no row.
constexpr const MpiPrototype* mpi_prototype(std::string_view name) {
  if (!name.starts_with("MPI_")) return nullptr;
  name.remove_prefix(std::string_view("MPI_").size());
  for (const MpiPrototype& row : kMpiPrototypes) {
    if (row.name == name) return &row;
  }
  return nullptr;
}

}  // namespace mpiwhy
