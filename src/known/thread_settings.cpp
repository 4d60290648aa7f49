#include "known/thread_settings.h"

#include <array>

#include "base/containers.h"
#include "base/text.h"

namespace mpiwhy {
namespace {

constexpr std::array kCountVariables = {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS",
                                        "MKL_NUM_THREADS", "BLIS_NUM_THREADS"};
constexpr std::array kPlaceVariables = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY",
                                        "KMP_AFFINITY"};
constexpr std::array kProgressVariables = {"MPICH_ASYNC_PROGRESS", "MPIR_CVAR_ASYNC_PROGRESS",
                                           "I_MPI_ASYNC_PROGRESS"};

std::string_view variable_in(std::string_view setting) {
  return setting.substr(0, setting.find('='));
}

template <typename Words>
bool has_value_among(std::string_view setting, const Words& words) {
  return any_of(split(setting, "=, "),
                [&](std::string_view each) { return contains(words, lower_case(each)); });
}

bool is_off(std::string_view setting) {
  return setting.ends_with('=') ||
         has_value_among(setting, std::array{"0", "false", "no", "off", "disable"});
}

}  // namespace

bool is_thread_setting(std::string_view setting) {
  const std::string_view name = variable_in(setting);
  return contains(kCountVariables, name) || contains(kPlaceVariables, name) ||
         contains(kProgressVariables, name);
}

bool pins_threads(std::string_view setting) {
  // It also takes words such as "verbose", which pin nothing.
  if (variable_in(setting) == "KMP_AFFINITY") {
    return has_value_among(
        setting, std::array{"compact", "scatter", "balanced", "explicit", "logical", "physical"});
  }
  return contains(kPlaceVariables, variable_in(setting)) && !setting.ends_with('=') &&
         !turns_pinning_off(setting);
}

bool turns_pinning_off(std::string_view setting) {
  return variable_in(setting) == "OMP_PROC_BIND" && has_value_among(setting, std::array{"false"});
}

bool starts_progress_thread(std::string_view setting) {
  return contains(kProgressVariables, variable_in(setting)) && !is_off(setting);
}

}  // namespace mpiwhy
