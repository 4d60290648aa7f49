// The runtimes other than MPI in which ranks wait for each other, and how a frame shows each.
#pragma once

#include <array>
#include <string_view>

namespace mpiwhy {

struct GroupRuntime {
  std::string_view name;
  std::string_view function;  // how its functions' names begin
  std::string_view library;   // how its file's name begins
  std::string_view package;   // a folder that holds its Python files or its extension
  // Its own thread makes MPI calls without end, also while the program hangs.
  bool always_calls_mpi = false;
};

// A runtime that is built on another comes before it.
inline constexpr auto kGroupRuntimes = std::to_array<GroupRuntime>({
    {"Horovod", "horovod::", "libhorovod", "/horovod/", true},
    {"NCCL", "c10d::ProcessGroupNCCL::", "libnccl", ""},
    {"NCCL", "", "librccl", ""},
    {"Gloo", "gloo::", "libgloo", ""},
    {"torch.distributed", "c10d::", "", "/torch/distributed/distributed_c10d"},
    {"OpenSHMEM", "pshmem_", "liboshmem", ""},
    {"OpenSHMEM", "", "libnvshmem", ""},
    {"oneCCL", "ccl::", "libccl.", ""},
});

}  // namespace mpiwhy
