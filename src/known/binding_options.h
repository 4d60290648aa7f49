// How each launcher is told to bind ranks to processors.
#pragma once

#include <array>
#include <string_view>

namespace mpiwhy {

struct BindingOptions {
  std::string_view launcher;  // the start of its name in known/launchers.h
  std::string_view core_for_each;
  std::string_view cores_for_each;  // {} is their number
  std::string_view no_binding;
};

inline constexpr auto kBindingOptions = std::to_array<BindingOptions>({
    {"Open MPI", "mpirun --map-by core --bind-to core", "mpirun --map-by slot:PE={} --bind-to core",
     "mpirun --bind-to none"},
    {"Hydra", "mpiexec -bind-to core", "mpiexec -bind-to core:{}", "mpiexec -bind-to none"},
    {"srun", "srun --cpu-bind=cores", "srun --cpus-per-task={}", "srun --cpu-bind=none"},
    {"", "the launcher's option that binds to cores", "the launcher's option for {} cores a rank",
     "the launcher's option that turns binding off"},
});

constexpr const BindingOptions& binding_options(std::string_view launcher) {
  for (const BindingOptions& row : kBindingOptions) {
    if (launcher.starts_with(row.launcher)) return row;
  }
  return kBindingOptions.back();
}

}  // namespace mpiwhy
