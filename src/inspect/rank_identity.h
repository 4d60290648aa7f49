// What the launcher wrote into a process's environment about its rank.
#pragma once

#include "inspect/environment.h"

namespace mpiwhy {

struct RankIdentity {
  std::optional<int> rank;
  std::optional<int> size;  // Some launchers give a rank without it.
  std::optional<std::string> host;
  std::optional<int> local_size;  // how many of the ranks were started on this node
  std::string job;                // empty under Hydra, where only ancestry tells jobs apart
  std::string cluster;            // tells apart jobs of one name; often empty
  std::string_view launcher;      // a name in known/launchers.h
  std::optional<std::string> scheduler_node;  // set if a scheduler started the rank itself
  std::optional<int> launcher_port;           // set if the launcher is not an ancestor

  bool is_same_rank(const RankIdentity& other) const {
    return rank == other.rank && size == other.size && job == other.job;
  }
};

RankIdentity identify_rank(const Environment& environment);

// The size of a job whose launcher gives none, from that of the rank's MPI_COMM_WORLD. Nothing if
// the rank does not fit into that, as when its MPI could not talk to the launcher and runs alone.
std::optional<int> size_from_world(const RankIdentity& identity, std::optional<int> world_size);

// The scheduler's name for the node that we run on. Several nodes may share one machine.
std::optional<std::string> own_scheduler_node();

// Whether the file is an MPI library itself, rather than one of its transports.
bool is_mpi_library(std::string_view path);

// A core has no ancestry, but MPICH keeps the name that Hydra gave the job. Empty if not found.
std::string hydra_job_name(const ProcessState& state, Memory& memory);

}  // namespace mpiwhy
